"""Whole runs, from data to a folder that other commands read."""

import json
import random
import shutil
import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
from published_models import save_model
from training_helpers import SIZE, quick, same_weights, write_rooms

import distill_depth as dd
from distill_depth.config.schema import Term
from distill_depth.data.survey import survey
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.models.checkpoint import load_checkpoint
from distill_depth.models.encoders.scratch import MicroEncoder
from distill_depth.training import loop
from distill_depth.training.plan import build_network
from distill_depth.training.step import Stepper
from distill_depth.training.task import Objective, Position


def test_a_run_folder_is_complete_and_its_best_score_is_what_evaluate_gives(
    teacher, rooms, tmp_path
):
    files = {file.name for file in teacher.path.glob("[!.]*")}
    assert files == {
        *("best.safetensors", "last.safetensors", "config.yaml", "run.json"),
        *("metrics.jsonl", "curves.png", "sheet.jpg"),
    }
    assert len(set(load_checkpoint(teacher).frames)) == 16 and teacher.best["images"] == 5
    scores = dd.evaluate(teacher, data=rooms, split="val")
    dd.predict(teacher, [rooms / "rgb"], out=tmp_path)
    from_files = dd.evaluate(predictions=tmp_path, data=rooms, split="val")
    for metric in ("delta1", "rmse"):
        assert scores[metric] == pytest.approx(teacher.best[metric], abs=0.002)
        assert scores[metric] == pytest.approx(from_files[metric], abs=0.002)


def test_the_teacher_learns_and_does_better_the_more_depth_it_is_given(teacher, rooms):
    none, few, dense = (
        dd.evaluate(teacher, data=rooms, split="train", depth_input=given)["rmse_log"]
        for given in ("none", 50, "all")
    )
    constant = np.mean([np.log(render_room(3 * n, SIZE).depth).std() for n in range(16)])
    assert dense < few < none < constant


@pytest.mark.usefixtures("learnt_encoder")
def test_a_frozen_encoder_sees_each_view_once_and_stays_as_it_was(rooms, tmp_path, monkeypatch):
    seen, forward = [], MicroEncoder.forward
    monkeypatch.setattr(MicroEncoder, "forward", lambda s, x: seen.append(len(x)) or forward(s, x))
    settings = (
        "model.encoder=learnt",
        "model.frozen_stages=all",
        "augment.views=3",
        "validations=3",
    )
    runs = [
        dd.train_teacher(
            rooms, tmp_path / str(n), **quick(*settings, steps=n, recipe="micro-teacher")
        )
        for n in (6, 12)
    ]
    assert sum(seen) == 3 * 16 + 2 * 5  # the views once, and validation once a run
    short, long = (load_checkpoint(run).network for run in runs)
    torch.testing.assert_close(short.encoder.state_dict(), long.encoder.state_dict())
    assert dd.evaluate(runs[1], data=rooms, split="val")["rmse"] == pytest.approx(
        runs[1].best["rmse"], abs=0.002
    )


def test_an_existing_run_or_other_files_are_never_overwritten(teacher, rooms, tmp_path):
    with pytest.raises(dd.UserError, match="already holds a run"):
        dd.train_student(rooms, teacher, **quick())
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(dd.UserError, match="other files"):
        dd.train_student(rooms, tmp_path, **quick(resume=True))
    assert (tmp_path / "config.yaml").read_text() == "mine"


def truncate(data):
    file = data / "rgb/007.png"
    file.write_bytes(file.read_bytes()[:900])


def wrong_units(data):
    file = data / "dataset.yaml"
    file.write_text(file.read_text().replace("depth_scale: 1000", "depth_scale: 1"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: (data / "depth/003.png").unlink(), "003.png"),
        (truncate, "007.png"),
        (lambda data: (data / "train.txt").write_text(""), "train"),
        (wrong_units, "depth_scale"),
    ],
)
def test_bad_data_stops_the_run_before_its_first_step(rooms, tmp_path, damage, message):
    data = shutil.copytree(rooms, tmp_path / "data")
    damage(data)
    with pytest.raises(dd.UserError, match=message):
        dd.train_student(data, tmp_path / "run", **quick())
    assert not list((tmp_path / "run").glob("[!.]*"))


