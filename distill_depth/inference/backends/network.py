"""Predictions from a torch network."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from distill_depth.camera import narrowing, network_size, stated_focal
from distill_depth.card import ModelCard
from distill_depth.inference.predictor import Predictor, checked_picture
from distill_depth.models.hardware import keep_freed_memory, pick_device
from distill_depth.models.optimising import (
    evaluating,
    fastest_safe_precision,
    fold_batch_norm,
    network_cost,
)
from distill_depth.models.resampling import enlarge, shrink


class TorchPredictor(Predictor):
    """Runs `network` at its trained width and the picture's aspect.

    With `optimise=False` it runs that very module, in fp32 and on the device where it lies, so
    it follows the weights while they train.
    """

    best_batch = 8

    def __init__(
        self,
        network: nn.Module,
        card: ModelCard,
        device: str | torch.device | None = None,
        optimise: bool = True,
    ) -> None:
        self.network, self.card = network, card
        self.precision = torch.float32
        if optimise:
            keep_freed_memory()
            self.device = pick_device(device)
            example = example_inputs(card, self.device)
            self._runner = fold_batch_norm(network.to(self.device).eval(), example)
            self._runner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.precision = fastest_safe_precision(self._runner, example)
        else:
            self.device = next(network.parameters()).device
            self._runner = network

    @property
    def identity(self) -> str:
        return weights_digest(self.network, self.card)

    def cost(self) -> dict[str, int]:
        return network_cost(self.network, self.card)

    def predict_batch(
        self, pictures: Sequence[np.ndarray], focal: float | None = None
    ) -> list[np.ndarray]:
        shapes = {rgb.shape for rgb in pictures}
        if len(shapes) != 1 or narrowing(self.card, pictures[0].shape, focal) != 1:
            return super().predict_batch(pictures, focal)
        factor = self._factor(stated_focal(1, focal))
        return list(self._run(np.stack([checked_picture(rgb) for rgb in pictures])) * factor)

    def _infer(self, rgb: np.ndarray, depth: np.ndarray | None) -> np.ndarray:
        return self._run(rgb[None].copy(), depth)[0]

    def _infer_narrow(
        self, rgb: np.ndarray, depth: np.ndarray | None, narrower: float
    ) -> np.ndarray:
        return self._run(rgb[None].copy(), depth, narrower)[0]

    @torch.no_grad()
    def _run(
        self, pictures: np.ndarray, depth: np.ndarray | None = None, narrower: float = 1
    ) -> np.ndarray:
        height, width = pictures.shape[1:3]
        image = shrink(
            torch.from_numpy(pictures), network_size(self.card, (height, width), narrower)
        )
        inputs = [image.to(self.device, memory_format=torch.channels_last)]
        if depth is not None:
            inputs.append(torch.from_numpy(depth)[None, None].to(self.device))
        half = self.precision != torch.float32
        with (
            # An optimised copy is always in eval mode, and looking takes a millisecond.
            evaluating(self.network) if self._runner is self.network else nullcontext(),
            torch.autocast(self.device.type, self.precision if half else None, enabled=half),
        ):
            prediction = self._runner(*inputs)
        return enlarge(prediction.float(), height, width).cpu().numpy()


def example_inputs(card: ModelCard, device: torch.device) -> list[Tensor]:
    """A fixed blotchy picture, with depth if the model takes any, to try a network on."""
    blotches = torch.rand(1, 4, 12, 16, generator=torch.Generator().manual_seed(0))
    planes = nn.functional.interpolate(blotches, card.size, mode="bilinear").to(device)
    image, depth = planes[:, :3], 1 + 4 * planes[:, 3:]
    return [image] if card.depth_input == "never" else [image, depth]


def weights_digest(network: nn.Module, card: ModelCard) -> str:
    digest = hashlib.sha256(repr((card.size, card.aspect, card.focal, card.relative)).encode())
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
