"""Coloured point clouds, in metres, with x right, y down and z along the optical axis."""

import math

import cv2
import numpy as np

from distill_depth.camera import Camera

MAX_POINTS = 1_000_000
"""Larger pictures give every n-th pixel, which is still far finer than any network sees."""

_POSITION, _COLOUR = ("x", "y", "z"), ("red", "green", "blue")
_VERTEX = np.dtype([(axis, "<f4") for axis in _POSITION] + [(part, "u1") for part in _COLOUR])


def point_cloud(rgb: np.ndarray, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """A record array of x, y, z, red, green and blue. `camera` is whole."""
    step = math.ceil(math.sqrt(depth.size / MAX_POINTS))
    first, (x, y) = step // 2, camera.rays(depth.shape)
    rgb, depth = rgb[first::step, first::step], depth[first::step, first::step]
    rows, columns = np.nonzero((depth > 0) & ~flying_pixels(depth, camera.fx / step))
    points = np.empty(len(rows), _VERTEX)
    points["z"] = z = depth[rows, columns]
    points["x"] = x[0, first + step * columns] * z
    points["y"] = y[first + step * rows, 0] * z
    points["red"], points["green"], points["blue"] = rgb[rows, columns].T
    return points


def flying_pixels(depth: np.ndarray, fx: float) -> np.ndarray:
    """Where depth slides between an object and what lies behind it.

    Such a slope is seen at a grazing angle. So is a floor or a road, but on a plane inverse depth
    has one gradient throughout, while at an edge it is much steeper than in its surroundings.
    """
    inverse = 1 / np.maximum(depth, 1e-3)
    slopes = [
        cv2.Sobel(inverse, -1, dx, 1 - dx, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for dx in (0, 1)
    ]
    window = max(round(0.15 * depth.shape[1]), 5)
    local = np.hypot(*slopes)
    surrounding = np.hypot(*(cv2.blur(slope, (window, window)) for slope in slopes))
    return (local * depth * fx > math.tan(math.radians(72))) & (local > 1.5 * surrounding)


def encode_ply(points: np.ndarray) -> bytes:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment metres; x right, y down, z forward",
        f"element vertex {len(points)}",
        *(f"property float {axis}" for axis in _POSITION),
        *(f"property uchar {part}" for part in _COLOUR),
        "end_header\n",
    ]
    return "\n".join(header).encode() + points.tobytes()
