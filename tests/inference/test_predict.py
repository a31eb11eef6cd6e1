import json
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import distill_depth as dd
from distill_depth.camera import Camera
from distill_depth.evaluation.scoring import ReadFrame
from distill_depth.inference.backends.stored import StoredPredictions
from distill_depth.io.point_cloud import flying_pixels, point_cloud
from distill_depth.io.threads import prefetched


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listing(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files if path.suffix != ".jsonl")


def stored(path):
    return cv2.imread(path, cv2.IMREAD_UNCHANGED)


def film(path, levels, size=(48, 64), rotation=0, **options):
    with av.open(path, "w", options=options) as container:
        video = container.add_stream("libx264", 10, {"crf": "0", "bf": "0"})
        video.height, video.width, video.pix_fmt = *size, "yuv444p"
        video.set_display_rotation(rotation)
        for level in levels:
            container.mux(
                video.encode(
                    av.VideoFrame.from_ndarray(np.full((*size, 3), level, np.uint8), "rgb24")
                )
            )
        container.mux(video.encode())


def watch(path):
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode()]


def test_folders_keep_their_shape_and_a_bad_file_stops_nothing(painted, save_red):
    save_red(Path("in/a.png"), 100)
    save_red(Path("in/é [1]/b.v2.PNG"), 50, (30, 20))
    Path("in/0.jpg").write_bytes(save_red(Path("whole.jpg"), 9).read_bytes()[:-200])
    Path("in/._a.png").write_text("stray")
    Path("in/0.mp4").write_text("no video")
    result = dd.predict(painted(), "in", "out")
    assert [Path(source).name for source in result["failed"]] == ["0.jpg", "0.mp4"]
    assert listing("out") == ["a.png", "a_preview.jpg", "é [1]/b.v2.png", "é [1]/b.v2_preview.jpg"]
    assert stored("out/a.png").dtype == np.uint16 and (stored("out/a.png") == 3000).all()
    assert stored("out/é [1]/b.v2.png").tolist() == [[2000] * 20] * 30


def test_globs_and_missing_inputs(painted, save_red):
    for name in "x/a.png", "y/a.png", "y/b.png":
        save_red(Path("in", name), 0)
    dd.predict(painted(), ["in/**/a.*", "in/x/a.png"], "out", format="npy")
    assert listing("out") == ["x/a.npy", "x/a_preview.jpg", "y/a.npy", "y/a_preview.jpg"]
    with pytest.raises(dd.UserError, match=r"in/c\.png"):
        dd.predict(painted(), ["in", "in/c.png"], "never")
    assert not Path("never").exists()


def test_nothing_is_overwritten_even_beside_the_inputs(painted, save_red):
    reds = {"a.bmp": 50, "a.png": 100, "a.tif": 150, "a_bmp_preview.jpg": 0}
    before = {name: save_red(Path("in", name), red).read_bytes() for name, red in reds.items()}
    first = dd.predict(painted(), "in", "in")["files"]
    assert dd.predict(painted(), "in", "in")["files"] == first
    assert len({name.lower() for name in listing("in")}) == 3 * len(reds)
    assert {name: Path("in", name).read_bytes() for name in reds} == before
    for source, (_, depth) in first.items():
        assert stored(depth)[0, 0] == 1000 + 20 * reds[Path(source).name]


def test_other_files_in_the_output_folder_are_kept(painted, save_red):
    own = save_red(Path("out/a.png"), 7).read_bytes()
    for folder, red in ("one", 50), ("two", 100):
        dd.predict(painted(), save_red(Path(folder, "a.bmp"), red), "out")
    assert Path("out/a.png").read_bytes() == own
    assert (stored("out/a_bmp.png")[0, 0], stored("out/a_bmp_2.png")[0, 0]) == (2000, 3000)


@pytest.mark.parametrize(
    ("options", "camera", "focal"),
    [
        ({}, "EXIF", 2.0),
        ({"fov": 90}, "fov", 0.5),
        ({"intrinsics": (60, 60, 30, 20)}, "intrinsics", 1.0),
    ],
)
def test_the_camera_is_applied_and_named(painted, capsys, options, camera, focal):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 72
    Image.new("RGB", (60, 40)).save("a.jpg", exif=exif)
    dd.predict(painted(), "a.jpg", "out", format="npy", **options)
    assert np.load("out/a.npy")[0, 0] == pytest.approx(focal / 0.8)
    assert json.loads(Path("out/predictions.jsonl").read_text())["camera"] == camera
    assert camera in capsys.readouterr().err


def test_a_long_range_gets_a_stated_coarser_step(painted, save_red, capsys):
    dd.predict(painted(per_metre=1), save_red(Path("far.png"), 199), "out")
    assert stored("out/far.png")[0, 0] == 200_000 / 5 and "5 mm" in capsys.readouterr().err
    assert answer(StoredPredictions("out"), "rgb/far")[0, 0] == 200


def test_stored_predictions_never_answer_for_another_frame(painted, save_red):
    for scene, red in ("x", 50), ("y", 100):
        save_red(Path(scene, "rgb/1.png"), red)
    dd.predict(painted(), ["x/rgb", "y/rgb"], "out")
    folder = StoredPredictions("out")
    assert [answer(folder, f"{scene}/rgb/1")[0, 0] for scene in "xy"] == [2, 3]
    for name, cause in ("z/rgb/1", "fits both"), ("rgb/1", "both fit"), ("2", "no prediction"):
        with pytest.raises(dd.UserError, match=cause):
            answer(folder, name)


