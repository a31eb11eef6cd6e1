"""Predictions from a published model."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from distill_depth.card import ModelCard
from distill_depth.inference.backends.network import to_named
from distill_depth.inference.predictor import Named, Predictor
from distill_depth.models.checkpoint import weights_digest
from distill_depth.models.hardware import best_batch, pick_device
from distill_depth.models.optimising import network_cost
from distill_depth.models.published import load_published
from distill_depth.models.teaching import TeachingPrecision


class PublishedPredictor(Predictor):
    """Such a model states no camera, so its metres are taken as they come."""

    outputs = ("depth", "embedding", "representation")

    def __init__(self, name: str, device: str | torch.device | None = None) -> None:
        self.name, self.device = f"hf:{name}", pick_device(device)
        self.model = load_published(name).to(self.device)
        self._precision = TeachingPrecision(self.device, int8=False)
        self.best_batch = best_batch(self.device, large=True)
        config = self.model.body.config
        farthest = None if self.model.relative else getattr(config, "max_depth", None)
        *_, height, width = self.model.pixels(torch.zeros(1, 3, 480, 640, dtype=torch.uint8)).shape
        self.card = ModelCard(
            size=(height, width),
            relative=self.model.relative,
            depth_range=farthest and (farthest / 40, farthest),
        )

    @cached_property
    def identity(self) -> str:
        return weights_digest(self.model.body, self.card)

    def cost(self) -> dict[str, int]:
        return network_cost(self.model, self.card)

    @torch.no_grad()
    def _run_alike(
        self,
        pictures: np.ndarray,
        depth: np.ndarray | None,
        focal: float | None,
        names: Sequence[str],
    ) -> Named:
        pixels = self.model.pixels(torch.from_numpy(pictures).movedim(3, 1))
        outputs = self._precision(self.model, pixels.to(self.device), focal)
        return to_named({name: getattr(outputs, name) for name in names}, pictures.shape[1:3])
