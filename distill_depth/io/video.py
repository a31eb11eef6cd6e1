"""Reading video files, frame after frame or at chosen moments."""

import itertools
import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from distill_depth.errors import UserError
from distill_depth.io.folders import file_stamp
from distill_depth.io.pictures import check_pixels
from distill_depth.io.video_frames import shown_rgb

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".avi",
    ".webm",
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".ts",
    ".3gp",
    ".wmv",
)
MAX_HOURS = 100

# Threads ask for neighbouring moments a little out of order, so that many are remembered.
_REMEMBERED = 20
# A seek decodes again from the last key frame, so up to here it is quicker to go on.
_NEAR_SECONDS = 5


@contextmanager
def open_video(path: str) -> Iterator["av.VideoStream"]:
    import av

    try:
        with av.open(os.path.abspath(path)) as container:  # noqa: PTH100 (no name may read as a URL)
            if not container.streams.video:
                raise UserError(f"{path} has no video track.")
            stream = container.streams.video[0]
            check_pixels(path, stream.codec_context.width * stream.codec_context.height)
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"Cannot read the video {path}: {error.strerror}.") from error


def decode_all(path: object, video: "av.VideoStream") -> Iterator[tuple[float, np.ndarray]]:
    """Seconds and picture of every frame. Raises UserError where the file breaks off."""
    import av

    container: Any = video.container
    count, seconds, rate = 0, 0.0, video.guessed_rate or 30
    try:
        for frame in container.decode(video):
            seconds = float(count / rate) if frame.pts is None else _seconds(video, frame.pts)
            yield seconds, shown_rgb(frame, video.sample_aspect_ratio)
            count += 1
    except av.FFmpegError as error:
        raise UserError(f"{path} is damaged after frame {count}.") from error
    # A trimmed clip also has fewer frames than it states, but it reaches its stated end.
    end = float((video.duration or 0) * (video.time_base or 0)) if count < video.frames else 0
    if stated := re.fullmatch(
        r"(\d+):(\d+):([\d.]+)", video.metadata.get("DURATION", "")
    ):  # Matroska
        end = 3600 * int(stated[1]) + 60 * int(stated[2]) + float(stated[3]) + _seconds(video, 0)
    if not count or seconds + 3 / rate < end:
        raise UserError(f"{path} is cut short after frame {count}.")


def moments(path: str, most: int) -> tuple[int, dict[int, int]]:
    """Up to 10 frames a second, or about `most` in all: that rate, and each slot's time stamp."""
    with open_video(path) as video:
        container: Any = video.container
        packets = (packet for packet in container.demux(video) if not packet.is_discard)
        stamps = sorted(packet.pts for packet in packets if packet.pts is not None)
        if not stamps:
            raise UserError(f"The video {path} has no frames with timestamps.")
        if _seconds(video, stamps[-1]) > MAX_HOURS * 3600:
            raise UserError(f"The video {path} is past the limit of {MAX_HOURS} hours.")
        per_second = int(np.clip(most / (_seconds(video, stamps[-1]) + 1), 1, 10))
        slots = {
            math.floor(_seconds(video, stamp) * per_second + 1e-6): stamp for stamp in stamps[::-1]
        }
    return per_second, dict(sorted(slots.items()))


def read_moment(path: str, stamp: int, per_second: int) -> np.ndarray:
    with _CURSOR_LOCK:
        cursor = _cursor(path, per_second, file_stamp(path), os.getpid())
        return shown_rgb(cursor.at(stamp), cursor.pixel_aspect)


class _Cursor:
    def __init__(self, path: str, per_second: int) -> None:
        self.path, self.per_second = path, per_second
        self.recent: dict[int, av.VideoFrame] = {}
        self.coming: Iterator[av.VideoFrame] = iter(())
        self.reached, self.near = -math.inf, 0.0
        self.pixel_aspect: Any = None

    def at(self, stamp: int) -> "av.VideoFrame":
        if stamp not in self.recent:
            if not self.reached < stamp <= self.reached + self.near:
                self.coming = self._decode_from(stamp)
            self.reached = -math.inf  # stays so if decoding fails
            for frame in self.coming:
                self.recent[min(frame.pts or 0, stamp)] = frame
                if len(self.recent) > _REMEMBERED:
                    del self.recent[next(iter(self.recent))]
                if stamp in self.recent:
                    self.reached = frame.pts or 0
                    break
            else:
                raise UserError(f"The video {self.path} is truncated or damaged.")
        return self.recent[stamp]

    def _decode_from(self, stamp: int) -> Iterator["av.VideoFrame"]:
        """The frames of `moments`, from one at or before this stamp."""
        with open_video(self.path) as video:
            container: Any = video.container
            first, second = video.start_time or 0, 1 / float(video.time_base or 1)
            self.near, self.pixel_aspect = _NEAR_SECONDS * second, video.sample_aspect_ratio
            # Some containers land past the time that was asked for, so go further back until not.
            for target in (stamp, stamp - 2 * second, stamp - 16 * second, first):
                if stamp > first:
                    container.seek(int(max(target, first)), stream=video)
                frames = (frame for frame in container.decode(video) if frame.pts is not None)
                if (start := next(frames, None)) is not None and start.pts <= max(stamp, first):
                    break
            last = None
            for frame in itertools.chain([start] if start else [], frames):
                slot = math.floor(_seconds(video, frame.pts) * self.per_second + 1e-6)
                if slot != last:
                    yield frame
                last = slot


_CURSOR_LOCK = threading.Lock()


@lru_cache(maxsize=2)
def _cursor(path: str, per_second: int, stamp: object, process: int) -> _Cursor:
    return _Cursor(path, per_second)


def _seconds(stream: "av.VideoStream", stamp: int) -> float:
    return float((stamp - (stream.start_time or 0)) * (stream.time_base or 0))
