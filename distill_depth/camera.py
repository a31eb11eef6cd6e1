"""The one camera rule.

`focal` always means the horizontal focal length divided by the picture's width. A picture with
s times a model's training focal has s times the depth that the network gives.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from distill_depth.card import ModelCard
from distill_depth.errors import UserError

Focal = TypeVar("Focal")


class Intrinsics(NamedTuple):
    """A pinhole camera, in the pixels of one picture."""

    fx: float
    fy: float
    cx: float
    cy: float


def focal_from_fov(degrees: float) -> float:
    """The focal of a camera with this horizontal field of view."""
    if not 1 <= degrees < 180:
        raise UserError(f"The field of view must be from 1 to under 180 degrees, not {degrees}.")
    return 0.5 / math.tan(math.radians(degrees) / 2)


def fov_from_focal(focal: float) -> float:
    return math.degrees(2 * math.atan(0.5 / focal))


def depth_factor(focal: Focal | None, model_focal: float | None) -> Focal | float:
    """True depth over the network's depth, for a number or an array of focals.

    An unknown camera is taken to be the training camera.
    """
    if focal is None or model_focal is None:
        return 1.0
    return focal / model_focal  # type: ignore[operator,no-any-return]


def nearest_wins(
    rows: np.ndarray, columns: np.ndarray, depth: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """A float32 map of `size` with the nearest point of each pixel, and 0 where none falls."""
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    pixels = (rows[inside] * size[1] + columns[inside]).astype(np.intp)
    drawn = np.full(size[0] * size[1], np.inf, np.float32)
    np.minimum.at(drawn, pixels, depth[inside].astype(np.float32))
    drawn[np.isinf(drawn)] = 0
    return drawn.reshape(size)


def stated_focal(
    width: float,
    focal: float | None = None,
    fov: float | None = None,
    intrinsics: Sequence[float] | None = None,
) -> float | None:
    """The focal that one description of a camera gives for a picture this wide."""
    if sum(given is not None for given in (focal, fov, intrinsics)) > 1:
        raise UserError("Describe the camera once: by focal, by fov or by intrinsics.")
    if fov is not None:
        return focal_from_fov(fov)
    if intrinsics is not None:
        return checked_intrinsics(intrinsics).fx / width
    if focal is not None and not 0 < focal < 60:
        raise UserError(f"focal is fx divided by the picture's width, so {focal} cannot be it.")
    return focal


def checked_intrinsics(values: Sequence[float]) -> Intrinsics:
    if len(values) != 4 or not all(map(math.isfinite, values)) or min(values[:2]) < 2:
        raise UserError(f"Intrinsics are FX,FY,CX,CY in pixels, not {tuple(values)}.")
    return Intrinsics(*map(float, values))


def elongation(card: ModelCard, size: Sequence[float]) -> float:
    """How many times taller than a training picture of the same width a picture of `size` is.

    A few percent count as none: stretching that little does less harm than another input size.
    """
    ratio = (card.aspect or card.size[1] / card.size[0]) * size[0] / size[1]
    return 1.0 if abs(math.log(ratio)) < 0.04 else ratio


def narrowing(card: ModelCard, size: Sequence[float], focal: float | None) -> float:
    """How many times narrower than the trained width a tall picture from a longer lens runs.

    At full width its objects would be larger than any in training, which a network makes too
    little of. The camera rule covers what is left of the difference in focal length.
    """
    wanted = min(float(depth_factor(focal, card.focal)), elongation(card, size), card.size[1] / 32)
    return card.size[1] / round(card.size[1] / wanted) if wanted > 1 else 1.0


def network_size(card: ModelCard, size: Sequence[float], narrower: float = 1) -> tuple[int, int]:
    """The size to run at: the trained width, which fixes the camera, and the picture's aspect."""
    height, width = card.size
    rows = round(height * elongation(card, size) / narrower)
    # Encoders halve the picture five times.
    return max(rows, min(32, height)), round(width / narrower)


def size_for_aspect(size: tuple[int, int], aspect: float, multiple: int) -> tuple[int, int]:
    """About the area of `size` at another aspect. A near miss keeps `size`."""
    if abs(math.log(aspect * size[0] / size[1])) < 0.07:
        return size
    step = multiple if multiple > 1 else 8
    height = math.sqrt(size[0] * size[1] / aspect)
    rows, columns = (max(round(side / step), 2) * step for side in (height, height * aspect))
    return rows, columns


def frame_size(width: float, aspect: float) -> tuple[int, int]:
    """The size at which pictures are kept: this width, and the data's own aspect."""
    return max(round(width / aspect), 1), round(width)
