"""What a student gets from each kind of teacher."""

import shutil

import cv2
import numpy as np
import pytest
import torch
from fakes import ByPicture
from training_helpers import SIZE, quick, same_weights

import distill_depth as dd
from distill_depth.card import ModelCard
from distill_depth.config.recipes import load_recipe
from distill_depth.config.schema import Term
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.distill.student import _counts
from distill_depth.losses.hints import principal_axes
from distill_depth.models.checkpoint import load_checkpoint
from distill_depth.training.task import Objective, Position


class Ramp(ByPicture):
    """A teacher whose depth rises from `near` at the bottom to twice that at the top."""

    def __init__(self, near, **card):
        self.near, self.card = near, ModelCard(size=(48, 64), **card)

    @property
    def identity(self):
        return repr((self.near, self.card))

    def depth_of(self, rgb, depth):
        rows = np.linspace(2 * self.near, self.near, rgb.shape[0], dtype=np.float32)
        metres = np.repeat(rows[:, None], rgb.shape[1], 1)
        return 7 / metres - 1 if self.card.relative else metres


def terms_of(run):
    return {key.removeprefix("loss/") for row in run.history() for key in row if "loss/" in key}


@pytest.mark.usefixtures("on_cpu")
def test_a_control_is_the_plain_model_and_both_are_linked(rooms, teacher, plain_photos, tmp_path):
    options = {"teacher": teacher, "unlabelled": plain_photos, "with_control": True}
    student = dd.train_student(rooms, tmp_path / "student", **options, **quick(seed=3))
    plain = dd.train_student(rooms, tmp_path / "plain", **quick(seed=3))
    assert same_weights(student.control, plain) and not same_weights(student, plain)
    assert student.control.record["control_of"] == "../student"
    assert terms_of(student) - terms_of(plain) == {"pseudo", "embedding", "representation"}
    # The adapters are dropped.
    assert load_checkpoint(student).network.state_dict().keys() == (
        load_checkpoint(plain).network.state_dict().keys()
    )
    assert len(dd.compare([student], rooms)["gains"]) == 1


@pytest.mark.parametrize("live", [False, True])
def test_hints_are_learnt(rooms, teacher, tmp_path, live):
    run = dd.train_student(
        rooms, tmp_path, teacher=teacher, **quick(f"distil.live={live}", steps=60)
    )
    for hint in ("loss/embedding", "loss/representation"):
        values = [row[hint] for row in run.history() if hint in row]
        assert values[-1] < 0.75 * values[0]


@pytest.mark.parametrize(
    ("share", "sizes", "counts"),
    [
        ("auto", [300, 100], [12, 4]),
        ("auto", [100, 10**6], [4, 12]),
        ("auto", [10**6, 3], [15, 1]),
        (0.5, [300, 100], [8, 8]),
        (0.5, [300], [16]),
    ],
)
def test_plain_pictures_take_their_share_of_a_batch(share, sizes, counts):
    assert _counts(load_recipe("small", {"distil.unlabelled_share": share}), sizes) == counts


def test_a_fading_term_falls_in_step_with_the_run():
    objective = Objective({"steady": Term(weight=2), "fading": Term(weight=2, fade=True)})
    measures = dict.fromkeys(["steady", "fading"], lambda: torch.tensor(5.0))
    assert objective(measures, Position(30, 0.75, 1)) == {"steady": 10, "fading": 2.5}


def test_with_no_data_the_student_learns_the_teachers_metres(plain_photos, tmp_path, capsys):
    still = ("augment.zoom=[1,1]", "augment.roll=0")
    run = dd.train_student(
        out=tmp_path,
        teacher=Ramp(3, focal=0.7),
        unlabelled=plain_photos,
        **quick(*still, steps=100),
    )
    assert "agreement with the teacher" in capsys.readouterr().err
    assert run.record["agreement"] and run.best["delta1"] > 0.95
    depth = dd.load(run).predict(render_room(1, (54, 96)).rgb, focal=1.4)
    assert depth[27].mean() == pytest.approx(2 * 4.5, rel=0.1)


def test_a_student_of_a_relative_teacher_alone_is_relative(plain_photos, rooms, tmp_path):
    teacher = Ramp(3, relative=True)
    alone = dd.train_student(
        out=tmp_path / "a", teacher=teacher, unlabelled=plain_photos, **quick(steps=60)
    )
    model = dd.load(alone)
    assert model.card.relative and alone.record["relative"]
    inverse = model.predict(render_room(1, (54, 96)).rgb)
    assert inverse[-5:].mean() > inverse[:5].mean()
    mixed = dd.train_student(
        rooms, tmp_path / "b", teacher=teacher, unlabelled=plain_photos, **quick()
    )
    assert not dd.load(mixed).card.relative


@pytest.mark.parametrize("live", [False, True])
def test_a_teacher_with_the_wrong_scale_is_reported_and_corrected(
    rooms, plain_photos, tmp_path, capsys, live
):
    options = quick(f"distil.live={live}", "distil.unlabelled_share=0.9", steps=40)
    run = dd.train_student(rooms, tmp_path, teacher=Ramp(20), unlabelled=plain_photos, **options)
    assert "times the measured depth" in capsys.readouterr().err
    assert 6 < run.record["teacher_scale"] < 14
    assert dd.load(run).predict(render_room(9000, (54, 96)).rgb).mean() < 6


