import pickle

import h5py
import numpy as np
import pytest
import scipy.io
from data_scene import METRES, MILLIMETRES, RGB, put, put_rooms

from distill_depth.data.opening import LAYOUTS, open_as_stored, open_data
from distill_depth.errors import UserError

WRITERS = {}


def layout(step, scale=None, protocol=None, split="train", fx=None):
    """Registers a writer with what reading must find. `scale` is what the user has to say."""

    def add(writer):
        WRITERS[writer.__name__] = (writer, step, scale, protocol, split, fx)
        return writer

    return add


def scaled(scale, kind=np.uint16):
    return np.rint(METRES * scale).astype(kind)


def put_h5(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


@layout(1e-3, scale=1000, split="val")
def nested_folders(root):
    put(root / "Validation/kitchen/Color/a.JPG", RGB)
    put(root / "Validation/kitchen/depth/a.tif", MILLIMETRES)


@layout(1e-3, scale=1000)
def side_by_side(root):
    put(root / "seq-01/frame-000000.color.png", RGB)
    put(root / "seq-01/frame-000000.depth.png", MILLIMETRES)


@layout(1e-3, scale=1000)
def nanosecond_stamps(root):
    put(root / "rgb/1700000000100000000.png", RGB)
    put(root / "depth/1700000000067000000.png", MILLIMETRES * 2)
    put(root / "depth/1700000000108000000.png", MILLIMETRES)


@layout(0)
def float_tiff(root):
    put(root / "images/a.png", RGB)
    put(root / "depth/a.tiff", METRES)


@layout(0)
def npy_with_a_preview(root):
    put(root / "rgb/a.png", RGB)
    put(root / "depth/a.png", RGB)
    put(root / "depth/a.npy", np.where(METRES > 0, METRES, np.nan)[..., None])


@layout(0)
def npz(root):
    put(root / "a.png", RGB)
    np.savez_compressed(root / "a.npz", depth=METRES, confidence=METRES * 0)


@layout(0)
def big_endian_pfm(root):
    put(root / "a.png", RGB)
    (root / "a.pfm").write_bytes(b"Pf\n64 48\n1.0\n" + METRES[::-1].astype(">f4").tobytes())


@layout(0)
def h5_depth(root):
    put(root / "rgb/a.png", RGB)
    put_h5(root / "depth/a.h5", dataset=METRES)


@layout(1e-3, fx=50, split="test")
def manifest_of_folders(root):
    put(root / "010/rgb/a.png", RGB)
    put(root / "010/depth/a.png", MILLIMETRES)
    put(root / "dataset.yaml", "test: 010\ndepth_scale: 1e3\nintrinsics: [50, 50, 32, 24]")


@layout(1e-3)
def ultralytics(root):
    put(root / "datasets/set/images/train/a.jpg", RGB)
    put(root / "datasets/set/depth/train/a.png", MILLIMETRES)
    put(root / "set.yaml", "path: set\ntrain: images/train\nnc: 1\nnames:\n  0: depth\n")


@layout(0)
def ultralytics_list_of_pictures(root):
    put(root / "images/a.jpg", RGB)
    put(root / "depth/a.npy", METRES)
    put(root / "chosen.txt", "./images/a.jpg")
    put(root / "data.yaml", "train: [chosen.txt]\nnc: 1\ndepth_scale: 256\n")


@layout(0, protocol="nyu", split="test", fx=51.88579)
def labelled_mat(root):
    put_h5(root / "nyu.mat", images=np.stack([RGB.T * 0, RGB.T]), depths=np.stack([METRES.T] * 2))
    with h5py.File(root / "nyu.mat", "a") as file:
        name = file.create_dataset("#refs#/a", data=[[ord(letter)] for letter in "den"]).ref
        file.create_dataset("scenes", data=[[name, name]], dtype=h5py.ref_dtype)
    scipy.io.savemat(root / "splits.mat", {"trainNdxs": [[1]], "testNdxs": [[2]]})


@layout(0, protocol="fastdepth", split="test", fx=51.88579)
def fastdepth(root):
    put_h5(root / "nyudepthv2/val/official/00001.h5", rgb=RGB.transpose(2, 0, 1), depth=METRES)


@layout(10 / 255, protocol="nyu", fx=51.88579)
def densedepth_train(root):
    put(root / "data/nyu2_train/den_out/1.jpg", RGB)
    put(root / "data/nyu2_train/den_out/1.png", scaled(25.5, np.uint8))
    put(root / "data/nyu2_train.csv", "data/nyu2_train/den_out/1.jpg,data/nyu2_train/den_out/1.png")


@layout(1e-3, protocol="nyu", split="test", fx=51.88579)
def densedepth_test(root):
    put(root / "nyu2_test/00000_colors.png", RGB)
    put(root / "nyu2_test/00000_depth.png", MILLIMETRES)
    row = f"{root.name}/nyu2_test/00000_colors.png,{root.name}/nyu2_test/00000_depth.png"
    put(root / "nyu2_test.csv", row)


@layout(1e-3, protocol="nyu", fx=518.8579)
def bts_nyu(root):
    put(root / "sync/den/rgb_00045.jpg", RGB)
    put(root / "sync/den/sync_depth_00045.png", MILLIMETRES)
    put(root / "nyu_train_files.txt", "/den/rgb_00045.jpg /den/sync_depth_00045.png 518.8579")


DRIVE = "2011_09_26_drive_0001_sync"
KITTI_COLOUR = f"2011_09_26/{DRIVE}/image_02/data/0000000005.png"
KITTI_DEPTH = f"{DRIVE}/proj_depth/groundtruth/image_02/0000000005.png"
PROJECTION, TO_CAMERA = "50 0 32 0 0 50 24 0 0 0 1 0", np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@layout(1 / 256, protocol="kitti", split="val")
def kitti_annotated(root):
    put(root / "raw" / KITTI_COLOUR, RGB)
    put(root / "data_depth_annotated/val" / KITTI_DEPTH, scaled(256))


@layout(1 / 256, protocol="kitti", split="test", fx=721.5)
def bts_kitti(root):
    kitti_annotated(root)
    rows = f"{KITTI_COLOUR[:-5]}0.png None 721.5\n{KITTI_COLOUR} {KITTI_DEPTH} 721.5"
    put(root / "eigen_test_files_with_gt.txt", rows)


def put_scan(path):
    rows, columns = np.nonzero(METRES)
    z = METRES[rows, columns]
    near = np.stack([(columns + 1 - 32) * z / 50, (rows + 1 - 24) * z / 50, z], 1)
    points = (np.vstack([near, near * 2, -near]) - [0.1, 0.2, -0.3]) @ TO_CAMERA
    path.parent.mkdir(parents=True)
    np.pad(points, ((0, 0), (0, 1))).astype("<f4").tofile(path)


@layout(1e-5, protocol="kitti", fx=50)
def kitti_raw_velodyne(root):
    put(root / KITTI_COLOUR, RGB)
    put_scan(root / f"2011_09_26/{DRIVE}/velodyne_points/data/0000000005.bin")
    cameras = f"calib_time: 09-Jan 13:57\nR_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: {PROJECTION}"
    put(root / "2011_09_26/calib_cam_to_cam.txt", cameras)
    put(root / "2011_09_26/calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0.1 0.2 -0.3")


@layout(1e-5, protocol="kitti", fx=50)
def kitti_object(root):
    put(root / "image_2/000001.png", RGB)
    put_scan(root / "velodyne/000001.bin")
    rest = "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0.1 0 0 -1 0.2 1 0 0 -0.3"
    put(root / "calib/000001.txt", f"P2: {PROJECTION}\n{rest}")


@layout(1 / 5000, fx=52.09)
def tum(root):
    root /= "rgbd_dataset_freiburg2_desk"
    put(root / "rgb/a.png", RGB)
    put(root / "depth/b.png", scaled(5000))
    put(root / "associations.txt", "10.00 rgb/a.png 10.01 depth/b.png")
    put(root / "rgb.txt", "# colour\n10.00 rgb/a.png\n11.00 rgb/no-depth-near.png\n")
    put(root / "depth.txt", "# depth\n9.97 depth/early.png\n10.01 depth/b.png\n11.03 depth/c.png\n")


@layout(1e-3, fx=52.5)
def sun_rgbd(root):
    put(root / "kv1/a/image/a.jpg", RGB)
    put(root / "kv1/a/depth/b.png", (MILLIMETRES << 3) | (MILLIMETRES >> 13))
    put(root / "kv1/a/depth_bfx/b.png", MILLIMETRES)
    put(root / "kv1/a/intrinsics.txt", "52.5 0 32\n0 52.5 24\n0 0 1\n")


@pytest.mark.parametrize("name", WRITERS)
def test_one_scene_reads_back_as_the_same_metres(name, tmp_path):
    writer, step, scale, protocol, split, fx = WRITERS[name]
    writer(tmp_path)
    for folder in [tmp_path, *tmp_path.rglob("*/")]:
        for stray in (".DS_Store", "._a.png", "._train.txt", "Thumbs.db"):
            put(folder / stray, "junk")
    dataset = open_as_stored(tmp_path, scale)
    (frame,) = dataset.split(split)
    rgb, depth, focal = pickle.loads(pickle.dumps(frame)).read()
    assert depth.dtype == np.float32
    assert np.abs(depth - METRES).max() <= step / 2 + 1e-6
    assert np.abs(rgb.astype(int) - RGB).mean() < 8
    assert (dataset.protocol, dataset.unpaired) == (protocol, [])
    assert focal == (fx and pytest.approx(fx / 64))
    if scale:
        with pytest.raises(UserError, match="depth_scale"):
            open_as_stored(tmp_path).split(split)[0].read()


def test_nyu_file_names_with_another_camera_get_no_nyu_protocol(tmp_path):
    bts_nyu(tmp_path)
    put(tmp_path / "nyu_train_files.txt", "den/rgb_00045.jpg den/sync_depth_00045.png 60")
    assert open_data(tmp_path).protocol is None


def test_the_labelled_file_names_scenes_and_needs_its_split(tmp_path):
    labelled_mat(tmp_path)
    assert open_data(tmp_path / "nyu.mat").split("test")[0].scene == "den"
    (tmp_path / "splits.mat").unlink()
    with pytest.raises(UserError, match=r"needs splits\.mat"):
        open_data(tmp_path)


def test_bare_names_in_split_lists_select_from_paired_folders(tmp_path):
    put_rooms(tmp_path, 3)
    put(tmp_path / "train.txt", "0\n2\n")
    put(tmp_path / "test.txt", "1\n")
    splits = open_as_stored(tmp_path).splits
    names = {split: [frame.name for frame in frames] for split, frames in splits.items()}
    assert names == {"train": ["rgb/0", "rgb/2"], "test": ["rgb/1"]}


def test_a_users_layout_is_asked_first(tmp_path):
    @LAYOUTS.register("zebra")
    def zebra(source):
        if "zebra.marker" not in source.files:
            return None
        return source.dataset([("test", source.pair("rgb/0.png", "depth/0.png", scale=500))])

    put(put_rooms(tmp_path, 1) / "zebra.marker", "")
    own, plain = open_data(tmp_path), open_data(tmp_path, 1000)
    assert own.layout == "zebra"
    assert np.allclose(own.split("test")[0].read().depth, 2 * plain.split("test")[0].read().depth)
