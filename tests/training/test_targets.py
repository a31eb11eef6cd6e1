"""A teacher says the same of a picture however it is asked, and is asked once."""

import shutil
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest
import torch
from fakes import ByPicture
from published_models import save_model
from training_helpers import quick, write_photos, write_rooms

import distill_depth as dd
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.distill import labels
from distill_depth.distill.labels import PSEUDO
from distill_depth.distill.student import plan_student
from distill_depth.distill.targets import agreement_data
from distill_depth.evaluation.assessment import select
from distill_depth.training.batches import DEPTH, IMAGE, Kind, Map
from distill_depth.training.distributed import Cluster
from distill_depth.training.frozen import feature_rows
from distill_depth.training.plan import Clock, RunContext

SIZE = (84, 112)
STUDENT_FOCAL, TEACHER_FOCAL = 1.2, 0.8


def save_teacher(folder, kind):
    if kind == "hf":
        save_model(folder / "hf", "metric")
        return f"hf:{folder / 'hf'}"
    torch.manual_seed(0)
    model = dd.load_recipe("micro-teacher").model
    if kind == "adapted":
        model = model.but(second_encoder="micro", second_input="image", anchor=False)
    network = dd.DepthNetwork(model.but(frozen_stages=0 if kind == "plain" else "all"))
    network.head.weight.data *= 30
    network.to_code.weight.data *= 30
    card = dd.ModelCard(
        size=(48, 64), aspect=4 / 3, focal=TEACHER_FOCAL, depth_input=model.depth_input
    )
    dd.save_checkpoint(folder / "teacher.safetensors", network, card)
    return folder / "teacher.safetensors"


def training_maps(folder, teacher, live):
    """Each set's maps as the student gets them, in the order of the pictures' brightness."""
    still = {"augment.zoom": [1, 1], "augment.flip": 0, "model.size": SIZE, "workers": 0}
    recipe = dd.load_recipe("micro", {**still, "distil.live": live, "distil.channels": 4})
    context = RunContext(dd.Run(folder / "run"), Cluster("cpu"), Clock(None), False, {}, {})
    plan = plan_student(
        context, recipe, dd.open_data(folder / "data"), None, teacher, [folder / "photos"]
    )
    found = []
    for sampler in plan.samplers:
        batch = next(replace(sampler, count=len(sampler.table.rows)).stream())
        order = batch[IMAGE].mean((1, 2, 3)).argsort()
        found.append({each: values[order].numpy() for each, values in batch.items()})
    return found, plan.record["teacher_scale"]


@pytest.mark.parametrize("kind", ["plain", "frozen", "adapted", "hf"])
def test_cached_live_validation_and_label_targets_agree(tmp_path, kind):
    data = dd.open_data(write_rooms(tmp_path / "data", 18, focal=STUDENT_FOCAL, size=SIZE))
    photos = write_photos(tmp_path / "photos", 4, SIZE)
    name = save_teacher(tmp_path, kind)
    teacher = dd.load(name, "cpu", teaching=True)
    if kind in ("frozen", "adapted"):  # as its own training would have
        feature_rows(teacher.network, teacher.card, [(f, 0) for f in data.split("train")]).fill()

    def expected(frames):
        """From `predict`. The student takes an unknown camera to be its own."""
        samples = sorted((frame.read() for frame in frames), key=lambda sample: sample.rgb.mean())
        return np.stack([dd.load(name).predict(s.rgb, focal=STUDENT_FOCAL) for s in samples])

    def as_student_sees(frames):
        samples = sorted((frame.read() for frame in frames), key=lambda sample: sample.rgb.mean())
        return np.stack([s.depth * STUDENT_FOCAL / (s.focal or STUDENT_FOCAL) for s in samples])

    def assert_close(found, wanted):
        assert np.abs(found - wanted).mean() < min(0.01 * wanted.mean(), 0.3 * wanted.std())

    plain = find_unlabelled(photos).frames
    (cached, scale), (live, live_scale) = (
        training_maps(tmp_path, teacher, on) for on in (False, True)
    )
    assert scale == pytest.approx(live_scale, rel=0.01)
    for frames, one, other in zip((data.split("train"), plain), cached, live, strict=True):
        labels = np.stack([cv2.resize(each, SIZE[::-1]) for each in one[PSEUDO][:, 0]])
        assert_close(scale * labels, expected(frames))
        assert one.keys() == other.keys() and one[Map("embedding", Kind.FEATURE)].shape[1] == 4
        for each in one.keys() - {DEPTH}:
            np.testing.assert_allclose(one[each], other[each], atol=0.05, rtol=0.02)

    dd.label(name, photos, tmp_path / "labels")
    labelled = [
        frame for split in dd.open_data(tmp_path / "labels").splits.values() for frame in split
    ]
    assert_close(as_student_sees(labelled), expected(plain))
    validated = agreement_data(teacher, plain, "photos").split("val")
    assert_close(as_student_sees(validated), expected([frame.picture for frame in validated]))


def test_more_frames_a_copy_or_another_student_label_nothing_again(teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_CACHE", str(tmp_path / "cache"))
    taught, teach = [], labels.teach
    monkeypatch.setattr(labels, "teach", lambda t, s, **k: taught.extend(s) or teach(t, s, **k))
    data, photos = write_rooms(tmp_path / "data"), write_photos(tmp_path / "photos")
    rows = (data / "train.txt").read_text().splitlines(keepends=True)
    counts = []
    for at, (count, size) in enumerate([(15, "[48,64]"), (16, "[48,64]"), (16, "[60,80]")]):
        data, photos = (
            shutil.copytree(each, tmp_path / f"{at}{each.name}") for each in (data, photos)
        )
        (data / "train.txt").write_text("".join(rows[:count]))
        options = quick(f"model.size={size}", steps=1)
        dd.train_student(data, tmp_path / f"run{at}", teacher=teacher, unlabelled=photos, **options)
        counts.append(len(taught))
    assert counts == [15 + 12, 16 + 12, 16 + 12]


def test_a_relative_teacher_that_gives_metres_is_refused(rooms, tmp_path):
    frames = dd.open_data(rooms).split("train")
    truths = {sample.rgb.tobytes(): sample.depth for sample in (frame.read() for frame in frames)}

    class Mistaken(ByPicture):
        card, identity = dd.ModelCard(size=(48, 64), relative=True), "mistaken"

        def depth_of(self, rgb, depth):
            return truths[rgb.tobytes()]

    with pytest.raises(dd.UserError, match="rises with the measured depth"):
        dd.train_student(rooms, tmp_path, teacher=Mistaken(), **quick())


def test_label_and_evaluate_all_lose_no_frame():
    @dataclass(frozen=True)
    class Nothing(dd.Frame):
        def read(self):
            return dd.Sample(np.zeros((4, 4, 3), np.uint8), np.ones((4, 4), np.float32))

    data = dd.open_data(
        dd.DataSet("long", {"train": [Nothing(f"{n}", f"{n // 625}") for n in range(50_000)]})
    )
    assert len({frame.name for frame in select(data, "all", None)[0].frames}) == 50_000