def test_training_never_reads_the_test_split(rooms, tmp_path):
    data = shutil.copytree(rooms, tmp_path / "data")
    for file in (data / "test.txt").read_text().split():
        (data / file).write_bytes(b"not a picture")
    assert dd.train_student(data, tmp_path / "run", **quick()).record["finished"]


def test_epochs_count_passes_and_accumulation(rooms, tmp_path):
    overrides = ["batch_size=4", "accumulate=2", "optimiser.name=sgd"]
    run = dd.train_student(rooms, tmp_path, recipe="micro", epochs=3, overrides=overrides)
    assert run.record["steps"] == 3 * 16 // 8


@pytest.mark.usefixtures("on_cpu")
def test_the_seed_decides_the_weights(rooms, tmp_path):
    one, again, other = (
        dd.train_student(rooms, tmp_path / str(at), **quick(seed=seed))
        for at, seed in enumerate((1, 1, 2))
    )
    assert same_weights(one, again) and not same_weights(one, other)


def test_init_starts_from_a_model_and_takes_its_architecture(teacher, rooms, tmp_path):
    barely = ["optimiser.learning_rate=1.0e-9", "validations=1"]
    run = dd.train_teacher(rooms, tmp_path / "a", init=teacher, steps=1, overrides=barely)
    old, new = (load_checkpoint(each).network for each in (teacher, run))
    torch.testing.assert_close(old.head.weight, new.head.weight)
    with pytest.raises(dd.UserError, match="second_encoder is sparse there and None here"):
        dd.train_student(rooms, tmp_path / "b", **quick(init=teacher))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_trains(rooms, teacher, tmp_path, precision):
    run = dd.train_student(
        rooms, tmp_path, teacher=teacher, **quick(f"precision={precision}", steps=12)
    )
    assert run.record["skipped"] < 12 and np.isfinite(run.best["rmse"])


def test_wide_pictures_with_a_200_metre_range_train_unsquashed(tmp_path):
    data = write_rooms(tmp_path / "data", size=(48, 96))
    file = data / "dataset.yaml"
    file.write_text(file.read_text().replace("depth_scale: 1000", "depth_scale: 40"))
    run = dd.train_student(data, tmp_path / "run", **quick(steps=150))
    assert run.recipe.model.size == (40, 80)
    assert dd.load(run).card.depth_range[1] > 150
    assert dd.evaluate(run, data=data, split="train")["abs_rel"] < 0.25


@pytest.mark.usefixtures("on_cpu")
def test_a_torch_dataset_is_read_afresh_and_reproducibly(tmp_path, teacher):
    class Noisy(torch.utils.data.Dataset):
        reads = 0

        def __len__(self):
            return 10

        def __getitem__(self, index):
            self.reads += 1
            rgb, depth, _ = render_room(index, SIZE)
            return cv2.add(rgb, (random.randrange(30),) * 3), depth

    counts = []
    for steps in (1, 2, 4):  # the first also fits the hints' axes
        data = Noisy()
        dd.train_student(
            data, tmp_path / str(steps), teacher=teacher, **quick("workers=0", steps=steps)
        )
        counts.append(data.reads)
    assert counts[2] - counts[1] == 2 * 8
    data = Noisy()
    dd.train_student(data, tmp_path / "again", teacher=teacher, **quick("workers=2", steps=4))
    assert data.reads == counts[2] - 4 * 8  # the workers read their own copies
    assert same_weights(tmp_path / "4", tmp_path / "again")


def test_terms_start_stop_and_balance():
    terms = {
        "a": Term(weight=2),
        "b": Term(weight="balanced", start="2 epochs"),
        "c": Term(stop="50%"),
        "d": Term(start=5, stop=7),
    }
    objective = Objective(terms)

    def values(position, b):
        raw = {"a": 3.0, "b": b, "c": 1.0, "d": 1.0}
        measures = {name: lambda v=value: torch.tensor(v) for name, value in raw.items()}
        return {name: float(value) for name, value in objective(measures, position).items()}

    assert values(Position(0, 0.0, 0.0), 1.0) == {"a": 6, "c": 1}
    assert values(Position(5, 0.5, 2.0), 0.5) == {"a": 6, "b": 6, "d": 1}
    assert values(Position(7, 0.7, 3.0), 0.25) == {"a": 6, "b": 3}


