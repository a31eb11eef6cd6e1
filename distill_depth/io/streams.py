"""Frames from video files and cameras, and H.264 previews."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from distill_depth.errors import UserError
from distill_depth.io.outputs import MARK, replacing
from distill_depth.io.video import decode_all, open_video

_TICK = Fraction(1, 90_000)


@dataclass
class Stream:
    frames: Iterator[tuple[float, np.ndarray]]
    """Seconds and the upright RGB picture. Raises UserError where the source breaks off."""
    rate: Fraction
    count: int | None = None


@contextmanager
def open_video_file(path: Path) -> Iterator[Stream]:
    with open_video(str(path)) as video:
        rate = video.guessed_rate or Fraction(30)
        yield Stream(
            decode_all(path, video),
            Fraction(rate.numerator, rate.denominator),
            video.frames or None,
        )


@contextmanager
def open_camera(index: int) -> Iterator[Stream]:
    def frames() -> Iterator[tuple[float, np.ndarray]]:
        while (captured := camera.read())[0]:
            yield time.monotonic(), cv2.cvtColor(captured[1], cv2.COLOR_BGR2RGB)
        raise UserError(f"Camera {index} stopped giving pictures.")

    camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise UserError(f"Cannot open camera {index}: it is absent, in use or not permitted.")
        yield Stream(frames(), Fraction(round(max(camera.get(cv2.CAP_PROP_FPS), 0)) or 30))
    finally:
        camera.release()


@contextmanager
def h264_writer(
    path: Path, size: Sequence[int], rate: Fraction
) -> Iterator[Callable[[float, np.ndarray], None]]:
    """The block calls the result with each frame's seconds and RGB picture."""
    # H.264 stores colour at half size, so it needs even sides.
    height, width = (side + side % 2 for side in size[:2])
    last = -1

    def write(seconds: float, rgb: np.ndarray) -> None:
        nonlocal last
        if rgb.shape[:2] != (height, width):
            rgb = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_NEAREST)
        planes = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        last = max(round(seconds / _TICK), last + 1)
        frame.pts, frame.time_base = last, _TICK
        container.mux(video.encode(frame))

    try:
        with replacing(path) as scratch, av.open(str(scratch.resolve()), "w") as container:
            container.metadata["comment"] = MARK.decode()
            video = container.add_stream("libx264", rate, {"preset": "superfast", "crf": "23"})
            codec = video.codec_context
            codec.height, codec.width, codec.pix_fmt, codec.time_base = (
                height,
                width,
                "yuv420p",
                _TICK,
            )
            yield write
            container.mux(video.encode())
    except av.FFmpegError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from error