@pytest.mark.parametrize("complete", [True, False])
def test_the_teacher_fills_holes_only(rooms, teacher, tmp_path, complete):
    holed = shutil.copytree(rooms, tmp_path / "holed")
    for file in (holed / "depth").iterdir():
        depth = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        depth[:, 40:] = 0
        cv2.imwrite(str(file), depth)
    options = quick(f"distil.complete={complete}", "augment.roll=0")
    dense, filled = (
        dd.train_student(data, tmp_path / name, teacher=teacher, **options).history()[0][
            "loss/pseudo"
        ]
        for name, data in (("a", rooms), ("b", holed))
    )
    assert dense < 1e-3 and (filled > 1e-2) == complete


def test_validation_and_test_pictures_are_dropped_from_the_unlabelled(rooms, teacher, tmp_path):
    run = dd.train_student(rooms, tmp_path, teacher=teacher, unlabelled=rooms / "rgb", **quick())
    assert run.record["unlabelled"] == 16


def test_a_teacher_that_needs_depth_refuses_plain_pictures(rooms, plain_photos, tmp_path):
    options = quick("model.second_input=depth", recipe="micro-teacher")
    needy = dd.train_teacher(rooms, tmp_path / "teacher", **options)
    with pytest.raises(dd.UserError, match="needs measured depth"):
        dd.train_student(rooms, tmp_path / "a", teacher=needy, unlabelled=plain_photos, **quick())
    assert dd.train_student(rooms, tmp_path / "b", teacher=needy, **quick()).record["finished"]


def test_principal_axes_keep_the_widest_directions():
    torch.manual_seed(0)
    cells = torch.randn(20000, 3) * torch.tensor([1.0, 9.0, 3.0]) + 5
    for whiten, ratio in ((0, 3), (0.5, 3**0.5), (1, 1)):
        mean, axes = principal_axes(cells, 2, whiten)
        projected = (cells - mean) @ axes
        assert axes.abs().argmax(0).tolist() == [1, 2]
        assert projected[:, 0].std() / projected[:, 1].std() == pytest.approx(ratio, rel=0.03)
        assert projected.square().mean() == pytest.approx(1, rel=0.01)


def test_adapt_replaces_the_depth_encoder_and_nothing_else(rooms, teacher, tmp_path):
    options = quick(
        "model.second_encoder=micro", "model.pretrained=false", steps=40, recipe="adapt"
    )
    run = dd.adapt(teacher, rooms, tmp_path / "adapted", **options)
    old, new = (load_checkpoint(each).network for each in (teacher, run))
    for part in ("encoder", "decoder", "head"):
        torch.testing.assert_close(getattr(old, part).state_dict(), getattr(new, part).state_dict())
    losses = [row["loss/embedding"] for row in run.history() if "loss/embedding" in row]
    assert losses[-1] < losses[0] and dd.load(run).card.depth_input == "never"
    assert dd.train_student(rooms, tmp_path / "student", teacher=run, **quick()).record["finished"]


@pytest.mark.parametrize("folder", ["", "rgb"], ids=["data set", "plain pictures"])
def test_adapting_to_a_negative_camera_restores_the_old_output(rooms, teacher, tmp_path, folder):
    (tmp_path / "new").mkdir()
    for file in (rooms / "rgb").iterdir():
        cv2.imwrite(str(tmp_path / "new" / f"{file.stem}.JPG"), 200 - cv2.imread(str(file)) // 2)
    options = quick("optimiser.learning_rate=0.01", steps=100, recipe="adapt-camera")
    run = dd.adapt(
        teacher, rooms / folder, tmp_path / "run", new_images=tmp_path / "new", **options
    )
    assert run.record["agreement"] == bool(folder)
    old, new = dd.load(teacher), dd.load(run)
    torch.testing.assert_close(old.network.decoder.state_dict(), new.network.decoder.state_dict())
    pictures = [render_room(3 * number, SIZE).rgb for number in range(8)]
    lost, left = (
        np.mean([abs(model.predict(200 - rgb // 2) - old.predict(rgb)) for rgb in pictures])
        for model in (old, new)
    )
    assert left < 0.5 * lost


def test_new_images_that_match_nothing_or_twice_are_refused(rooms, teacher, plain_photos, tmp_path):
    with pytest.raises(dd.UserError, match="file stem"):
        dd.adapt(teacher, rooms, tmp_path / "a", new_images=plain_photos, steps=1)
    for copy in ("one", "two"):
        shutil.copytree(rooms / "rgb", tmp_path / "new" / copy)
    with pytest.raises(dd.UserError, match=r"Both .* match the frame"):
        dd.adapt(teacher, rooms, tmp_path / "b", new_images=tmp_path / "new", steps=1)


def test_frames_that_the_teacher_had_no_time_for_still_train(rooms, teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("distill_depth.distill.labels.LABELLING_SHARE", 0)
    options = quick("augment.dolly=0.4", at_most=10)
    run = dd.train_student(rooms, tmp_path / "run", teacher=teacher, **options)
    last = next(row for row in run.history() if "loss/embedding" in row)
    assert run.record["skipped"] == 0 and np.isfinite(last["loss/embedding"])