def test_a_relative_model_is_marked_and_makes_no_cloud(painted, save_red):
    picture = save_red(Path("a.png"), 50)
    with pytest.raises(dd.UserError, match="relative"):
        dd.predict(painted(relative=True), picture, "out", format="ply")
    dd.predict(painted(relative=True), picture, "out")
    assert StoredPredictions("out").card.relative
    assert "--fov" in str(dd.predict(painted(focal=None), picture, "other", format="ply")["failed"])


def test_a_wall_in_a_large_photo_is_flat_and_of_its_width(painted):
    # A wall 3 m wide and 2 m high, 2 m away and before another at 5 m, seen with fx = 3000.
    bgr = np.full((4000, 6000, 3), (0, 0, 200), np.uint8)
    bgr[500:3500, 750:5250] = 0, 255, 50
    cv2.imwrite("wall.bmp", bgr)
    camera = 3000, 3000, 2999.5, 1999.5
    dd.predict(painted(focal=0.5), "wall.bmp", "out", format="ply", intrinsics=camera)
    header, _, body = Path("out/wall.ply").read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    assert f"element vertex {len(points)}\n".encode() in header
    wall = points["xyz"][(points["rgb"] == (50, 255, 0)).all(1)]
    np.testing.assert_allclose(wall.min(0), (-1.5, -1, 2), atol=0.01)
    np.testing.assert_allclose(wall.max(0), (1.5, 1, 2), atol=0.01)
    assert np.ptp(wall[:, 2]) == 0


@pytest.mark.parametrize("width", [160, 640, 2000])
def test_pixels_between_an_object_and_its_background_go(width):
    coarse = np.full((30, 40), 4, np.float32)
    coarse[10:20, 10:25] = 2
    depth = cv2.resize(coarse, (width, width * 3 // 4))
    rgb = np.zeros((*depth.shape, 3), np.uint8)
    z = point_cloud(rgb, depth, Camera(0.8 * width).at(depth.shape))["z"]
    assert ((depth > 2.2) & (depth < 3.8)).mean() > 0.02
    assert not ((z > 2.2) & (z < 3.8)).any() and (z == 2).mean() > 0.08


def test_a_road_at_a_grazing_angle_stays():
    below_horizon = np.arange(20, 240, dtype=np.float32)[:, None].repeat(640, 1)
    assert not flying_pixels(1.65 * 500 / below_horizon, 500).any()


def test_a_video_keeps_its_timing_and_one_colour_scale(painted):
    film("clip.mp4", [0, 100, 250, 100], (121, 161))
    assert dd.predict(painted(), "clip.mp4", "out")["frames"] == 4
    assert listing("out") == ["clip_preview.mp4"]
    times, pictures = zip(*watch("out/clip_preview.mp4"), strict=True)
    assert times == pytest.approx([0, 0.1, 0.2, 0.3])
    near, middle, far, again = (picture[10, 171].astype(int) for picture in pictures)
    assert pictures[2][10, 10, 0] > 230, "the picture is not beside its depth"
    assert (near.argmax(), middle.argmax(), far.argmax()) == (0, 1, 2)
    assert np.abs(middle - again).max() < 8
    assert pictures[0][-20:, 165:250].max(2).std() > 20, "the legend is missing"


def test_a_phone_video_gives_upright_metric_frames_on_request(painted):
    film("clip.mov", [0, 100, 250], rotation=90)
    dd.predict(painted(), "clip.mov", "out", format="npy", max_frames=2)
    assert listing("out") == ["clip/000000.npy", "clip/000001.npy", "clip_preview.mp4"]
    np.testing.assert_allclose(np.load("out/clip/000001.npy"), np.full((64, 48), 3), atol=0.03)


def test_batched_frames_are_those_of_single_pictures(checkpoint):
    film("clip.mp4", range(0, 220, 20))
    model = dd.load(checkpoint)
    assert dd.predict(model, "clip.mp4", "out", format="npy", fov=40)["frames"] == 11
    for number, (_, rgb) in enumerate(watch("clip.mp4")):
        expected = model.predict(rgb, fov=40)
        np.testing.assert_allclose(np.load(f"out/clip/{number:06d}.npy"), expected, rtol=1e-3)


def test_a_cut_video_is_reported_and_its_start_kept(painted):
    film("clip.mp4", range(0, 240, 4), movflags="faststart")
    Path("clip.mp4").write_bytes(Path("clip.mp4").read_bytes()[:-400])
    model = painted()
    model.best_batch = 50
    (message,) = dd.predict(model, "clip.mp4", "out")["failed"].values()
    assert f"after frame {len(watch('out/clip_preview.mp4'))}." in message


def test_ctrl_c_ends_a_camera_with_a_playable_recording(painted, monkeypatch):
    class Webcam:
        def __init__(self, index):
            self.isOpened = lambda: index == 0
            self.get = lambda setting: Fraction(30)
            self.read = lambda: (True, np.zeros((48, 64, 3), np.uint8))
            self.release = lambda: released.append(index)

    released = []
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    model = painted()
    model.stop_at = 5
    assert dd.predict(model, "0", "out")["frames"] == 5 == len(watch("out/camera0_preview.mp4"))
    result = dd.predict(painted(), [0, 1], "out", max_frames=2)
    assert "Cannot open camera 1" in result["failed"]["camera 1"] and released == [0, 0, 1]
    assert listing("out") == ["camera0_2_preview.mp4", "camera0_preview.mp4"]


def test_decoding_stays_only_a_little_ahead():
    produced = []
    frames = prefetched(produced.append(number) or number for number in range(1000))
    assert [next(frames) for _ in range(5)] == [0, 1, 2, 3, 4]
    frames.close()
    assert len(produced) <= 8


def answer(folder, name):
    return next(folder.over([(ReadFrame(name, None), dd.Sample(np.zeros((48, 64, 3))))]))[1][
        "depth"
    ]
