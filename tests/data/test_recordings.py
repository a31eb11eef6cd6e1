import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from recordings import KINDS, write_bag, write_scan

import distill_depth as dd
from distill_depth.data.opening import open_as_stored
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.io.ros_images import depth_of

FRAMES = [render_room(3 * number, (96, 128))[:2] for number in range(6)]
FRAMES = [(rgb, depth * (np.arange(128) > 4)) for rgb, depth in FRAMES]


def read(path):
    return [frame.read() for frame in open_as_stored(path).split("train")]


@pytest.mark.parametrize("kind", [*KINDS, "compressed", "stray"])
def test_a_recording_reads_back_as_the_same_metres_and_camera(tmp_path, kind):
    repeated = [frame for frame in FRAMES for _ in range(2)]
    if kind == "stray":
        path = write_scan(tmp_path / "walk", repeated, 100)
    else:
        packed = kind == "compressed"
        path = write_bag(tmp_path / "walk", "ros1" if packed else kind, repeated, 100, packed)
    for (rgb, depth, focal), (true_rgb, true_depth) in zip(read(path), FRAMES, strict=True):
        np.testing.assert_allclose(depth, true_depth, atol=6e-4)
        assert focal == pytest.approx(100 / 128) and np.abs(rgb - 1.0 * true_rgb).mean() < 6
    plain = find_unlabelled(path).frames
    assert len(plain) == len(FRAMES) and plain[0].read().focal == pytest.approx(100 / 128)


def test_depth_from_beside_the_camera_is_registered(tmp_path):
    # A post at 1 m, seen from 10 cm to the right, lies 10 pixels further right in colour.
    depth = np.full((96, 128), 5, np.float32)
    depth[:, 50:60] = 1
    (sample,) = read(write_bag(tmp_path / "a", "mcap", [(FRAMES[0][0], depth)], 100, baseline=0.1))
    (columns,) = np.nonzero(sample.depth[40] == 1)
    assert (columns.mean() + 0.5) * 128 / sample.depth.shape[1] == pytest.approx(65, abs=0.7)
    with pytest.raises(dd.UserError, match="needs a transform"):
        read(write_bag(tmp_path / "b", "mcap", FRAMES, 100, baseline=0))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_recording_gives_its_whole_frames_and_says_so(tmp_path, kind, capsys):
    path = write_bag(tmp_path / "walk", kind, FRAMES * 8, 100)
    file = path if path.is_file() else next(path.glob("walk*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 5])
    samples = read(path)
    assert 12 < len(samples) < 30 and "cut short" in capsys.readouterr().err
    np.testing.assert_allclose(samples[-1].depth, FRAMES[(len(samples) - 1) % 6][1], atol=6e-4)


def test_ambiguous_topics_are_listed_and_asked_for(tmp_path):
    bag = write_bag(tmp_path / "walk", "ros1", FRAMES, 100, colours=("left", "right"))
    with pytest.raises(dd.UserError, match=r"(?s)--colour-topic.*/camera/left.*/camera/right"):
        read(bag)
    dd.prepare_data(bag, tmp_path / "out", colour_topic="/camera/right/image_raw")
    assert len(read(tmp_path / "out")) == len(FRAMES)


def test_depth_past_65_metres_keeps_its_value(tmp_path):
    far = [(FRAMES[0][0], np.full((96, 128), 9, np.float32))]
    dd.prepare_data(write_bag(tmp_path / "a", "ros2", far, 100), tmp_path / "out", depth_scale=100)
    np.testing.assert_allclose(read(tmp_path / "out")[0].depth, 90)


def test_the_ros_node_turns_an_image_message_into_a_depth_message(checkpoint):
    node = runpy.run_path(str(Path(__file__).parents[2] / "docs/ros2_node.py"))
    rgb, model = FRAMES[0][0], dd.load(checkpoint)
    padded = np.pad(rgb[..., ::-1].reshape(96, -1), ((0, 0), (0, 8))).tobytes()
    image = SimpleNamespace(
        header="h", height=96, width=128, encoding="bgr8", step=392, data=padded
    )
    fields = node["depth_fields"](model, image, SimpleNamespace(k=[100.0], width=128))
    assert (fields["header"], fields["encoding"]) == ("h", "32FC1")
    np.testing.assert_allclose(
        depth_of(SimpleNamespace(**fields)), model.predict(rgb, focal=100 / 128)
    )