def test_the_command_line_refuses_a_misspelt_key_with_status_2(rooms, tmp_path):
    words = ["train-student", "--data", rooms, "--out", tmp_path / "run", "model.encodr=micro"]
    done = subprocess.run(
        [sys.executable, "-m", "distill_depth", *words], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'model.encoder'?" in done.stderr and "Traceback" not in done.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, json, distill_depth.cli; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"torch", "numpy", "cv2", "pydantic"} & set(loaded)


def test_init_keeps_its_metres_and_camera_and_is_kept_if_training_does_harm(teacher, tmp_path):
    far = write_rooms(tmp_path / "far")
    (far / "dataset.yaml").write_text("train: train.txt\nval: val.txt\ndepth_scale: 800\n")
    harmful = ["optimiser.learning_rate=3", "optimiser.warmup=0", "validations=1"]
    run = dd.train_teacher(far, tmp_path / "run", init=teacher, steps=2, overrides=harmful)
    assert run.best["step"] == 0 and dd.load(run).card.focal == pytest.approx(0.8)
    rgb = render_room(1, SIZE).rgb
    np.testing.assert_allclose(dd.load(run).predict(rgb), dd.load(teacher).predict(rgb), rtol=1e-5)


@pytest.mark.usefixtures("learnt_encoder")
@pytest.mark.parametrize(
    ("encoder", "trains"), [("micro", [True] * 4), ("learnt", [False] * 3 + [True])]
)
def test_only_weights_that_have_learnt_something_are_frozen(encoder, trains):
    recipe = dd.load_recipe("small", {"model.encoder": encoder})
    network, _, _ = build_network(
        recipe, survey(dd.open_data("synthetic:2").split("train")), False, None
    )
    assert [stage[0][0].weight.requires_grad for stage in network.encoder.stages] == trains


def test_options_reach_a_loss_as_the_types_that_it_declares(rooms, tmp_path, monkeypatch):
    got = []

    def flagged(prediction, target, squared: bool = True):
        got.append(squared)
        return prediction.mean()

    monkeypatch.setitem(dd.LOSSES._parts, "flagged", flagged)
    dd.train_student(rooms, tmp_path, **quick("loss.flagged.options.squared=no", steps=1))
    assert got == [False]


def test_a_network_in_memory_scores_as_its_checkpoint_does_and_stays_in_training(teacher, rooms):
    checkpoint = load_checkpoint(teacher)
    checkpoint.network.train()
    for model in (checkpoint, checkpoint.network):
        scores = dd.evaluate(model, rooms)
        assert scores["rmse"] == pytest.approx(dd.evaluate(teacher, rooms)["rmse"], rel=0.02)
    assert checkpoint.network.training


def test_fixed_norms_keep_their_statistics_while_the_weights_go_on(rooms, tmp_path, monkeypatch):
    seen, step = [], Stepper.step

    def noting(self, batches, position):
        terms = step(self, batches, position)
        norm = self.task.network.decoder.blocks[0].branch[1]
        seen.append((norm.running_mean.clone(), norm.weight.detach().clone()))
        return terms

    monkeypatch.setattr(Stepper, "step", noting)
    dd.train_student(rooms, tmp_path / "run", **quick("fixed_norms=0.45", steps=10))
    moved = [[not a.equal(b) for a, b in zip(*pair, strict=True)] for pair in pairwise(seen)]
    assert moved == [[True, True]] * 5 + [[False, True]] * 4


@pytest.mark.parametrize(("last", "kept"), [(0.21, 6), (0.22, 3)])
def test_later_weights_lose_only_by_more_than_noise(last, kept, rooms, tmp_path, monkeypatch):
    # On five frames, noise is 0.15 / √5, or 6.7%.
    errors, summarise = iter([0.2, last]), loop.summarise
    monkeypatch.setattr(loop, "summarise", lambda s: summarise(s) | {"rmse_log": next(errors)})
    run = dd.train_student(rooms, tmp_path / "run", **quick("validations=2"))
    assert (run.best["images"], run.best["step"]) == (5, kept)


def test_a_teacher_out_of_time_validates_on_fewer_frames(rooms, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_CACHE", str(tmp_path / "cache"))
    save_model(base := tmp_path / "base", "metric")
    run = dd.train_teacher(rooms, tmp_path / "run", base=f"hf:{base}", minutes=0.001)
    assert run.best["images"] == 2
