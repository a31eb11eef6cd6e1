"""Depth for video that does not flicker: each frame is blended with the last, moved by the flow."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from distill_depth.errors import UserError

_WIDTH = 160
_MEMORY = 0.75
"""The last frame's share where the picture is the same."""
_CHANGE = 16
"""Grey levels of difference at which a pixel is probably something else."""
_JUMP = 0.35
"""A change in log depth that is no flicker."""


class Steadier:
    """Call it with each picture and its depth, in order."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames. A cut does this by itself."""
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> np.ndarray:
        size = _WIDTH, int(np.clip(_WIDTH * len(rgb) / rgb.shape[1], 32, 4 * _WIDTH))
        colour, small = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (rgb, depth))
        grey, own = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), np.log(small.clip(1e-6))
        correction = np.zeros_like(own)
        if self._last is not None and self._last[0].shape == grey.shape:
            correction = self._correction(grey, colour, own, *self._last)
        self._last = grey, colour, own + correction
        return depth * cv2.resize(np.exp(correction), depth.shape[::-1])

    def _correction(
        self,
        grey: np.ndarray,
        colour: np.ndarray,
        own: np.ndarray,
        last_grey: np.ndarray,
        last_colour: np.ndarray,
        last_depth: np.ndarray,
    ) -> np.ndarray:
        pixels = np.indices(grey.shape, np.float32)[::-1].transpose(1, 2, 0)
        sources = self._flow.calc(grey, last_grey, None) + pixels  # type: ignore[call-overload]

        def moved(values: np.ndarray) -> np.ndarray:
            return cv2.remap(values, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

        change = cv2.blur(cv2.absdiff(colour, moved(last_colour)).max(2).astype(np.float32), (5, 5))
        same = np.exp(-((change / _CHANGE) ** 4))
        if same.mean() < 0.4:  # a cut
            return np.zeros_like(own)
        # A picture that grows has come nearer. Without this, depth would lag behind the camera.
        stretch = np.diff(sources[4::8, 4::8, 0], axis=1), np.diff(sources[4::8, 4::8, 1], axis=0)
        gap = moved(last_depth) + float(sum(np.median(each) / 8 - 1 for each in stretch)) / 2 - own
        # What has just come into view still shares the whole picture's drift.
        drift = float((gap * same).sum() / same.sum())
        same *= np.exp(-(((gap - drift) / _JUMP) ** 4))
        return _MEMORY * (drift + same * (gap - drift))


class Stream(Steadier):
    """What `Predictor.stream` gives."""

    def __init__(self, predict: Callable[..., np.ndarray]) -> None:
        super().__init__()
        self._predict = predict

    def predict(
        self, rgb: np.ndarray, depth: np.ndarray | None = None, **camera: Any
    ) -> np.ndarray:
        """As the model's own `predict`, for the next frame."""
        if not isinstance(rgb, np.ndarray):
            raise UserError("A stream takes frames as uint8 RGB arrays.")
        return self(rgb, self._predict(rgb, depth, **camera))
