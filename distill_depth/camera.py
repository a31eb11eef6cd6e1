"""The one camera rule.

`focal` always means the horizontal focal length divided by the picture's width. A picture with
s times a model's training focal has s times the depth that the network gives.
"""

import math
from typing import NamedTuple, TypeVar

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
