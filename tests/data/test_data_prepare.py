import itertools

import numpy as np
import pytest
from data_scene import cut_short, put

from distill_depth.data.nyu import kinect
from distill_depth.data.nyu.hole_filling import fill_holes
from distill_depth.data.opening import open_as_stored, open_data
from distill_depth.data.preparing import prepare_data
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.errors import UserError


def levin_by_the_book(rgb, depth):
    grey = np.rint(rgb @ [0.299, 0.587, 0.114]) / 255
    pixels = list(np.ndindex(depth.shape))
    system = np.diag(1.0 + (depth > 0).ravel())
    for row, (y, x) in enumerate(pixels):
        around = itertools.product(range(y - 1, y + 2), range(x - 1, x + 2))
        others = [q for q in around if q != (y, x) and q in pixels]
        values = np.array([grey[q] for q in others])
        squares = (values - grey[y, x]) ** 2
        spread = max(0.6 * np.var([*values, grey[y, x]]), squares.min() / np.log(100), 2e-6)
        weights = np.exp(-squares / spread)
        system[row, [pixels.index(q) for q in others]] = -weights / weights.sum()
    return np.linalg.solve(system, depth.ravel()).reshape(depth.shape)


@pytest.mark.parametrize("known", [0.01, 0.6, 1.0])
def test_hole_filling_solves_levins_system(known):
    rgb, depth, _ = render_room(1, (18, 24))
    rgb[:] = rgb[..., :1]
    depth *= np.random.default_rng(0).random(depth.shape) < known
    assert np.abs(fill_holes(rgb, depth) - levin_by_the_book(rgb, depth)).max() < 3e-4


def test_the_toolbox_projection_of_two_points():
    z = kinect.raw_to_metres(np.array([900.0, 700.0, 2047.0, 1080.0]))
    assert z == pytest.approx([1.824935, 0.895032, 0, 10], abs=1e-6)
    u, v = kinect.to_colour_pixels(np.array([320, 100]), np.array([240, 400]), z[:2])
    assert [*u, *v] == pytest.approx([322.410, 117.685, 257.144, 399.364], abs=1e-3)


def put_dump(folder, times):
    """A wall at raw 900. Each picture's grey level is 100 times its time."""
    raw = np.full(kinect.SIZE, 900, "<u2")
    raw[200:220, 300:320] = 2047
    for number, time in enumerate(times):
        grey = np.full((*kinect.SIZE, 3), round(100 * time), np.uint8)
        put(folder / f"r-{1000.01 + time:.6f}-{number}.ppm", grey)
        depth = folder / f"d-{1000 + time:.6f}-{number}.pgm"
        depth.write_bytes(b"P5 640 480 65535\n" + raw.tobytes())


def test_preparing_samples_splits_skips_and_continues(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    put_dump(raw / "den_0001a", [0, 0.3, 0.6, 1.1])
    for scene in ("den_0001b", "hall_0002", "shop_0003b"):
        put_dump(raw / scene, [0])
    cut_short(raw / "den_0001a/d-1001.100000-3.pgm")
    with pytest.raises(UserError, match="data prepare"):
        open_data(raw)
    options = {"fill": False, "test_scenes": put(tmp_path / "scenes.txt", "shop_0003a\n")}
    result = prepare_data(raw, out, **options)
    assert result["splits"] == {"train": 3, "val": 1, "test": 1}
    assert ["d-1001.100000-3.pgm" in fault for fault in result["faulty"]] == [True]
    rgb, depth, focal = open_as_stored(out).split("train")[1].read()
    assert (rgb[240, 320, 0], depth[300, 320], depth[228, 312]) == pytest.approx((60, 1.825, 0))
    assert focal == pytest.approx(518.858 / 640)

    (out / "depth/hall_0002/1000.000000-0.png").unlink()
    assert prepare_data(raw, out, **options)["already_done"] == 4
    assert open_data(out).split("val")[0].read().depth.any()
    with pytest.raises(UserError, match="another choice of --fill"):
        prepare_data(raw, out)
    with pytest.raises(UserError, match="holds other files"):
        prepare_data(raw, tmp_path)


def test_preparing_fills_holes_by_default(tmp_path):
    put_dump(tmp_path / "den", [0])
    prepare_data(tmp_path / "den", tmp_path / "out")
    assert np.allclose(open_data(tmp_path / "out").split("train")[0].read().depth, 1.825)
