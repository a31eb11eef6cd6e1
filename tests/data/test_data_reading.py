import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from data_scene import METRES, MILLIMETRES, RGB, cut_short, put, put_rooms
from PIL import ExifTags, Image, ImageOps

from distill_depth.data.cache.pictures import fit_sample
from distill_depth.data.frames import Sample, groups
from distill_depth.data.opening import open_as_stored, open_data
from distill_depth.data.synthetic.rooms import FOCAL, RoomFrame, render_room
from distill_depth.data.validation import held_out_groups
from distill_depth.errors import UserError
from distill_depth.io.depth_files import read_depth
from distill_depth.io.pictures import find_pictures, read_header, read_picture


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_keeps_colour_and_depth_together(orientation, tmp_path):
    colour = put(tmp_path / "rgb/a.png", RGB, exif=tagged(orientation))
    put(tmp_path / "depth/a.npy", RGB[..., 0] + np.float32(1))
    rgb, depth, _ = open_data(tmp_path).split("train")[0].read()
    assert np.array_equal(rgb, ImageOps.exif_transpose(Image.open(colour)))
    assert np.array_equal(depth, rgb[..., 0] + 1.0)


def test_depth_that_is_already_upright_is_not_turned(tmp_path):
    put(tmp_path / "rgb/a.jpg", np.rot90(RGB), exif=tagged(6))
    put(tmp_path / "depth/a.npy", METRES[::2, ::2])
    rgb, depth, _ = open_data(tmp_path).split("train")[0].read()
    assert rgb.shape == RGB.shape
    assert np.array_equal(depth, METRES[::2, ::2])


def test_depth_of_another_aspect_is_refused(tmp_path):
    put(tmp_path / "rgb/a.jpg", RGB)
    put(tmp_path / "depth/a.npy", METRES[:36])
    with pytest.raises(UserError, match=r"a\.npy: depth is 64x36 but its picture is 64x48"):
        open_data(tmp_path).split("train")[0].read()


def test_focal_from_exif(tmp_path):
    exif = tagged(6)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 48
    assert read_header(put(tmp_path / "a.jpg", RGB[:40, :60], exif=exif)).focal == pytest.approx(
        48 / 24
    )


