"""Pictures, videos and folders as phones and people make them."""

import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from data_scene import RGB, put, put_rooms
from PIL import Image

import distill_depth as dd
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.io.pictures import read_header


def near(picture, expected=RGB):
    return picture.shape == expected.shape and np.abs(picture.astype(int) - expected).mean() < 9


def test_phone_and_sensor_pictures_are_read_and_the_rest_counted(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / "a.HEIC", quality=95)
    put(tmp_path / "b.avif", RGB)
    put(tmp_path / "c.jfif", RGB, format="JPEG")
    for bits in (10, 12, 16):
        cv2.imwrite(tmp_path / f"{bits}.png", RGB[..., ::-1].astype(np.uint16) << bits - 8)
    exif = Image.Exif()
    exif[274] = 6
    put(tmp_path / "d.tif", np.rot90(RGB), exif=exif)
    put(tmp_path / "e.dng", "raw")
    frames, dropped, _ = find_unlabelled(tmp_path)
    assert [near(frame.read().rgb) for frame in frames] == [True] * 7
    assert dropped == {"are .dng files, which are not read": 1}


@pytest.mark.parametrize(
    ("tags", "known"),
    [
        ({}, True),
        ({0xA002: 640, 0xA003: 480}, True),
        ({0xA002: 640, 0xA003: 360}, False),
        ({0xA404: 2.0}, False),
    ],
)
def test_a_cropped_or_zoomed_photos_focal_length_is_not_believed(tags, known, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0xA405: 28, **tags})
    assert (read_header(put(tmp_path / "a.jpg", RGB, exif=exif)).focal is not None) == known


def film(path, picture, frames=3, prepare=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, options={"crf": "5", "g": "1"})
        stream.height, stream.width = picture.shape[:2]
        prepare(stream)
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.copy(), format="rgb24")))
        container.mux(stream.encode())
    return path


def first_frame(path):
    return find_unlabelled(path).frames[0].read().rgb


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_video_is_shown_as_its_display_matrix_says(turns, mirrored, tmp_path):
    stored = np.rot90(RGB[:, ::-1] if mirrored else RGB, -turns)
    assert near(
        first_frame(
            film(
                tmp_path / "a.mp4",
                stored,
                prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored),
            )
        )
    )


def test_anamorphic_and_hdr_video_look_as_a_player_shows_them(tmp_path):
    def wide(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    def hlg(stream):
        stream.codec_context.color_trc = 18

    assert near(first_frame(film(tmp_path / "a.mp4", cv2.resize(RGB, (48, 48)), prepare=wide)))
    # BT.2408 puts white at 75% of the HLG signal, and an 18% grey card at 38%.
    card = np.full((48, 64, 3), 191, np.uint8)
    card[:, 32:] = 97
    shown = first_frame(film(tmp_path / "b.mp4", card, prepare=hlg))
    assert shown[0, 0, 0] > 245 and shown[0, -1, 0] == pytest.approx(
        255 * 0.13 ** (1 / 2.2), abs=12
    )


def test_a_cut_matroska_file_is_reported(tmp_path, checkpoint):
    path = film(tmp_path / "a.mkv", RGB, 40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in dd.predict(checkpoint, path, tmp_path / "out")["failed"].popitem()[1]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_link_loops_pipes_and_names_that_are_no_text_do_no_harm(tmp_path, capsys):
    for number in range(12):
        put_rooms(tmp_path / f"s{number}", 1, first=number)
        for other in set(range(12)) - {number}:
            (tmp_path / f"s{number}/to{other}").symlink_to(f"../s{other}")
    os.mkfifo(tmp_path / "s0/rgb/pipe.png")
    (tmp_path / "s1/rgb").rename(tmp_path / "s1/color")
    odd = tmp_path / os.fsdecode(b"caf\xe9\x1b[2J")
    put_rooms(odd, 8, first=20)
    report = dd.check_data(tmp_path, 1000, sheet=tmp_path / "sheet.jpg")
    assert (report["splits"]["train"]["images"], report["problems"]) == (20, [])
    run = dd.train_student(odd, odd / "run", depth_scale=1000, recipe="micro", steps=2)
    assert dd.load(run).card.step == 2 and "\x1b" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "a: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
        "train: " + "[" * 3000,
        "a: &a [*a]",
    ],
    ids=["aliases", "depth", "loop"],
)
def test_a_yaml_bomb_is_refused(text, tmp_path):
    file = put(tmp_path / "dataset.yaml", text)
    for read in (dd.open_data, dd.load_recipe):
        with pytest.raises(dd.UserError, match="too large"):
            read(file)
