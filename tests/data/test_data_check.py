import json
import shutil

import cv2
import numpy as np
import pytest
from data_scene import METRES, RGB, cut_short, put, put_rooms, zoomed_out
from typer.testing import CliRunner

import distill_depth as dd
from distill_depth.cli.data import app
from distill_depth.data.checks.full import check_data
from distill_depth.data.checks.preflight import preflight
from distill_depth.data.checks.registration import judge, placement_scores
from distill_depth.data.opening import open_as_stored, open_data
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.errors import UserError
from distill_depth.io.pictures import read_picture

ROOMS = [render_room(3 * number) for number in range(8)]


def verdict(change, rooms=ROOMS):
    return judge([placement_scores(room._replace(depth=change(room.depth))) for room in rooms])


def thinned(share):
    return lambda depth: depth * (np.random.default_rng(0).random(depth.shape) < share)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda depth: depth[:, ::-1].copy(), "mirrored"),
        (lambda depth: depth[::-1, ::-1].copy(), "upside down"),
        (lambda depth: zoomed_out(depth, 1.25), "zoomed out by about 1.25"),
        (lambda depth: zoomed_out(depth, 0.8), "zoomed in by about 1.25"),
        (lambda depth: np.roll(depth, 16, axis=1), "shifted"),
    ],
)
def test_unregistered_depth_is_described(change, fault):
    assert verdict(change) == ("unregistered", fault)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda depth: depth, "registered"),
        (lambda depth: depth[2::4, 2::4].copy(), "registered"),
        (lambda depth: np.roll(depth, 3, axis=1), "registered"),
        (lambda depth: depth * (np.arange(320) % 100 < 60), "registered"),
        (thinned(0.15), "registered"),
        (thinned(0.002), "unclear"),
        (np.ones_like, "unclear"),
        (np.zeros_like, "unclear"),
        (lambda depth: np.random.default_rng(0).uniform(1, 5, depth.shape).astype("f4"), "unclear"),
        (lambda depth: depth[:3, :4], "unclear"),
    ],
)
def test_no_false_alarm(change, expected):
    assert verdict(change).verdict == expected


def test_training_stops_on_mirrored_depth_unless_the_user_vouches(tmp_path):
    put_rooms(tmp_path, 6, change=np.fliplr, size=(120, 160))
    with pytest.raises(UserError, match="not registered to colour: it looks mirrored"):
        preflight(open_data(["synthetic:30", tmp_path], 1000))
    put(tmp_path / "dataset.yaml", "registered: true")
    preflight(open_as_stored(tmp_path, 1000))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("depth_scale: 1", "unit mistake.*depth_scale"),
        ("depth_scale: 1e6", "unit mistake.*depth_scale"),
        ("depth_scale: 1\nmax_depth: 10", "every pixel is a hole.*depth_scale"),
        ("protocol: full", "unknown unit"),
        ("depth_scale: 1\nmax_depth: 20000", None),
        ("depth_scale: 1\nrelative: true", None),
    ],
)
def test_units_are_checked_before_training(settings, message, tmp_path):
    put(put_rooms(tmp_path, 3) / "dataset.yaml", settings)
    if message:
        with pytest.raises(UserError, match=message):
            preflight(open_data(tmp_path))
    else:
        preflight(open_data(tmp_path))


def test_validation_in_other_units_than_training_is_refused(tmp_path):
    put_rooms(tmp_path / "train", 5)
    put_rooms(tmp_path / "val", 1, change=lambda depth: depth / 1000)
    with pytest.raises(UserError, match="unit mistake"):
        preflight(open_as_stored(tmp_path, 1000))


def test_bad_validation_frames_stop_training_and_bad_test_frames_do_not(tmp_path):
    for split, count in (("train", 2), ("val", 40), ("test", 1)):
        put_rooms(tmp_path / split, count)
    cut_short(tmp_path / "test/rgb/0.png")
    preflight(open_as_stored(tmp_path, 1000))
    cut_short(tmp_path / "val/rgb/3.png")
    with pytest.raises(UserError, match=r"3\.png.*truncated"):
        dd.train_student(tmp_path, tmp_path / "run", depth_scale=1000, recipe="micro")


def test_an_empty_or_missing_data_set_is_named(tmp_path):
    with pytest.raises(UserError, match="is empty"):
        open_data(tmp_path)
    with pytest.raises(UserError, match="gone does not exist"):
        open_data(tmp_path / "gone")
    with pytest.raises(UserError, match="one frame"):
        dd.train_student(put_rooms(tmp_path, 1), tmp_path / "run", depth_scale=1000, recipe="micro")


def test_figures_are_over_all_valid_pixels(tmp_path):
    depths = [METRES, METRES[::2, ::2] * 30]
    for number, depth in enumerate(depths):
        put(tmp_path / f"rgb/{number}.png", RGB)
        put(tmp_path / f"depth/{number}.npy", depth)
    sheet = tmp_path / "out/sheet.png"
    result = CliRunner().invoke(app, ["check", str(tmp_path), "--json", "--sheet", str(sheet)])
    split = json.loads(result.stdout)["splits"]["train"]
    everything = np.concatenate([depth.ravel() for depth in depths])
    valid = everything[everything > 0]
    found = [split[key] for key in ("depth_min", "depth_median", "depth_max", "valid_fraction")]
    expected = [valid.min(), np.median(valid), valid.max(), valid.size / everything.size]
    assert found == pytest.approx(expected, rel=1e-4)
    assert (result.exit_code, split["images"], split["sizes"]) == (0, 2, {"64x48": 2})
    assert (read_picture(sheet) == (0, 255, 0)).all(-1).sum() > 100


def test_all_problems_are_listed_at_once(tmp_path):
    train, test = put_rooms(tmp_path / "train", 7), put_rooms(tmp_path / "test", 2, first=20)
    cut_short(train / "rgb/0.png")
    (train / "depth/1.png").unlink()
    (train / "rgb/2.png").unlink()
    put(train / "depth/3.npy", METRES)  # metres, where the scale says millimetres
    put(test / "rgb/copy.jpg", cv2.resize(read_picture(train / "rgb/4.png"), (128, 96)))
    shutil.copy(train / "depth/4.png", test / "depth/copy.png")
    expected = [
        "train/rgb/3 has a median depth",
        "0.png: it is truncated",
        "1.png is unpaired",
        "2.png is unpaired",
        "test/rgb/copy in 'test' is the same picture as train/rgb/4",
    ]
    problems = check_data(tmp_path, 1000)["problems"]
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))
    options = ["--depth-scale", "1000", "--sheet", str(tmp_path / "sheet.jpg")]
    result = CliRunner().invoke(app, ["check", str(tmp_path), *options])
    assert "train: 5 frames, 1 unreadable" in result.stdout
    assert all(part in str(result.exception) for part in expected)


def test_a_refusal_is_a_problem_in_the_json(tmp_path):
    result = CliRunner().invoke(app, ["check", str(tmp_path / "absent"), "--json"])
    assert result.exit_code and "does not exist" in json.loads(result.stdout)["problems"][0]
