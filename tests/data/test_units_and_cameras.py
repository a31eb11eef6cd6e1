"""Units and cameras come from what the files state, and are never guessed."""

import json

import cv2
import numpy as np
import OpenEXR
import pytest
from data_scene import METRES, MILLIMETRES, RGB, put, put_rooms

import distill_depth as dd
from distill_depth.camera import Camera
from distill_depth.data.opening import open_as_stored

K = [[50, 0, 31], [0, 51, 25], [0, 0, 1]]
BY_COLUMN = np.ravel(K, "F").tolist()
CAMERA_FILES = {
    "intrinsics.txt": "50 0 31\n0 51 25\n0 0 1\n",
    "Camera Matrix.CSV": "my camera\r\n\r\n50;0;31\r\n0;51;25\r\n0;0;1\r\n",
    "intrinsic/intrinsic_color.txt": "5e1 0 31 0\n0 51 25 0\n0 0 1 0\n0 0 0 1\n",
    "intrinsics/a.txt": "50 0 31 0 51 25 0 0 1",
    "camera_intrinsic.json": json.dumps({"width": 64, "height": 48, "intrinsic_matrix": BY_COLUMN}),
    "metadata.json": json.dumps({"w": 64, "h": 48, "K": BY_COLUMN}),
    "ost.yaml": "image_width: 128\nimage_height: 96\n"
    "camera_matrix:\n  data: [100,0,62,0,102,50,0,0,1]",
    "calibration.yml": "%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n  rows: 3\n  cols: 3\n"
    "  dt: d\n  data: [50., 0., 31., 0., 51., 25., 0., 0., 1.]\n",
}


def pair(root, depth=MILLIMETRES, name="depth/a.png", manifest=None):
    put(root / "rgb/a.png", RGB)
    put(root / name, depth)
    if manifest:
        put(root / "dataset.yaml", manifest)
    return root


def only(data, scale=None):
    ((frame,),) = open_as_stored(data, scale).splits.values()
    return frame


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_the_camera_file_beside_the_frames_is_read_and_named(name, tmp_path, checkpoint):
    file = put(pair(tmp_path) / name, CAMERA_FILES[name])
    put(tmp_path / "intrinsic/intrinsic_depth.txt", "20 0 31\n0 20 25\n0 0 1")
    assert only(tmp_path, 1000).camera.at((48, 64)) == Camera(50, 51, 31, 25, 64, 48)
    assert dd.check_data(tmp_path, 1000)["cameras"] == [f"65.2 degrees wide, from {file}"]
    model = dd.load(checkpoint)
    for found in (model.predict(RGB, intrinsics=file), model.predict(tmp_path / "rgb/a.png")):
        np.testing.assert_array_equal(found, model.predict(RGB, focal=50 / 64))


def test_bop_and_nerfstudio_state_their_own_units(tmp_path):
    put(tmp_path / "bop/rgb/000007.png", RGB)
    put(tmp_path / "bop/depth/000007.png", MILLIMETRES * 4)
    put(tmp_path / "bop/scene_camera.json", json.dumps({"7": {"cam_K": K, "depth_scale": 0.25}}))
    frames = [{"file_path": "./rgb/a.png", "depth_file_path": "z/b.png", "fl_x": 50}]
    put(
        pair(tmp_path / "nerf", name="z/b.png") / "transforms.json",
        json.dumps({"fl_x": 9, "frames": frames}),
    )
    for name in ("bop", "nerf"):
        _, depth, focal = only(tmp_path / name).read()
        assert np.abs(depth - METRES).max() < 1e-3 and focal == 50 / 64


def test_a_distorted_picture_is_straightened_with_its_depth(tmp_path):
    """A point at x / z = 0.5 is seen at 0.5 (1 - 0.4 * 0.25) = 0.45."""
    spot = np.zeros((201, 201), np.float32)
    spot[99:102, 189:192] = 2
    put(tmp_path / "rgb/a.png", np.dstack([spot.astype(np.uint8) * 100] * 3))
    put(tmp_path / "depth/a.npy", spot)
    put(
        tmp_path / "dataset.yaml",
        "intrinsics: {fx: 200, cx: 100, cy: 100, distortion: [-0.4, 0, 0, 0]}",
    )
    frame = only(tmp_path)
    rgb, depth, _ = frame.read()
    assert depth[100, 200] == 2 and not depth[100, 190] and rgb[100, 200, 0] > 150
    assert frame.camera.at((201, 201)).undistorted(depth, back=True)[100, 190] > 1


@pytest.mark.parametrize(
    "given",
    [
        "[0.8, 1.1, 0.5, 0.5]",
        "{fx: 4.25}",
        "[500, 500, 320, 240]",
        "[25, 25, 16, 12]",
        "{fx: 50, width: 64, height: 36}",
    ],
)
def test_intrinsics_that_cannot_belong_to_the_picture_are_refused(given, tmp_path):
    with pytest.raises(
        dd.UserError, match=r"dataset\.yaml cannot be those of .*a\.png, which is 64x48"
    ):
        only(pair(tmp_path, manifest=f"depth_scale: 1000\nintrinsics: {given}")).read()