def test_every_kind_of_hole(tmp_path):
    stored = np.array([[0, -1, np.nan, np.inf], [65535, 1e300, 250.0, 2]])
    assert read_depth(put(tmp_path / "a.npy", stored)).tolist() == [[0] * 4, [0, 0, 250, 2]]
    stored = np.array([[65535, 65534], [0, 500]], np.uint16)
    assert read_depth(put(tmp_path / "a.png", stored), 2).tolist() == [[0, 32767], [0, 250]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp", "a.tif"])
def test_a_truncated_picture_is_refused(name, tmp_path):
    with pytest.raises(UserError, match=f"{name}.*truncated"):
        read_picture(cut_short(put(tmp_path / name, RGB)))


@pytest.mark.parametrize("suffix", [".png", ".npy", ".npz", ".pfm", ".h5"])
@pytest.mark.parametrize("content", ["", "Pf\n4 4\n-1\nxx"])
def test_damaged_depth_is_named(suffix, content, tmp_path):
    with pytest.raises(UserError, match=f"Cannot read .*a{suffix}"):
        read_depth(put(tmp_path / f"a{suffix}", content), 1000)


def test_a_coloured_preview_is_not_depth(tmp_path):
    with pytest.raises(UserError, match="coloured preview"):
        read_depth(put(tmp_path / "a.png", RGB), 1000)


@pytest.mark.parametrize("side", [9000, 60000])
def test_the_pixel_limit_is_read_from_the_header(side, tmp_path):
    png = bytearray(put(tmp_path / "a.png", MILLIMETRES).read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (9000, 9000))
    put(tmp_path / "a.pfm", f"Pf\n{side} {side}\n-1\n")
    for read, suffix in ((read_picture, "png"), *((read_depth, s) for s in ("png", "npy", "pfm"))):
        with pytest.raises(UserError, match="80 megapixels"):
            read(tmp_path / f"a.{suffix}")


def test_pictures_are_found_in_counting_order_through_links(tmp_path):
    for name in ("10.jpg", "2.JPG", "sub/1.png", "._2.jpg", "__MACOSX/3.jpg", "notes.txt"):
        put(tmp_path / name, "")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_pictures(tmp_path) == [tmp_path / n for n in ("2.JPG", "10.jpg", "sub/1.png")]


def test_fitting_crops_the_centre_and_keeps_long_ranges():
    rgb, depth = np.zeros((40, 120, 3), np.uint8), np.ones((20, 60), np.float32)
    rgb[:, 40:80], depth[:, 20:40] = 200, 190
    fitted = fit_sample(Sample(rgb, depth, 0.5), (10, 10))
    assert (fitted["image"] == 200).all() and (fitted["depth"] == 190).all()
    assert (fitted["depth/focal"], fitted["crop"]) == (0.5, 3)


def test_sparse_points_survive_shrinking_in_their_own_cells():
    random, depth = np.random.default_rng(0), np.zeros((480, 640), np.float32)
    rows, columns = random.permutation(480)[:64], random.permutation(160)[:64] * 4 + 3
    depth[rows, columns] = np.arange(1, 65)
    fitted = fit_sample(Sample(np.zeros((480, 640, 3), np.uint8), depth), (120, 160))["depth"]
    assert fitted[rows // 4, columns // 4].tolist() == list(range(1, 65))
    assert np.count_nonzero(fitted) == 64


@pytest.mark.parametrize("count", [2, 3, 20, 795, 50_000])
def test_validation_is_a_few_blocks(count):
    frames = [RoomFrame(str(at), None, at) for at in range(count)]
    train, val = held_out_groups(frames)
    assert train and not set(train) & set(val)
    assert len(val) == pytest.approx(min(max(count / 10, 1), 480), rel=0.15)
    blocks = 1 + np.count_nonzero(np.diff([frame.seed for frame in val]) > 1)
    assert blocks <= 8 and (count < 100 or blocks >= 4)


@pytest.mark.parametrize("seed", range(10))
def test_validation_is_whole_scenes(seed):
    sizes = np.random.default_rng(seed).integers(1, 40, 2 + 3 * seed) ** 2
    frames = [
        RoomFrame(f"{s}/{at}", str(s), 0) for s, size in enumerate(sizes) for at in range(size)
    ]
    train, val = held_out_groups(frames)
    assert not {frame.scene for frame in train} & {frame.scene for frame in val}
    assert val and len(train) >= len(frames) / 2 and len(train) + len(val) == len(frames)
    assert len(set(groups(frames))) == len(sizes)


def test_mixed_data_sets_keep_their_own_units_cameras_and_validation(tmp_path):
    put(put_rooms(tmp_path / "a", 4) / "dataset.yaml", "depth_scale: 1000\nprotocol: nyu")
    put(put_rooms(tmp_path / "b", 4) / "dataset.yaml", "depth_scale: 500\nintrinsics: {fx: 32}")
    mixed = open_data([tmp_path / "a", tmp_path / "b"])
    assert len({frame.name for frames in mixed.splits.values() for frame in frames}) == 8
    first, second = (frame.read() for frame in mixed.split("val"))
    assert np.allclose(second.depth, 2 * first.depth)
    assert (first.focal, second.focal, mixed.protocol) == (None, 0.5, None)


def test_a_torch_dataset_is_live():
    import torch

    rgb = torch.from_numpy(RGB).permute(2, 0, 1) / 255
    depth = torch.from_numpy(METRES)[None]
    dataset = open_data(
        torch.utils.data.TensorDataset(rgb.expand(4, -1, -1, -1), depth.expand(4, -1, -1))
    )
    sample = dataset.split("val")[0].read()
    assert dataset.live and np.array_equal(sample.rgb, RGB) and np.array_equal(sample.depth, METRES)
    with pytest.raises(UserError, match="normalises it itself"):
        open_as_stored([(rgb * 4 - 2, depth)]).split("train")[0].read()


@pytest.mark.parametrize("seed", range(6))
def test_synthetic_depth_is_along_the_optical_axis(seed):
    """Only then are walls flat: inverse depth is linear across the picture."""
    rgb, depth, focal = render_room(seed)
    assert (np.abs(np.diff(1 / depth, 2, axis=1)) < 5e-7).mean() > 0.85
    assert depth.min() > 0.1 and depth.max() < 11 and focal == FOCAL
    assert np.array_equal(rgb, render_room(seed).rgb)


def test_synthetic_splits_share_no_room():
    splits = open_data("synthetic:40").splits
    assert {name: len(frames) for name, frames in splits.items()} == {
        "train": 40,
        "val": 4,
        "test": 8,
    }
    rooms = [{frame.seed // 3 for frame in frames} for frames in splits.values()]
    assert len(set.union(*rooms)) == sum(map(len, rooms))


def test_the_data_layer_does_not_import_torch():
    code = "import sys, distill_depth.data.checks.full; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "h5py", "av"} & set(loaded)
