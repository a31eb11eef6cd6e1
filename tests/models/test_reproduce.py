import json
import math
from pathlib import Path

import pytest
import timm
import typer
from typer.testing import CliRunner

import distill_depth as dd
from distill_depth.cli.reproduce import reproduce
from distill_depth.data.frames import DataSet
from distill_depth.data.opening import open_data
from distill_depth.papers import runs as paper_runs
from distill_depth.papers.tables import PAPERS
from distill_depth.runs import Run

QUICK = ["model.size=[32,48]", "batch_size=2", "validations=1"]
NARROW = ["model.encoder_options.widths=[8,8,8,8]", "model.widths=[8,8,8]"]
DECODERS = {"comparisons": ["decoders"], "steps": 2, "overrides": [*QUICK, *NARROW]}


@pytest.fixture(scope="module")
def rooms():
    frames = open_data("synthetic:8").split("train")
    return DataSet("rooms", {"train": frames[:4], "val": frames[4:6], "test": frames[6:]})


def lines(result):
    return {line["name"]: line for table in result["tables"] for line in table["rows"]}


def run_command(*words):
    app = typer.Typer()
    app.command()(reproduce)
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.mark.parametrize("name", PAPERS)
def test_every_row_is_in_a_table_and_is_a_model_of_its_own(name):
    paper = PAPERS[name]
    assert {row for t in paper.comparisons.values() for row in t.published} == set(paper.rows)
    recipes = {dd.load_recipe(r.recipe, r.overrides).model_dump_json() for r in paper.rows.values()}
    assert len(recipes) == len(paper.rows)
    for table in paper.comparisons.values():
        assert {len(figures) for figures in table.published.values()} <= {0, len(table.metrics)}


def test_moreras_models_train_and_the_baseline_is_the_students_control(
    rooms, tmp_path, monkeypatch
):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **options: create("test_resnet", **options)
    )
    result = dd.reproduce("morera", rooms, tmp_path, steps=2, overrides=QUICK)
    found = lines(result)
    kinds = {name: Run(line["runs"][0]).record["kind"] for name, line in found.items()}
    assert kinds == {
        **dict.fromkeys(["unet", "unet-default", "pspnet"], "plain"),
        **dict.fromkeys(["teacher", "autoencoder"], "teacher"),
        **dict.fromkeys(["adapted", "adapted-default"], "adapted"),
        "student": "student",
    }
    student, baseline = (Run(found[name]["runs"][0]) for name in ("student", "unet"))
    assert dd.compare([student, baseline], rooms)["gains"][0]["differences"] == []
    terms = {key for row in student.history() for key in row if key.startswith("loss/")}
    assert terms >= {"loss/log_rmse", "loss/sobel", "loss/embedding", "loss/representation"}
    assert found["student"]["published"] == {"rmse": 1.080, "rmse_log": 0.510}
    assert found["student"]["ours"]["rmse"] == dd.evaluate(student, rooms)["rmse"]
    assert dd.load(found["adapted"]["runs"][0]).card.depth_input == "never"
    assert any(note.startswith("teacher: Scored with depth input") for note in result["notes"])


def test_it_continues_where_it_stopped_and_refuses_other_settings(rooms, tmp_path, monkeypatch):
    first = dd.reproduce("shaffer-lassen", rooms, tmp_path, rows=["attention"], **DECODERS)
    assert list(lines(first)) == ["attention"]
    scored, load = [], paper_runs.load
    monkeypatch.setattr(
        paper_runs, "load", lambda run, _: scored.append(Path(run).name) or load(run)
    )
    second = dd.reproduce("shaffer-lassen", rooms, tmp_path, **DECODERS)
    assert scored == ["transposed-seed0"]
    assert lines(second)["attention"] == lines(first)["attention"]
    assert (second["protocol"], second["split"], second["images"]) == ("shaffer-lassen", "test", 2)

    fewer = DataSet("rooms", rooms.splits | {"test": rooms.splits["test"][:1]})
    assert dd.reproduce("shaffer-lassen", fewer, tmp_path, **DECODERS)["images"] == 1
    with pytest.raises(dd.UserError, match="steps was 2 and is now 3"):
        dd.reproduce("shaffer-lassen", rooms, tmp_path, **DECODERS | {"steps": 3})


