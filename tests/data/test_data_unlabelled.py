import cv2
import numpy as np
import pytest
from data_scene import MILLIMETRES, cut_short, put, put_video

from distill_depth.data import unlabelled
from distill_depth.data.opening import open_data
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.errors import UserError
from distill_depth.io import video

PICTURES = [render_room(900 + 3 * number, (72, 96)).rgb for number in range(30)]


def test_copies_of_held_out_frames_are_dropped_and_counted(tmp_path):
    held_out = open_data("synthetic:4").split("test")
    first, second, third = (frame.read().rgb for frame in held_out[:3])
    put(
        tmp_path / "small.jpg",
        cv2.resize(first, (160, 120), interpolation=cv2.INTER_AREA),
        quality=40,
    )
    put(tmp_path / "squashed.png", cv2.resize(second, (500, 500)))
    put(tmp_path / "mirrored and dark.jpg", third[:, ::-1] // 2)
    for number, picture in enumerate(PICTURES):
        put(tmp_path / f"new/{number}.jpg", picture)
    put(tmp_path / "depth/0.png", MILLIMETRES)
    cut_short(put(tmp_path / "broken.jpg", PICTURES[0]))
    put(tmp_path / "broken.mp4", "not a video")
    frames, dropped, _ = find_unlabelled([tmp_path, tmp_path / "new"], held_out)
    assert [frame.name for frame in frames] == [f"new/{number}" for number in range(30)]
    assert dropped == {unlabelled.HELD_OUT: 3, unlabelled.UNREADABLE: 2, unlabelled.DEPTH_MAP: 1}


def test_video_gives_each_new_view_once(tmp_path, monkeypatch):
    shown = [PICTURES[0], PICTURES[0], PICTURES[1], PICTURES[0] * 0, PICTURES[0], PICTURES[2]]
    path = put_video(tmp_path / "clip.mp4", shown)
    frames, dropped, _ = find_unlabelled([path])
    assert [frame.name for frame in frames] == ["clip/000000", "clip/000002", "clip/000005"]
    assert dropped == {unlabelled.REPEATED: 6 * 5 - 3}
    monkeypatch.setattr(unlabelled.VideoFrame, "read", None)
    assert find_unlabelled([path]).frames == frames  # the second run decodes nothing


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mts", ".avi"])
def test_video_frames_can_be_read_in_any_order(suffix, tmp_path):
    frames = find_unlabelled([put_video(tmp_path / f"clip{suffix}", PICTURES)]).frames
    assert len(frames) == len(PICTURES)
    for second in [0, 29, 2, 1, 25, 3, 27]:
        video._cursor.cache_clear()
        assert np.abs(frames[second].read().rgb.astype(int) - PICTURES[second]).mean() < 9


def test_names_are_unique_across_sources(tmp_path):
    paths = [put(tmp_path / folder / "a.jpg", PICTURES[0]) for folder in "xy"]
    assert [frame.name for frame in find_unlabelled(paths).frames] == ["a", "a~2"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.jpg", "not a picture"), ("a.mp4", "Cannot read the video"), ("a.dng", "no pictures")],
)
def test_a_bad_file_that_was_named_is_an_error(name, message, tmp_path):
    with pytest.raises(UserError, match=message):
        find_unlabelled([put(tmp_path / name, "junk")])
