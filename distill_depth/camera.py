"""One camera type, and the one camera rule.

`focal` always means the horizontal focal length divided by the picture's width. A picture with
s times a model's training focal has s times the depth that the network gives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import cv2
import numpy as np

from distill_depth.card import ModelCard
from distill_depth.errors import UserError

Focal = TypeVar("Focal")


WIDEST_FOV = 150
# With no picture size stated, a principal point further from the middle means another size.
_MOST_OFF_CENTRE = 0.17
# Training zooms cover less than this, and a narrower input has less detail.
_LONGER_LENS = 1.1


@dataclass(frozen=True, slots=True)
class Camera:
    """A pinhole camera with OpenCV's lens model. With no `width`, in each picture's own pixels."""

    fx: float
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    width: float | None = None
    height: float | None = None
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    origin: str = field(default="--intrinsics", compare=False, repr=False)

    @classmethod
    def from_matrix(cls, numbers: Any, **more: Any) -> "Camera":
        """From a 3×3, 3×4 or 4×4 matrix. A 3×3 one may be written column by column."""
        flat = np.asarray(numbers, float).ravel()
        if len(flat) not in (9, 12, 16):
            raise ValueError("a camera matrix has 9, 12 or 16 numbers")
        matrix = flat.reshape(4 if len(flat) == 16 else 3, -1)[:3, :3]
        (fx, skew, cx), (zero, fy, cy), last = (matrix.T if matrix[2, 0] else matrix).tolist()
        if zero or abs(skew) > 0.01 * fx or last != [0, 0, 1]:
            raise ValueError("it is no camera matrix")
        return cls(fx, fy, cx, cy, **more)

    def at(self, size: Sequence[int], picture: object = "the picture") -> "Camera":
        """Whole, and in the pixels of a picture of this height and width, if it can be its own."""
        height, width = size[:2]
        zoom = width / (self.width or width)
        cx = (width - 1) / 2 if self.cx is None else self.cx * zoom
        cy = (height - 1) / 2 if self.cy is None else self.cy * zoom
        fx, fy = self.fx * zoom, (self.fy or self.fx) * zoom
        reach, fault = 0.5 if self.width else _MOST_OFF_CENTRE, None
        if not (math.isfinite(fx + fy) and fx > 0 and 0.5 < fy / fx < 2):
            fault = f"fx {self.fx:g} and fy {self.fy:g} are no focal lengths"
        elif not 1 <= (fov := fov_from_focal(fx / width)) <= WIDEST_FOV:
            fault = f"fx {self.fx:g} would make it {fov:.0f} degrees wide. It must be in pixels"
        elif self.height and abs(self.height * zoom / height - 1) > 0.03:
            fault = f"they are for {self.width or width:g}x{self.height:g}"
        elif not max(abs(cx / width - 0.5), abs(cy / height - 0.5)) <= reach:
            fault = (
                f"their centre is at {cx:g}, {cy:g}. If they are for another size or a crop, "
                "state the `width` and `height` that they are for"
            )
        if fault:
            raise UserError(
                f"The intrinsics from {self.origin} cannot be those of {picture}, which is "
                f"{width}x{height}: {fault}."
            )
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, width=width, height=height)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def rays(self, size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """x / z as a row and y / z as a column, for a map of this whole camera's view."""
        assert (
            self.width and self.height and self.fy and self.cx is not None and self.cy is not None
        )
        x = ((np.arange(size[1]) + 0.5) * self.width / size[1] - 0.5 - self.cx) / self.fx
        y = ((np.arange(size[0]) + 0.5) * self.height / size[0] - 0.5 - self.cy) / self.fy
        return x[None].astype(np.float32), y[:, None].astype(np.float32)

    def undistorted(self, pixels: np.ndarray, back: bool = False) -> np.ndarray:
        """A picture or depth map as a pinhole would see it, or the way `back`."""
        if not any(self.distortion):
            return pixels
        measured = pixels.ndim == 2 and not back  # blending would invent surfaces
        method = cv2.INTER_NEAREST if measured else cv2.INTER_LINEAR
        border = cv2.BORDER_CONSTANT if measured else cv2.BORDER_REPLICATE
        return cv2.remap(
            pixels, _lens_map(self, pixels.shape[:2], back), None, method, borderMode=border
        )  # type: ignore[call-overload]


@lru_cache(4)
def _lens_map(camera: Camera, size: tuple[int, int], back: bool) -> np.ndarray:
    assert camera.width and camera.height
    matrix = np.diag([size[1] / camera.width, size[0] / camera.height, 1]) @ camera.matrix
    lens: Any = cv2.fisheye if camera.fisheye else cv2
    coefficients = np.array(camera.distortion[:4] if camera.fisheye else camera.distortion)
    if back:
        pixels = (
            np.mgrid[: size[0], : size[1]][::-1]
            .reshape(2, -1, 1)
            .transpose(1, 2, 0)
            .astype(np.float32)
        )
        return lens.undistortPoints(
            np.ascontiguousarray(pixels), matrix, coefficients, P=matrix
        ).reshape(*size, 2)
    return np.dstack(
        lens.initUndistortRectifyMap(
            matrix, coefficients, np.eye(3), matrix, size[::-1], cv2.CV_32FC1
        )
    )


def focal_from_fov(degrees: float) -> float:
    """The focal of a camera with this horizontal field of view."""
    if not 1 <= degrees <= WIDEST_FOV:
        raise UserError(f"The field of view must be from 1 to {WIDEST_FOV} degrees, not {degrees}.")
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
    size: Sequence[int],
    focal: float | None = None,
    fov: float | None = None,
    camera: Camera | None = None,
) -> float | None:
    """The focal that one description of a camera gives for a picture of this height and width."""
    if sum(given is not None for given in (focal, fov, camera)) > 1:
        raise UserError("Describe the camera once: by focal, by fov or by intrinsics.")
    if fov is not None:
        return focal_from_fov(fov)
    if camera is not None:
        return camera.at(size).fx / size[1]
    if focal is not None and not 0 < focal < 60:
        raise UserError(f"focal is fx divided by the picture's width, so {focal} cannot be it.")
    return focal


def elongation(card: ModelCard, size: Sequence[float]) -> float:
    """How many times taller than a training picture of the same width a picture of `size` is.

    A few percent count as none: stretching that little does less harm than another input size.
    """
    ratio = card.picture_aspect * size[0] / size[1]
    return 1.0 if abs(math.log(ratio)) < 0.04 else ratio


def narrowing(card: ModelCard, size: Sequence[float], focal: float | None) -> float:
    """How many times narrower than the trained width a picture from a longer lens runs.

    At full width its objects would be larger than any in training, which a network makes too
    little of. The camera rule covers what is left of the difference in focal length.
    """
    bearable = max(elongation(card, size), card.narrowest)
    wanted = min(float(depth_factor(focal, card.focal)), bearable, card.size[1] / 32)
    if elongation(card, size) <= 1 and wanted < _LONGER_LENS:
        return 1.0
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