def test_seeds_are_averaged(rooms, tmp_path):
    options = DECODERS | {"rows": ["attention"], "seeds": [3, 4]}
    line = lines(dd.reproduce("shaffer-lassen", rooms, tmp_path, **options))["attention"]

    def pooled(run):
        """As the thesis has it: one root over the pixels of up to eight pictures."""
        halves = (DataSet("one", {"test": [frame]}) for frame in rooms.split("test"))
        return (
            math.hypot(
                *(dd.evaluate(run, one, protocol="shaffer-lassen")["rmse"] for one in halves)
            )
            / 2**0.5
        )

    a, b = map(pooled, line["runs"])
    assert a != b
    assert (line["ours"]["rmse"], line["range"]["rmse"]) == pytest.approx(((a + b) / 2, abs(a - b)))


def test_pseudo_labels_train_a_sigmoid_head_on_relative_depth(rooms, tmp_path):
    relative = DataSet("labels", rooms.splits, relative=True, model_labelled=True)
    options = DECODERS | {"comparisons": [], "rows": ["attention-pseudo"]}
    result = dd.reproduce("shaffer-lassen", relative, tmp_path, **options)
    run = Run(lines(result)["attention-pseudo"]["runs"][0])
    assert dd.load_checkpoint(run).network.config.head == "sigmoid"
    assert any("loss/unit_l1" in row for row in run.history())
    assert any("agreement with that model" in note for note in result["notes"])


def test_a_row_without_its_weights_is_skipped_with_those_that_learn_from_it(tmp_path, monkeypatch):
    create = timm.create_model

    def offline(name, pretrained, **options):
        if pretrained and name == "test_resnet":
            raise ConnectionError("no network")
        return create(name, pretrained=False, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    words = ["--data", "synthetic:4", "--out", str(tmp_path), "model.encoder=test_resnet"]
    printed = run_command("morera", *words, "--comparison", "models", "--row", "adapted")
    assert "Skipped adapted: the weights of test_resnet could not be had." in printed
    assert ["adapted", "-", "-", "1.228", "-", "0.572"] in map(str.split, printed.splitlines())
    assert not list(tmp_path.iterdir())


def test_latency_needs_no_data(monkeypatch):
    monkeypatch.setattr(paper_runs, "SECONDS_PER_LATENCY", 0.01)
    words = ["--comparison", "latency", "--row", "attention", "model.size=[32,32]", "--json"]
    ours = lines(json.loads(run_command("shaffer-lassen", *words)))["attention"]["ours"]
    assert ours["parameters"] == pytest.approx(5_434_049, rel=0.001)
    assert ours["latency_ms"] > 0


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("morerra", {}, "Did you mean 'morera'"),
        ("morera", {"comparisons": ["model"]}, "Did you mean 'models'"),
        ("morera", {"rows": ["studnet"]}, "Did you mean 'student'"),
        ("morera", {"steps": 1, "minutes": 1}, "only one of"),
        ("morera", {"data": None}, "needs --data"),
        ("morera", {"out": None}, "Give --out"),
        ("morera", {"overrides": ["model.encoder=resnet188"]}, "Unknown encoder"),
        ("shaffer-lassen", {"comparisons": ["pseudo-labels"]}, "relative teacher"),
    ],
)
def test_a_mistake_stops_it_before_any_training(paper, options, message, rooms, tmp_path):
    with pytest.raises(dd.UserError, match=message):
        dd.reproduce(paper, **{"data": rooms, "out": tmp_path} | options)
    assert not list(tmp_path.iterdir())
