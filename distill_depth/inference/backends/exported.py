"""Predictions from an exported file, without torch."""

import base64
import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from distill_depth.camera import elongation
from distill_depth.card import ModelCard
from distill_depth.errors import UserError
from distill_depth.inference.backends.runtimes import open_session
from distill_depth.inference.predictor import Named, Predictor

METADATA_KEY, MEMORY_KEY = "distill_depth", "distill_depth_memory"


class ExportNotes(BaseModel):
    """What an exported file says about itself, as JSON under METADATA_KEY."""

    format: Literal[1] = 1
    card: ModelCard
    """Its size, aspect and focal are those of the camera that the file is made for."""
    picture_size: tuple[int, int] | None = None
    """The only size that the file takes, if its shapes are static."""
    precision: Literal["fp32", "int8"] = "fp32"
    parameters: int
    macs: int


class ExportedPredictor(Predictor):
    """The file serves one aspect, so other pictures are padded or covered by several windows."""

    def __init__(self, path: Path, runtime: str | None = None, device: str | None = None) -> None:
        self.name, self.path, self.runtime = str(path), path, runtime or "onnxruntime"
        self._session = open_session(path, self.runtime, device)
        try:
            self.notes = ExportNotes.model_validate_json(self._session.metadata[METADATA_KEY])
        except (KeyError, ValidationError) as error:
            raise UserError(
                f"{path} was not written by `distill-depth export`, or by a newer version of it."
            ) from error
        memory = base64.b64decode(self._session.metadata.get(MEMORY_KEY, ""))
        self.card = self.notes.card.model_copy(update={"memory": memory})

    @cached_property
    def identity(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def cost(self) -> dict[str, int]:
        return {"parameters": self.notes.parameters, "macs": self.notes.macs}

    def _infer(
        self, pictures: np.ndarray, depth: np.ndarray | None, narrower: float, names: Sequence[str]
    ) -> Named:
        (rgb,) = pictures
        height, width = rgb.shape[:2]
        side = round(width * (narrower - 1) / 2)
        window = max(round(height / elongation(self.card, (height, width + 2 * side))), 1)
        top, spare = max(window - height, 0) // 2, max(window - height, 0)
        if side or spare:
            # On NYU a mirrored border scores well above a repeated row or plain grey.
            rgb = cv2.copyMakeBorder(rgb, top, spare - top, side, side, cv2.BORDER_REFLECT)
        whole = self._run_in_windows(rgb, window) if window < height else self._run(rgb)
        return {"depth": np.ascontiguousarray(whole[None, top : top + height, side : side + width])}

    def _run_in_windows(self, rgb: np.ndarray, window: int) -> np.ndarray:
        """Full-width windows that overlap by half or more, each fading towards its ends."""
        spare = len(rgb) - window
        fade = np.bartlett(window + 2)[1:-1, None].astype(np.float32)
        total = np.zeros(rgb.shape[:2], np.float32)
        weight = np.zeros((len(rgb), 1), np.float32)
        for top in np.linspace(0, spare, math.ceil(2 * spare / window) + 1).round().astype(int):
            total[top : top + window] += fade * self._run(rgb[top : top + window])
            weight[top : top + window] += fade
        return total / weight

    def _run(self, rgb: np.ndarray) -> np.ndarray:
        size = self.notes.picture_size
        if size is None or size == rgb.shape[:2]:
            return self._session.run(rgb[None])[0]
        fitted = cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA)
        return cv2.resize(self._session.run(fitted[None])[0], rgb.shape[1::-1])
