"""Reading depth that may be dense, sparse or absent."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.models.parts import (
    ENCODERS,
    Encoder,
    conv_block,
    resize,
    shrink_depth,
)

# How much a coarser estimate counts against the measurements nearby, in measured cells.
_COARSER_WEIGHT = 0.03


def spread(values: Tensor, known: Tensor, levels: int = 7) -> Tensor:
    """Interpolate `values` from the cells where `known` is 1, coarse to fine; 0 if none is."""
    pyramid = [torch.cat([values * known, known], 1)]
    for _ in range(levels):
        pyramid.append(4 * F.avg_pool2d(pyramid[-1], 3, 2, 1))
    estimate = torch.zeros_like(pyramid[-1][:, :1])
    for level in reversed(pyramid):
        total, count = level.chunk(2, 1)
        coarser = resize(estimate, level.shape[-2:])
        estimate = (total + _COARSER_WEIGHT * coarser) / (count + _COARSER_WEIGHT)
    return estimate


def anchor(log_depth: Tensor, measured: Tensor) -> Tensor:
    """Correct a prediction by its own error at the measured pixels, spread over the rest."""
    measured = shrink_depth(measured, log_depth.shape[-2:])
    return log_depth + spread(measured.clamp_min(1e-6).log() - log_depth, measured.sign())


@ENCODERS.register("sparse")
class SparseEncoder(Encoder):
    """Encodes a (value, known) pair of channels, first filling the gaps between known cells."""

    input_stride = 4

    def __init__(self, *, in_channels: int, pretrained: bool) -> None:
        super().__init__()
        self.channels = [32]
        self.body = nn.Sequential(
            conv_block(in_channels + 1, 16, stride=2), conv_block(16, 32, stride=2)
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        known = (inputs[:, -1:] > 0).to(inputs.dtype)
        filled = spread(inputs[:, :-1], known)
        any_known = known.amax((2, 3), keepdim=True).expand_as(known)
        return [self.body(torch.cat([filled, known, any_known], 1))]
