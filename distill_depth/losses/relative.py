"""Losses on relative inverse depth, whose scale and shift mean nothing. 0 is a hole."""

import torch
from torch import Tensor

from distill_depth.losses.depth import depth_loss, masked_mean, picture_means


def standardise(values: Tensor, valid: Tensor) -> Tensor:
    """Each picture less its mean, over its mean absolute deviation."""
    centred = values - picture_means(values, valid).view(-1, 1, 1, 1)
    return centred / (picture_means(centred.abs(), valid).view(-1, 1, 1, 1) + 1e-6)


def affine_error(prediction: Tensor, target: Tensor) -> Tensor:
    valid = target.sign()
    return (standardise(prediction, valid) - standardise(target, valid)).abs()


@depth_loss("affine_invariant")
def affine_invariant(prediction: Tensor, target: Tensor) -> Tensor:
    """L1 between inverse depths, after removing each picture's own scale and shift."""
    # The factor brings it to about the size of the log losses that it trains beside.
    return 0.25 * masked_mean(affine_error(prediction, target), target.sign())


def unit_range(values: Tensor, valid: Tensor) -> Tensor:
    """Each picture scaled so that its valid pixels run from 0 to 1."""
    low = torch.where(valid, values, values.amax()).amin((1, 2, 3), keepdim=True)
    high = torch.where(valid, values, values.amin()).amax((1, 2, 3), keepdim=True)
    return (values - low) / (high - low).clamp_min(1e-6) * valid


@depth_loss("unit_l1")
def unit_l1(prediction: Tensor, target: Tensor) -> Tensor:
    """Plain L1 against the target scaled to 0–1 per picture, for a sigmoid head."""
    return masked_mean((prediction - unit_range(target, target > 0)).abs(), target.sign())
