"""What a model must know about its data before it is built, from a sample of the frames."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import cv2
import numpy as np

from distill_depth.data.frames import Frame, map_frames, spread

SAMPLED_FRAMES = 32
_THUMBNAIL = (80, 60)


class Survey(NamedTuple):
    aspect: float
    """The typical picture's width over its height."""
    focal: float | None
    depths: tuple[float, float, float] | None
    """Nearest, median and farthest depth, outliers aside."""
    mean: np.ndarray
    std: np.ndarray
    """Of each colour channel, from 0 to 1."""


def survey(frames: Sequence[Frame]) -> Survey:
    def glance(frame: Frame) -> tuple[float, float | None, np.ndarray, np.ndarray]:
        rgb, depth, focal = frame.read()
        measured = np.zeros(0) if depth is None else depth[depth > 0]
        small = cv2.resize(rgb, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        return rgb.shape[1] / rgb.shape[0], focal, small, measured[:: len(measured) // 2000 + 1]

    glances = map_frames(glance, spread(frames, SAMPLED_FRAMES))
    aspects, focals, thumbnails, depths = zip(*glances, strict=True)
    known = [focal for focal in focals if focal is not None]
    colours, measured = np.stack(thumbnails).reshape(-1, 3), np.concatenate(depths)
    near, middle, far = np.percentile(measured, [0.5, 50, 99.5]) if measured.size else (0, 0, 0)
    return Survey(
        median_low(aspects),
        median_low(known) if known else None,
        (float(near), float(middle), float(far)) if measured.size else None,
        colours.mean(0) / 255,
        colours.std(0).clip(1) / 255,
    )
