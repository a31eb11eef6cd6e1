import ast
import configparser
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import distill_depth as dd

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_source_file_and_recipe_and_nothing_else(tmp_path):
    # Building leaves folders behind, so it gets a copy.
    source = tmp_path / "source"
    for folder in ("distill_depth", "recipes"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__py*", ".*")
        )
    expected = {
        path.relative_to(source).as_posix().replace("recipes/", "distill_depth/recipes/")
        for path in source.rglob("*.*")
    }
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = wheel.namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert {"distill_depth/recipes/small.yaml", "distill_depth/evaluation/report.html"} < expected
    assert any(name.endswith("/LICENSE") for name in names)


def test_every_imported_library_is_a_stated_dependency():
    def canonical(requirement):
        return re.sub(r"[-_.]", "-", re.split("[<>=]", requirement)[0]).lower()

    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = setup["options.extras_require"]
    listed = " ".join([setup["options"]["install_requires"], extras["openvino"]])
    stated = set(map(canonical, listed.split()))
    imported = set()
    for file in (ROOT / "distill_depth").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"distill_depth"}
    assert "torch" in libraries
    assert {
        name for name in libraries if not stated & set(map(canonical, owners.get(name, [name])))
    } == set()


def test_openvino_without_its_extra_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openvino", None)
    (model := tmp_path / "model.onnx").touch()
    with pytest.raises(dd.UserError, match=r'pip install ".\[openvino\]"'):
        dd.load(model, runtime="openvino")