@pytest.mark.parametrize(
    "files",
    [
        ("x/00001_colors.png", "x/00001_depth.png"),
        ("x/rgb_00001.jpg", "x/sync_depth_00001.png"),
        ("nyu2_train/den_out/1.jpg", "nyu2_train/den_out/1.png"),
        ("my_proj_depth/rgb/1.png", "my_proj_depth/depth/1.png"),
        ("rgb/1.png", "depth/1.png", "rgb.txt", "depth.txt"),
    ],
)
def test_no_unit_or_camera_comes_from_a_mere_name(files, tmp_path):
    for file, content in zip(
        files, (RGB, MILLIMETRES, f"1.0 {files[0]}", f"1.0 {files[1]}"), strict=False
    ):
        put(tmp_path / file, content)
    with pytest.raises(dd.UserError, match="unknown unit"):
        only(tmp_path).read()
    assert only(tmp_path, 1000).read().focal is None


def test_a_part_keeps_its_data_sets_settings_and_a_mix_each_sets_unit(tmp_path):
    pair(tmp_path / "a/test_set", MILLIMETRES * 5)
    put(
        tmp_path / "a/dataset.yaml",
        "depth_scale: 5000\nintrinsics: [50, 50, 32, 24]\nprotocol: nyu",
    )
    put(tmp_path / "a/lists/some.txt", "test_set/rgb/a.png test_set/depth/a.png")
    for part in ("a/test_set", "a/lists/some.txt"):
        found = open_as_stored(tmp_path / part)
        assert (found.protocol, found.split("test")[0].read().focal) == ("nyu", 50 / 64)
    mix = open_as_stored(
        [tmp_path / "a", pair(tmp_path / "b"), pair(tmp_path / "c", METRES, "depth/a.npy")], 1000
    )
    depths = [frame.read().depth for frames in mix.splits.values() for frame in frames]
    assert len(depths) == 3 and np.abs(np.array(depths) - METRES).max() < 1e-3


@pytest.mark.parametrize("sky", [1e10, 65504, 10_000, 1000])
def test_far_sentinels_are_holes(sky, tmp_path):
    depth = (
        only(pair(tmp_path, np.where(METRES > 0, METRES, np.float32(sky)), "depth/a.npy"))
        .read()
        .depth
    )
    np.testing.assert_array_equal(depth, METRES)


@pytest.mark.parametrize("name", ["depth/a_mask.npy", "depth_mask/a.png"])
def test_a_validity_mask_makes_holes(name, tmp_path):
    put(
        pair(tmp_path, np.where(METRES > 0, METRES, 90), "depth/a.npy") / name,
        (METRES > 0).astype(np.uint8),
    )
    np.testing.assert_array_equal(only(tmp_path).read().depth, METRES)


def test_disparity_and_distance_are_refused_by_name_and_converted_by_a_setting(tmp_path):
    camera = "intrinsics: [50, 50, 31.5, 23.5]\ntrain: all.txt\n"
    down, across = (np.mgrid[:48, :64] - [[[23.5]], [[31.5]]]) / 50
    stored = {
        "disparity": 50 * 0.1 / np.where(METRES > 0, METRES, np.inf),
        "distance": METRES * np.sqrt(1 + down**2 + across**2),
    }
    for name, setting in (
        ("disparity", "depth_kind: disparity\nbaseline: 0.1"),
        ("distance", "depth_kind: ray"),
    ):
        root = pair(
            tmp_path / name[:4].upper().replace("DIS", "X"), stored[name], f"{name}/a.npy", camera
        )
        put(root / "all.txt", f"rgb/a.png {name}/a.npy")
        with pytest.raises(dd.UserError, match=setting.partition("\n")[0]):
            only(root).read()
        put(root / "dataset.yaml", camera + setting)
        np.testing.assert_allclose(only(root).read().depth, METRES, atol=1e-5)


@pytest.mark.parametrize(
    ("top", "kind", "scale", "cause"),
    [(255, "u1", 1000, "8 bits"), (255, "u1", 25.5, "stretched"), (1, "f4", None, "stretched")],
)
def test_previews_never_pass_as_metres(top, kind, scale, cause, tmp_path):
    pair(tmp_path, (top * (METRES / METRES.max())).astype(kind), "depth/a.npy")
    assert cause in dd.check_data(tmp_path, scale)["problems"][0]


def test_exr_float64_tiff_and_a_padded_pfm_are_read(tmp_path):
    for kind in ("exr", "tif", "pfm"):
        put(tmp_path / f"rgb/{kind}.png", RGB)
    (tmp_path / "depth").mkdir()
    OpenEXR.File({}, {"Z": METRES, "A": METRES * 0}).write(str(tmp_path / "depth/exr.exr"))
    cv2.imwrite(tmp_path / "depth/tif.tif", METRES.astype(np.float64))
    (tmp_path / "depth/pfm.pfm").write_bytes(b"Pf \n64 48 \n-0.004\n" + METRES[::-1].tobytes())
    np.testing.assert_array_equal(
        [f.read().depth for f in open_as_stored(tmp_path).split("train")], [METRES] * 3
    )


def test_one_mirrored_frame_is_named(tmp_path):
    put_rooms(tmp_path, 1, change=np.fliplr, size=(120, 160))
    put_rooms(tmp_path, 5, first=1, size=(120, 160))
    (problem,) = dd.check_data(tmp_path, 1000)["problems"]
    assert "rgb/0 is mirrored" in problem
