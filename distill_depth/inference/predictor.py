"""The interface that checkpoints, exports, Hugging Face models and stored predictions share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from distill_depth.camera import depth_factor, narrowing, stated_focal
from distill_depth.card import ModelCard
from distill_depth.errors import UserError

if TYPE_CHECKING:
    from distill_depth.data.frames import Sample

MAX_ASPECT = 16
"""A picture's longer side may be this many times its shorter one."""


class Predictor(ABC):
    card: ModelCard
    trained_on: Sequence[str] = ()
    """Names of the training frames, where they are known."""
    best_batch = 1
    """How many pictures `predict_batch` should get at once, for the most pictures a second."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest of the weights, for caches."""

    def cost(self) -> dict[str, int]:
        """`parameters` and `macs` for one picture, if there is a network to count."""
        return {}

    @abstractmethod
    def _infer(self, rgb: np.ndarray, depth: np.ndarray | None) -> np.ndarray:
        """Depth at the picture's size; in and out, it is as the card's camera would see it."""

    def predict(
        self,
        rgb: np.ndarray,
        depth: np.ndarray | None = None,
        *,
        focal: float | None = None,
        fov: float | None = None,
        intrinsics: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Float32 metres (H, W) for a uint8 RGB picture (H, W, 3).

        `depth` is measured metres to complete, of any size, with 0 for holes. The camera is one
        of `focal` (over the picture's width), `fov` (horizontal, in degrees) and `intrinsics`
        (fx, fy, cx, cy in this picture's pixels). A relative model returns inverse depth of
        unknown scale and shift.
        """
        rgb = checked_picture(rgb)
        depth = self._checked_depth(depth)
        focal = stated_focal(rgb.shape[1], focal, fov, intrinsics)
        narrower = narrowing(self.card, rgb.shape, focal)
        factor = self._factor(focal) / narrower
        depth = None if depth is None else depth / factor
        if narrower == 1:
            prediction = self._infer(rgb, depth)
        else:
            prediction = self._infer_narrow(rgb, depth, narrower)
        return prediction if factor == 1 else prediction * factor

    def _infer_narrow(
        self, rgb: np.ndarray, depth: np.ndarray | None, narrower: float
    ) -> np.ndarray:
        """`_infer` for the middle of a view that is `narrower` times as wide as the picture."""

        def widened(pixels: np.ndarray) -> np.ndarray:
            side = round(pixels.shape[1] * (narrower - 1) / 2)
            return np.pad(pixels, [(0, 0), (side, side), (0, 0)][: pixels.ndim], "symmetric")

        prediction = self._infer(widened(rgb), None if depth is None else widened(depth))
        left = (prediction.shape[1] - rgb.shape[1]) // 2
        return np.ascontiguousarray(prediction[:, left : left + rgb.shape[1]])

    def predict_batch(
        self, pictures: Sequence[np.ndarray], focal: float | None = None
    ) -> list[np.ndarray]:
        """`predict` for several pictures from one camera."""
        return [self.predict(rgb, focal=focal) for rgb in pictures]

    def predict_frame(
        self, name: str, sample: Sample, depth: np.ndarray | None = None
    ) -> np.ndarray:
        """The prediction for a data set's frame, with that frame's camera."""
        return self.predict(sample.rgb, depth, focal=sample.focal)

    def _factor(self, focal: float | None) -> float:
        return 1.0 if self.card.relative else float(depth_factor(focal, self.card.focal))

    def _checked_depth(self, depth: np.ndarray | None) -> np.ndarray | None:
        if depth is None:
            if self.card.depth_input == "required":
                raise UserError("This model needs measured depth beside the picture.")
            return None
        if self.card.depth_input == "never":
            raise UserError("This model sees only the picture and takes no depth input.")
        depth = np.asarray(depth)
        if depth.ndim != 2 or depth.dtype.kind != "f" or not depth.size:
            raise UserError(
                f"Depth must be float metres of shape (H, W), not {depth.dtype} {depth.shape}."
            )
        return np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)


def checked_picture(rgb: np.ndarray) -> np.ndarray:
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise UserError(
            f"A picture must be uint8 RGB of shape (H, W, 3), not {rgb.dtype} {rgb.shape}."
        )
    height, width = rgb.shape[:2]
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise UserError(f"A {width}x{height} picture is past the limit of {MAX_ASPECT} to 1.")
    return np.ascontiguousarray(rgb)
