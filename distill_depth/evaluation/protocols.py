"""Which pixels a published benchmark scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from distill_depth.registry import Registry

Window = tuple[int, int, int, int]
"""Top, bottom, left and right, with the ends excluded."""


@dataclass(frozen=True)
class Protocol:
    summary: str
    window: Callable[[int, int], Window] = lambda height, width: (0, height, 0, width)
    """The scored part of a depth map of this height and width."""
    min_depth: float = 0.001
    max_depth: float = math.inf
    """Truth counts if it lies strictly between the two; predictions are clamped to them."""
    grid: tuple[int, int] | None = None
    """The size at which the window is sampled, if not its own."""

    def crop(self, depth: np.ndarray) -> np.ndarray:
        top, bottom, left, right = self.window(*depth.shape)
        depth = depth[top:bottom, left:right]
        if self.grid is None or not depth.size:
            return depth
        return cv2.resize(depth, self.grid[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def scored(self, truth: np.ndarray) -> np.ndarray:
        """The crop of true depth, with 0 at every pixel that does not count."""
        truth = self.crop(truth)
        return np.where((truth > self.min_depth) & (truth < self.max_depth), truth, 0)


def _scaled(window: Window, size: tuple[int, int]) -> Callable[[int, int], Window]:
    """A window that is stated for one size, for depth maps of any size."""
    top, bottom, left, right = window
    return lambda height, width: (
        top * height // size[0],
        bottom * height // size[0],
        left * width // size[1],
        right * width // size[1],
    )


def _garg_window(height: int, width: int) -> Window:
    return (
        int(0.40810811 * height),
        int(0.99189189 * height),
        int(0.03594771 * width),
        int(0.96405229 * width),
    )


def _centre_square(height: int, width: int) -> Window:
    side = min(height, width) * 224 // 256
    top, left = (height - side) // 2, (width - side) // 2
    return top, top + side, left, left + side


PROTOCOLS: Registry[Protocol] = Registry("protocol")
PROTOCOLS.register("full")(Protocol("every valid pixel"))
PROTOCOLS.register("nyu")(
    Protocol("Eigen crop, up to 10 m", _scaled((45, 471, 41, 601), (480, 640)), max_depth=10)
)
PROTOCOLS.register("kitti")(Protocol("Garg crop, up to 80 m", _garg_window, max_depth=80))
# FastDepth shrinks the frame to 250x333, keeps the central 228x304 and resizes that.
PROTOCOLS.register("fastdepth")(
    Protocol("centre crop at 224x224", _scaled((11, 239, 14, 318), (250, 333)), grid=(224, 224))
)
PROTOCOLS.register("shaffer-lassen")(
    Protocol("centre square at 112x112", _centre_square, grid=(112, 112))
)
