"""Runs every sh and python block of the README and docs, page by page, in a scratch folder.

Recipes are read and checked as written, then shrunk to two steps of a micro network.
"""

import re
import runpy
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from example_folder import write_examples

import distill_depth as dd
from distill_depth import cli
from distill_depth.models.parts import ENCODERS
from distill_depth.registry import Registry
from distill_depth.training.plan import Clock
from distill_depth.workflows import demo, fit, train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def begin_shrunk(*arguments, begin=train._begin, **options):
    setting, recipe, init = begin(*arguments, **options)
    model = recipe.model.but(pretrained=False, size=(48, 64))
    if model.encoder not in ENCODERS:
        model = model.but(encoder="micro", encoder_options={}, frozen_stages=0)
    budget = {"steps": 2, "epochs": None, "minutes": None, "step_range": None, "validations": 1}
    return (
        setting._replace(clock=Clock(None)),
        recipe.but(model=model, batch_size=2, **budget),
        init,
    )


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    write_examples(folder)
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.setattr(train, "_begin", begin_shrunk)
        patch.setattr(fit, "BASE", "none")
        for count in ("TEACHER_FRAMES", "STUDENT_FRAMES", "PLAIN_PICTURES"):
            patch.setattr(demo, count, 4)
        teacher = dd.train_teacher(data="my-data", out="runs/teacher")
        dd.train_student(data="my-data", teacher=teacher, out="runs/student", with_control=True)
        yield folder


@pytest.fixture
def forget_registered_parts(monkeypatch):
    """Parts that a page registers must not turn up in other tests."""
    register = Registry.register

    def for_this_page(registry, name):
        def add(part):
            if not getattr(part, "__module__", "").startswith("distill_depth"):
                monkeypatch.setattr(registry, "_parts", dict(registry._parts))
            return register(registry, name)(part)

        return add

    monkeypatch.setattr(Registry, "register", for_this_page)


def run_command(words, monkeypatch):
    match words:
        case ["distill-depth", *_]:
            monkeypatch.setattr(sys, "argv", words)
            with pytest.raises(SystemExit) as stop:
                cli.main()
            assert not stop.value.code
        case ["python", "run.py", "test"]:
            pass  # That is what runs this file.
        case ["python", "run.py", *options]:
            main = runpy.run_path(str(ROOT / "run.py"))["main"]
            main.__globals__.update(
                install=lambda target: None,
                run_module=lambda _, *rest, folder: run_command(
                    ["distill-depth", *rest], monkeypatch
                ),
            )
            monkeypatch.setattr(sys, "argv", ["run.py", *options])
            main()
        case [_, *_]:
            pytest.fail(f"No test can run {words}. Put it in a text block.")


@pytest.mark.usefixtures("forget_registered_parts")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, examples, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    blocks = [(language, code) for _, language, code in BLOCK.findall(text)]
    assert 2 * len(blocks) == len(re.findall(r"^ *```", text, re.MULTILINE))
    assert {language for language, _ in blocks} <= {"sh", "python", "text", "yaml", "json", "csv"}
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in blocks:
        # A page may itself train the runs that other pages start from.
        for out in re.findall(r"(?:--out |out=\")(runs/(?:teacher|student))(?![\w./-])", code):
            for folder in (out, f"{out}-control"):
                shutil.rmtree(folder, ignore_errors=True)
        print(code)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(shlex.split(line, comments=True), monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
