"""Reading video files: upright, and one frame for each second."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from distill_depth.errors import UserError
from distill_depth.io.folders import file_stamp
from distill_depth.io.pictures import check_pixels

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
MAX_HOURS = 100

# Threads ask for neighbouring seconds a little out of order, so that many are remembered.
_NEARBY_SECONDS = 20


def read_second(path: str, second: int) -> np.ndarray:
    with _CURSOR_LOCK:
        return upright_rgb(_cursor(path, file_stamp(path), os.getpid()).at(second))


def upright_rgb(frame: "av.VideoFrame") -> np.ndarray:
    """uint8 RGB, turned as the phone that filmed it was held."""
    turns = round(frame.rotation / 90)
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns))


@contextmanager
def open_video(path: str) -> Iterator["av.VideoStream"]:
    with _naming(path), _open(path) as container:
        yield container.streams.video[0]


def count_seconds(path: str) -> int:
    """How many whole seconds have a frame at or after them. Headers often lack the duration."""
    with _naming(path), _open(path) as container:
        stream = container.streams.video[0]
        stamps = (packet.pts for packet in container.demux(stream) if not packet.is_discard)
        last = max((stamp for stamp in stamps if stamp is not None), default=None)
        if last is None:
            raise UserError(f"The video {path} has no frames with timestamps.")
        seconds = _seconds(stream, last)
    if seconds > MAX_HOURS * 3600:
        raise UserError(f"The video {path} is past the limit of {MAX_HOURS} hours.")
    return int(seconds) + 1


class _Cursor:
    """Decodes forwards where it can, since a seek decodes again from the last key frame."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.recent: dict[int, av.VideoFrame] = {}
        self.coming: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self.reached = -math.inf

    def at(self, second: int) -> "av.VideoFrame":
        if second not in self.recent:
            if not self.reached < second <= self.reached + _NEARBY_SECONDS:
                self.coming = self._decode_from(second)
            self.reached = -math.inf  # stays so if decoding fails
            for passed, frame in self.coming:
                self.recent[passed] = frame
                if len(self.recent) > _NEARBY_SECONDS:
                    del self.recent[next(iter(self.recent))]
                if passed == second:
                    self.reached = second
                    break
            else:
                raise UserError(f"The video {self.path} is truncated or damaged at {second} s.")
        return self.recent[second]

    def _decode_from(self, start: int) -> Iterator[tuple[int, "av.VideoFrame"]]:
        """The first frame at or after each whole second from `start` on."""
        with _naming(self.path), _open(self.path) as container:
            stream = container.streams.video[0]
            # Some containers land past the time that was asked for, so go further back until not.
            for back in (0, 2, 16, start):
                target = max(start - back, 0)
                if start:
                    container.seek(_stamp(stream, target), stream=stream)
                frames = (f for f in container.decode(stream) if f.pts is not None)
                frame = next(frames, None)
                if not target or (frame and _seconds(stream, frame.pts or 0) <= start):
                    break
            second = start
            while frame:
                while _seconds(stream, frame.pts or 0) >= second or not second:
                    yield second, frame
                    second += 1
                frame = next(frames, None)


_CURSOR_LOCK = threading.Lock()


@lru_cache(maxsize=2)
def _cursor(path: str, stamp: object, process: int) -> _Cursor:
    return _Cursor(path)


def _seconds(stream: "av.VideoStream", stamp: int) -> float:
    return float((stamp - (stream.start_time or 0)) * (stream.time_base or 0))


def _stamp(stream: "av.VideoStream", second: int) -> int:
    return int(second / (stream.time_base or 1)) + (stream.start_time or 0)


def _open(path: str) -> "InputContainer":
    import av

    container = av.open(os.path.abspath(path))  # noqa: PTH100 (so that no name reads as a URL)
    if not container.streams.video:
        raise UserError(f"{path} has no video track.")
    stream = container.streams.video[0]
    check_pixels(path, stream.width * stream.height)
    stream.thread_type = "AUTO"
    return container


@contextmanager
def _naming(path: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"Cannot read the video {path}: {error.strerror}.") from error
