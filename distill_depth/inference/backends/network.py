"""Predictions from a torch network."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import network_size
from distill_depth.card import ModelCard
from distill_depth.errors import UserError
from distill_depth.inference.predictor import ERROR_OUTPUTS, Named, Predictor
from distill_depth.models.checkpoint import (
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
    weights_digest,
)
from distill_depth.models.hardware import (
    autocast_dtype,
    best_batch,
    mixed_precision,
    pick_device,
)
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import (
    evaluating,
    example_inputs,
    fold_batch_norm,
    network_cost,
    safe_half_precision,
    shallow_copy,
)
from distill_depth.models.resampling import enlarge, shrink
from distill_depth.models.teaching import TeachingPrecision


class NetworkPredictor(Predictor):
    """Runs `network` at its trained width and the picture's aspect.

    With `optimise=False` it runs that very module on the device where it lies, so it follows the
    weights while they train. `teaching` then gives up the last digits for speed.
    """

    def __init__(
        self,
        network: DepthNetwork,
        card: ModelCard,
        device: str | torch.device | None = None,
        optimise: bool = True,
        teaching: bool = False,
    ) -> None:
        self.network = self._runner = network
        if network.base is not None:  # it runs as `hf:` models do, and trial passes would be slow
            network.to(pick_device(device) if optimise else network.mean.device)
            optimise, teaching = False, True
        self.card = card
        self.outputs = (
            "depth",
            "embedding",
            "representation",
            *ERROR_OUTPUTS * (network.errors is not None),
        )
        self.device = pick_device(device) if optimise else network.mean.device
        self.amp = autocast_dtype(self.device) if teaching else None
        if optimise:
            example = example_inputs(card, self.device)
            self._runner = fold_batch_norm(network.to(self.device).eval(), example)
            self._runner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.amp = safe_half_precision(self._runner, example)
        self.best_batch = best_batch(self.device, network.base is not None)
        self.encode: Callable[[Tensor], list[Tensor]] = self._runner.encode
        """Replaced by a `FeatureMemory` where the same pictures come again."""
        if teaching:
            precision = TeachingPrecision(self.device, network.encoder.bears_int8)
            self.encode = partial(precision, network.encode)

    @property
    def identity(self) -> str:
        return weights_digest(self.network, self.card)

    @property
    def anchors(self) -> bool:
        return super().anchors or self.network.config.anchor

    def cost(self) -> dict[str, int]:
        return network_cost(self.network, self.card)

    def save_scaled(self, path: Path, factor: float, card: ModelCard) -> None:
        scaled = shallow_copy(self.network)
        scaled.typical_log_depth += math.log(factor)
        save_checkpoint(path, scaled, card, self.trained_on)

    @torch.no_grad()
    def _infer(
        self, pictures: np.ndarray, depth: np.ndarray | None, narrower: float, names: Sequence[str]
    ) -> Named:
        size = pictures.shape[1:3]
        image = shrink(torch.from_numpy(pictures), network_size(self.card, size, narrower))
        image = image.to(self.device, memory_format=torch.channels_last)
        given = None if depth is None else torch.from_numpy(depth)[:, None].to(self.device)
        with (
            # An optimised copy is always in eval mode, and looking takes a millisecond.
            evaluating(self.network) if self._runner is self.network else nullcontext(),
            mixed_precision(self.device, self.amp),
        ):
            outputs = self._runner.run(image, given, self.encode(image), anchored=False)
            return to_named(self._runner.named(outputs, names), size)


def to_named(maps: Mapping[str, Tensor], size: Sequence[int]) -> Named:
    """A network's (B, C, h, w) maps as stacked outputs for pictures of this size."""
    return {
        name: (enlarge(values.float(), *size) if name == "depth" else values.float().movedim(1, 3))
        .cpu()
        .numpy()
        for name, values in maps.items()
    }


def open_network(model: Any, device: str | None, teaching: bool) -> NetworkPredictor:
    """A network in memory is run as it is, where it lies, and is left as it was."""
    if isinstance(model, DepthNetwork):
        card = ModelCard(size=model.config.size, depth_input=model.config.depth_input)
        model = Checkpoint(model, card, [])
    if isinstance(model, Checkpoint):
        predictor = NetworkPredictor(model.network, model.card, optimise=False, teaching=teaching)
    elif isinstance(model, str | os.PathLike):
        name, model = str(model), load_checkpoint(model)
        network = model.network.to(pick_device(device))
        predictor = NetworkPredictor(network, model.card, device, not teaching, teaching=teaching)
        predictor.name = name
    else:
        raise UserError(
            f"A model is a path, DepthNetwork or Checkpoint, not {type(model).__name__}."
        )
    predictor.trained_on = model.frames
    return predictor
