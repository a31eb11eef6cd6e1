"""Reading video files: upright, and about one frame a second."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from distill_depth.data.pictures import check_pixels
from distill_depth.errors import UserError

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")


def upright_rgb(frame: "av.VideoFrame") -> np.ndarray:
    """uint8 RGB, turned as the phone that filmed it was held."""
    return np.ascontiguousarray(
        np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    )


@contextmanager
def open_video(path: str) -> Iterator["av.VideoStream"]:
    import av

    try:
        with av.open(path) as container:
            if not container.streams.video:
                raise UserError(f"{path} has no video track.")
            stream = container.streams.video[0]
            check_pixels(path, stream.width * stream.height)
            stream.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"Cannot read the video {path}: {error.strerror}.") from error
