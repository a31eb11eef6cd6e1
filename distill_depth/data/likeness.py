"""Recognising a picture again after resizing, recompression, mirroring or a change of exposure."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from distill_depth.data.cache.pictures import frame_rows
from distill_depth.data.cache.store import Arrays
from distill_depth.data.frames import Frame
from distill_depth.errors import UserError

SAME_PICTURE = 0.93
"""The likeness from which two pictures count as one."""
SAME_VIEW = 0.85
"""Also a slight crop, or the next moment of a video. Unrelated rooms stay under about 0.55."""

_SIDE = 16
LENGTH = _SIDE * _SIDE
# Coarse light and shade is alike in many rooms, so finer detail is given more weight.
_WEIGHTS = np.hypot(*np.mgrid[:_SIDE, :_SIDE]).astype(np.float32)
_MIRROR = np.tile(np.array([1, -1], np.float32), LENGTH // 2)


def signature(rgb: np.ndarray) -> np.ndarray:
    """A float16 unit vector of low cosine frequencies; all zero for a blank picture."""
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (64, 64), interpolation=cv2.INTER_AREA)
    # The outer rim is left out, because a white or black frame would outweigh the content.
    spectrum = (cv2.dct(grey[4:-4, 4:-4].astype(np.float32))[:_SIDE, :_SIDE] * _WEIGHTS).ravel()
    length = np.linalg.norm(spectrum)
    return (spectrum / length if length > 100 else spectrum * 0).astype(np.float16)


def closest(signatures: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each signature, its greatest likeness (-1 to 1) to one of `among`, and to which."""
    likeness, position = np.zeros(len(signatures), np.float32), np.zeros(len(signatures), int)
    if not len(among):
        return likeness, position
    both_ways = np.concatenate([among, among * _MIRROR], dtype=np.float32).T
    step = max(2**22 // len(among), 1)
    for start in range(0, len(signatures), step):
        table = signatures[start : start + step].astype(np.float32) @ both_ways
        likeness[start : start + step] = table.max(1)
        position[start : start + step] = table.argmax(1) % len(among)
    return likeness, position


class Fingerprints(NamedTuple):
    digests: list[str]
    """Of each frame's pixels, depth and camera, wherever it lies; empty if it cannot be read."""
    signatures: np.ndarray


def fingerprints(frames: Sequence[Frame]) -> Fingerprints:
    def take(frame: Frame) -> Arrays:
        try:
            rgb, depth, focal = frame.read_reduced(128)
        except UserError:
            return {"digest": np.zeros(16, np.uint8), "signature": np.zeros(LENGTH, np.float16)}
        content = rgb.tobytes() + (b"" if depth is None else depth.tobytes()) + repr(focal).encode()
        digest = np.frombuffer(hashlib.sha256(content).digest()[:16], np.uint8)
        return {"digest": digest, "signature": signature(rgb)}

    if not frames:
        return Fingerprints([], np.zeros((0, LENGTH), np.float16))
    rows = frame_rows("fingerprints", {"version": 1}, frames, take).take(np.arange(len(frames)))
    digests = [row.tobytes().hex() if row.any() else "" for row in rows["digest"]]
    return Fingerprints(digests, rows["signature"])
