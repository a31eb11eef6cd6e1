"""What each frame holds, whatever its name and place: an exact digest, and a signature."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distill_depth.data.cache.pictures import frame_rows
from distill_depth.data.cache.store import Arrays
from distill_depth.data.frames import Frame
from distill_depth.data.likeness import LENGTH, by_variety, signature
from distill_depth.errors import UserError


class Fingerprints(NamedTuple):
    digests: list[str]
    """Of each frame's pixels, depth and camera, wherever it lies; empty if it cannot be read."""
    signatures: np.ndarray


def fingerprints(frames: Sequence[Frame]) -> Fingerprints:
    def take(frame: Frame) -> Arrays:
        try:
            rgb, depth, focal = frame.read_reduced(128)
        except UserError:
            return {"digest": np.zeros(16, np.uint8), "signature": np.zeros(LENGTH, np.int8)}
        content = rgb.tobytes() + (b"" if depth is None else depth.tobytes()) + repr(focal).encode()
        digest = np.frombuffer(hashlib.sha256(content).digest()[:16], np.uint8)
        return {"digest": digest, "signature": signature(rgb)}

    if not frames:
        return Fingerprints([], np.zeros((0, LENGTH), np.int8))
    rows = frame_rows("fingerprints", {"version": 2}, frames, take).take(np.arange(len(frames)))
    digests = [row.tobytes().hex() if row.any() else "" for row in rows["digest"]]
    return Fingerprints(digests, rows["signature"])


def in_order_of_variety(frames: Sequence[Frame]) -> list[Frame]:
    """The order in which to cache, so that a cache cut short still shows all the data."""
    if any(frame.live for frame in frames):
        return list(frames)
    return [frames[at] for at in by_variety(fingerprints(frames).signatures)]
