"""Spreading sparse measurements over a picture."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.models.resampling import regrid, resize, shrink_depth

# How much a coarser estimate counts against the measurements nearby, in measured cells.
_COARSER_WEIGHT = 0.03
_REGRESSION_CELLS = 600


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


def anchor(log_depth: Tensor, measured: Tensor, features: Tensor | None = None) -> Tensor:
    """Correct a prediction by its own error at the measured pixels, spread over the rest.

    With `features`, an error first goes to the cells that are like its own, which is slower.
    """
    measured = shrink_depth(measured, log_depth.shape[-2:])
    known, target = measured.sign(), measured.clamp_min(1e-6).log()
    if features is not None:
        log_depth = log_depth + _regress(target - log_depth, known, log_depth, features.float())
    return log_depth + interpolate_known(target - log_depth, known)


def _regress(error: Tensor, known: Tensor, log_depth: Tensor, features: Tensor) -> Tensor:
    """A Gaussian process on a coarse grid, whose cells err alike if they are near and look alike.

    So a misjudged chair does not move the wall behind it. The constants suit NYU's validation set.
    """
    size = error.shape[-2:]
    zoom = min(math.sqrt(_REGRESSION_CELLS / (size[0] * size[1])), 1)
    grid = [max(round(side * zoom), 1) for side in size]
    share = regrid(known, grid).flatten(2).mT
    errors, seen = regrid(error * known, grid).flatten(2).mT / share.clamp_min(1e-6), share.sign()
    places = torch.cartesian_prod(*(torch.arange(side, device=error.device) for side in grid))
    nearness = (torch.cdist(places.float(), places.float()) / -max(grid)).exp()
    depths, looks = (regrid(each, grid).flatten(2) for each in (log_depth, features))
    looks = F.normalize(looks - looks.mean(2, keepdim=True), dim=1)
    likeness = (looks.mT @ looks - 1 - (depths - depths.mT).abs() / 0.7).exp()
    covariance = nearness * (likeness + 0.05) + 3
    noise = 0.03 * torch.eye(len(places), device=error.device)
    weights = torch.linalg.solve_ex(covariance * seen * seen.mT + noise, errors).result
    return resize((covariance @ weights).view(-1, 1, *grid), size)
