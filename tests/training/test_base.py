import shutil

import numpy as np
import pytest
from published_models import FAMILIES, save_model
from training_helpers import quick

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture

SIZE = (63, 84)


def write_frames(folder, depth_of, paint=lambda rgb: rgb):
    for number in range(12):
        rgb = paint(render_room(3 * number, SIZE).rgb)
        write_picture(folder / f"rgb/{number:02}.png", rgb)
        (folder / "depth").mkdir(exist_ok=True)
        np.save(folder / f"depth/{number:02}.npy", depth_of(rgb).astype(np.float32))
    (folder / "dataset.yaml").write_text("intrinsics: {fx: 70}\nregistered: true")
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_a_teacher_is_its_base_in_the_users_metres(family, tmp_path):
    save_model(tmp_path / "hf", family)
    base = dd.load(f"hf:{tmp_path / 'hf'}")

    def true(rgb):
        own = base.predict(rgb)
        return 2 / (own / own.mean() + 0.5) if base.card.relative else 2 * own / unit

    unit = np.median(base.predict(render_room(0, SIZE).rgb))
    data = write_frames(tmp_path / "data", true)
    run = dd.train_teacher(data, tmp_path / "teacher", base=base.name, steps=3)
    assert str(tmp_path).encode() not in (run.path / "best.safetensors").read_bytes()
    assert dd.train_teacher(data, run, base=base.name, steps=3, resume=True).record["steps"] == 3
    shutil.rmtree(tmp_path / "hf")  # the checkpoint holds all that it needs
    teacher, rgb = dd.load(run), render_room(99, SIZE).rgb
    assert np.median(np.abs(np.log(teacher.predict(rgb) / true(rgb)))) < 0.06
    assert teacher.card.focal == pytest.approx(70 / 84) and not teacher.card.relative
    measured = 1.4 * true(rgb) * (np.random.default_rng(0).random(SIZE) < 0.02)
    assert np.median(teacher.predict(rgb, measured) / true(rgb)) == pytest.approx(1.4, rel=0.05)
    if family == "metric":
        student = dd.train_student(data, tmp_path / "student", teacher=run, **quick(steps=10))
        assert {"loss/embedding", "loss/representation"} <= student.history()[0].keys()


def test_the_sky_comes_out_far_though_nothing_measured_it(tmp_path):
    def paint(rgb):
        rgb = rgb // 2
        rgb[:28] = 140, 180, 250
        return rgb

    save_model(tmp_path / "hf", "metric")
    street = np.where(np.arange(SIZE[0])[:, None] < 30, 0, np.full(SIZE, 15))
    data = write_frames(tmp_path / "data", lambda rgb: street, paint)
    run = dd.train_teacher(data, tmp_path / "teacher", base=f"hf:{tmp_path / 'hf'}", steps=2)
    depth = dd.load(run).predict(paint(render_room(99, SIZE).rgb))
    assert np.median(depth[:20]) > 100 and np.median(depth[35:]) < 30


def test_a_checkpoint_cannot_name_a_backbone_to_fetch():
    from distill_depth.models.published import rebuild_published

    with pytest.raises(dd.UserError, match="its own backbone"):
        rebuild_published({"model_type": "dpt", "backbone": "someone/model"}, True)
