"""Losses on metric depth.

Each takes a prediction and a target, both (B, 1, H, W) in metres, where a target of 0 or NaN is a
hole, and returns the mean over the pictures that have any measurement.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from kornia.filters.kernels import get_sobel_kernel2d, normalize_kernel2d
from torch import Tensor
from torch.nn import functional as F

from distill_depth.models.hardware import mixed_precision
from distill_depth.models.resampling import regrid, shrink_depth
from distill_depth.registry import Registry

LOSSES: Registry[Callable[..., Tensor]] = Registry("loss")
Loss = TypeVar("Loss", bound=Callable[..., Tensor])
# The root of a mean square has no finite gradient at zero.
_UNDER_ROOT = 1e-8
# The slope of a step by a factor of 1.3.
_FULL_EDGE = 0.13


def depth_loss(name: str) -> Callable[[Loss], Loss]:
    """Register a loss that then meets every kind of hole as 0."""

    def register(loss: Any) -> Any:
        @functools.wraps(loss)
        def on_holes(prediction: Tensor, target: Tensor, *more: Any, **options: Any) -> Tensor:
            return loss(prediction, target.nan_to_num(0, 0, 0).clamp_min(0), *more, **options)

        return LOSSES.register(name)(on_holes)

    return register


def picture_means(values: Tensor, valid: Tensor) -> Tensor:
    """(B,) means over the valid pixels; 0 for a picture that has none."""
    return (values * valid).sum((1, 2, 3)) / valid.sum((1, 2, 3)).clamp_min(1)


def batch_mean(per_picture: Tensor, valid: Tensor) -> Tensor:
    counted = valid.flatten(1).amax(1)
    return (per_picture * counted).sum() / counted.sum().clamp_min(1)


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    return batch_mean(picture_means(values, valid), valid)


def log_error(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction.clamp_min(1e-6) / target.clamp_min(1e-6)).log()


@depth_loss("silog")
def silog(prediction: Tensor, target: Tensor, invariance: float = 0.85) -> Tensor:
    """√(mean(e²) − invariance · mean(e)²) of the log error e."""
    error, valid = log_error(prediction, target), target.sign()
    square = picture_means(error.square(), valid) - invariance * picture_means(error, valid) ** 2
    return batch_mean((square.clamp_min(0) + _UNDER_ROOT).sqrt(), valid)


@depth_loss("log_rmse")
def log_rmse(prediction: Tensor, target: Tensor) -> Tensor:
    """The root of the mean squared log error."""
    return silog(prediction, target, invariance=0)


@depth_loss("log_l1")
def log_l1(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean absolute log error: equation 3.1 of Morera (2020) as it is printed."""
    return masked_mean(log_error(prediction, target).abs(), target.sign())


@depth_loss("sobel")
def sobel(
    prediction: Tensor,
    target: Tensor,
    linear_range: float | None = None,
    scales: Sequence[int] = (1,),
    emphasis: float = 0.0,
) -> Tensor:
    """L1 between Sobel gradients of log depth, or of depth over `linear_range` metres.

    A unit ramp has gradient 1. Pixels beside a hole or the border do not count. It is the mean
    over grids that are `scales` times coarser. The target's edges count up to `emphasis` times
    more, since they are too few to be worth a sharp guess otherwise.
    """
    losses, size = [], target.shape[2:]
    for scale in sorted(scales):
        grid = [max(side // scale, min(side, 3)) for side in size]
        prediction, target = regrid(prediction, grid), shrink_depth(target, grid)
        if linear_range is None:
            error = log_error(prediction, target)
        else:
            error = (prediction - target) / linear_range
        slopes, valid = _slopes(error), target.sign()
        if emphasis:
            edges = _slopes(target.clamp_min(1e-6).log()).div_(_FULL_EDGE).clamp_max_(1)
            slopes = slopes * edges.mul_(emphasis).add_(1)
        valid = valid[..., :-2] * valid[..., 1:-1] * valid[..., 2:]
        losses.append(
            masked_mean(slopes, valid[..., :-2, :] * valid[..., 1:-1, :] * valid[..., 2:, :])
        )
    return torch.stack(losses).mean()


def _slopes(values: Tensor) -> Tensor:
    # With pictures as channels it is a depthwise convolution, which is ten times as fast.
    planes = values.float().transpose(0, 1).contiguous(memory_format=torch.channels_last)
    with mixed_precision(values.device, None):
        across, down = (
            F.conv2d(planes, kernel.expand(len(values), 1, 3, 3), groups=len(values)).abs()
            for kernel in _sobel_kernels(values.device)
        )
    return (across + down).transpose(0, 1)


@functools.cache
@torch.inference_mode(False)
def _sobel_kernels(device: torch.device) -> Tensor:
    """Made once: kornia's filter uploads them at each call, which no CUDA graph can replay."""
    return normalize_kernel2d(get_sobel_kernel2d(device=device))[:, None]


@depth_loss("l1")
def l1(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean absolute error in metres."""
    return masked_mean((prediction - target).abs(), target.sign())


@depth_loss("l2")
def l2(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean squared error."""
    return masked_mean((prediction - target).square(), target.sign())


@depth_loss("smooth_l1")
def smooth_l1(prediction: Tensor, target: Tensor, beta: float = 1.0) -> Tensor:
    """Quadratic within `beta` metres, and of slope 1 beyond."""
    errors = F.smooth_l1_loss(prediction, target, reduction="none", beta=beta)
    return masked_mean(errors, target.sign())


@depth_loss("huber")
def huber(prediction: Tensor, target: Tensor, delta: float = 1.0) -> Tensor:
    """Quadratic within `delta` metres, and of slope `delta` beyond."""
    return delta * smooth_l1(prediction, target, beta=delta)


@depth_loss("berhu")
def berhu(prediction: Tensor, target: Tensor, share: float = 0.2) -> Tensor:
    """Reverse Huber: L1 up to `share` of the batch's largest error, quadratic beyond."""
    error = (prediction - target).abs() * target.sign()
    knee = (share * error.detach().amax()).clamp_min(1e-6)
    errors = torch.where(error <= knee, error, (error.square() + knee.square()) / (2 * knee))
    return masked_mean(errors, target.sign())


@torch.no_grad()
def trim(target: Tensor, error: Tensor, share: float) -> Tensor:
    """`target`, with holes at the `share` of each picture's valid pixels that err the most."""
    valid = target > 0
    # A ninth of the pixels finds the threshold well enough, for far less sorting.
    sample = torch.where(valid, error, torch.nan)[..., ::3, ::3].flatten(1).sort(1).values
    kept = (sample.isfinite().sum(1, keepdim=True) * (1 - share)).ceil().long()
    threshold = sample.gather(1, (kept - 1).clamp_min(0)).view(-1, 1, 1, 1)
    return target.masked_fill(error > threshold, 0)
