"""Spreading sparse measurements over a picture."""

import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.models.resampling import resize, shrink_depth

# How much a coarser estimate counts against the measurements nearby, in measured cells.
_COARSER_WEIGHT = 0.03


def interpolate_known(values: Tensor, known: Tensor, levels: int = 7) -> Tensor:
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
    """Correct a prediction by its own error at the measured pixels, spread over the rest.

    It is the quick, differentiable stand-in for `inference.anchoring` that training uses.
    """
    measured = shrink_depth(measured, log_depth.shape[-2:])
    known, target = measured.sign(), measured.clamp_min(1e-6).log()
    return log_depth + interpolate_known(target - log_depth, known)
