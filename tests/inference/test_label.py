from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import distill_depth as dd
from distill_depth.data.opening import open_as_stored


@pytest.fixture
def photos(tmp_path, save_red):
    for number in range(6):
        save_red(tmp_path / f"photos/a, b/{number}.png", 50 * number)
    return tmp_path / "photos"


def samples(folder, split="train"):
    return [frame.read() for frame in open_as_stored(folder).split(split)]


def test_labels_read_back_as_metres_with_their_cameras(painted, photos, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 72
    Image.new("RGB", (2400, 1600)).save(photos / "zoomed.jpg", exif=exif)
    dd.label(painted(), photos, tmp_path / "out")
    assert open_as_stored(tmp_path / "out").model_labelled
    read = samples(tmp_path / "out")
    assert [sample.depth[0, 0] for sample in read] == [1, 2, 3, 4, 5, 6, 2 / 0.8]
    assert [sample.focal for sample in read] == pytest.approx([0.8] * 6 + [2])
    assert read[1].rgb[0, 0].tolist() == [50, 0, 0] and read[6].rgb.shape == (1280, 1920, 3)


def test_it_continues_and_redoes_only_what_changed(painted, photos, save_red, tmp_path):
    broken_off = painted()
    broken_off.stop_at = 4
    with pytest.raises(KeyboardInterrupt):
        dd.label(broken_off, photos, tmp_path / "out")
    assert not (tmp_path / "out/dataset.yaml").exists()
    save_red(photos / "a, b/0.png", 25)
    assert dd.label(painted(), photos, tmp_path / "out")["new"] == 3
    assert [sample.depth[0, 0] for sample in samples(tmp_path / "out")] == [1.5, 2, 3, 4, 5, 6]


def test_processes_share_the_frames(painted, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    counts = []
    for rank in "10":  # the third process has died
        monkeypatch.setenv("RANK", rank)
        counts.append(dd.label(painted(), photos, tmp_path / "out")["new"])
    assert counts == [2, 4] and len(samples(tmp_path / "out")) == 6


def test_other_peoples_folders_are_left_alone(painted, photos, save_red, tmp_path):
    dd.label(painted(), photos, tmp_path / "out")
    save_red(tmp_path / "own/rgb/0.png", 1)
    for out, cause in (
        ("out", "another teacher"),
        ("own", "holds other files"),
        ("photos/in", "inside"),
    ):
        with pytest.raises(dd.UserError, match=cause):
            dd.label(painted(per_metre=10), photos, tmp_path / out)


def test_completion_keeps_measured_pixels_and_splits(painted, save_red, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measured = np.zeros((24, 32), np.uint16)
    measured[:, :10] = 4321
    Path("data/depth").mkdir(parents=True)
    for split in "train", "val":
        save_red(Path(f"data/rgb/{split}.png"), 50)
        cv2.imwrite(f"data/depth/{split}.png", measured)
        Path(f"data/{split}.txt").write_text(f"rgb/{split}.png depth/{split}.png")
    Path("data/dataset.yaml").write_text("train: train.txt\nval: val.txt\ndepth_scale: 1000")
    with pytest.raises(dd.UserError, match="takes no depth"):
        dd.label(painted(), "data", "out", depth_input="all")
    teacher = painted(depth_input="optional")
    dd.label(teacher, "data", "out", depth_input="all")
    assert teacher.given.max() == pytest.approx(4.321)
    for split in "train", "val":
        (sample,) = samples("out", split)
        np.testing.assert_allclose(sample.depth, np.where(measured, 4.321, 2), rtol=1e-6)


def test_relative_labels_are_marked_and_have_no_holes(painted, blotches, tmp_path):
    cv2.imwrite(tmp_path / "a.png", blotches(48, 64))
    dd.label(painted(relative=True), tmp_path / "a.png", tmp_path / "out")
    assert open_as_stored(tmp_path / "out").relative
    (sample,) = samples(tmp_path / "out")
    assert 0 < sample.depth.min() < 1e-4 and sample.depth.max() == 1
