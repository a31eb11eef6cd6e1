"""The open sky, which no depth sensor measures."""

import math

from torch import Tensor

OUTDOORS = math.log(6)
"""The median depth, as log metres, beyond which a data set is taken to be from outdoors."""
SKY = math.log(12)
"""How far the sky is put beyond that median: about twice a lidar's reach."""


def sky_coloured(image: Tensor) -> Tensor:
    """(B, 1, H, W) booleans for colours from 0 to 1: bright blue, or nearly white."""
    red, green, blue = image.split(1, 1)
    is_blue = (blue > 0.55) & (blue > 1.1 * red) & (blue > 0.97 * green)
    return is_blue | (image.amin(1, keepdim=True) > 0.8) & (blue > 0.97 * red)


def open_sky(image: Tensor, depth: Tensor) -> Tensor:
    """Sky colours that reach the top of a measured frame, and pass no measurement on the way."""
    blocked = ~sky_coloured(image) | (depth > 0)
    return (blocked.cumsum(2) == 0) & (depth.amax((2, 3), keepdim=True) > 0)
