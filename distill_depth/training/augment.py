"""Augmenting whole batches on their device: one warp for all geometry, then mixing and colour."""

import math
from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.camera import depth_factor
from distill_depth.config.schema import AugmentConfig, ThinningConfig
from distill_depth.models.resampling import resize
from distill_depth.training.batches import IMAGE, Batch, Kind


def warp(batch: Batch, size: tuple[int, int], config: AugmentConfig) -> Batch:
    """A random crop, turn and flip of every map. All but features come out at `size`."""
    image = batch[IMAGE]
    draws = torch.rand(5, len(image), device=image.device)
    zoom = config.draw_zoom(draws[0])
    angle = math.radians(config.roll) * (2 * draws[1] - 1)
    flip = torch.where(draws[2] < config.flip, -1.0, 1.0)
    x, y = (2 * draws[3:] - 1) * (1 - 1 / zoom)
    cos, sin, aspect = angle.cos() / zoom, angle.sin() / zoom, image.shape[3] / image.shape[2]
    matrix = torch.stack([cos * flip, -sin / aspect, x, sin * aspect * flip, cos, y], 1)
    grid = cache(partial(_grid, matrix.view(-1, 2, 3)))

    warped = {}
    for each, values in batch.items():
        places = grid(values.shape[2:] if each.kind is Kind.FEATURE else size)
        # Blending depths would invent surfaces across edges and into holes.
        blends = each.kind in (Kind.PICTURE, Kind.FEATURE)
        if blends:  # what border padding does, which MPS lacks
            sides = zip(places.unbind(3), values.shape[:1:-1], strict=True)
            places = torch.stack([at.clamp(1 / n - 1, 1 - 1 / n) for at, n in sides], 3)
        mode = "bilinear" if blends else "nearest"
        warped[each] = F.grid_sample(values, places, mode, align_corners=False)
        if each.kind is Kind.DEPTH and config.rescale_depth:
            warped[each] /= depth_factor(zoom.view(-1, 1, 1, 1), 1.0)
    return warped


def _grid(matrix: Tensor, size: Sequence[int]) -> Tensor:
    """What `affine_grid` gives, as one broadcast sum, which is quicker than its matrix product."""
    y, x = ((torch.arange(n, device=matrix.device) * 2 + 1) / n - 1 for n in size)
    across = (x[None, :, None] * matrix[:, None, :, 0]).flatten(1)  # (B, W * 2)
    down = y[None, :, None] * matrix[:, None, :, 1] + matrix[:, None, :, 2]  # (B, H, 2)
    return (down.repeat(1, 1, size[1]) + across[:, None]).view(-1, *size, 2)


def mix(batch: Batch, share: float) -> Batch:
    """Give some pictures a vertical strip of their neighbour, in every map alike.

    A strip keeps each pixel's height in the picture, and with it the main cue to its depth.
    """
    if not share:
        return batch
    image = batch[IMAGE]
    chosen, extent, place = torch.rand(3, len(image), 1, 1, 1, device=image.device)
    extent = (0.25 + 0.25 * extent) * (chosen < share)
    left = place * (1 - extent)
    mixed = {}
    for name, values in batch.items():
        columns = (torch.arange(values.shape[3], device=image.device) + 0.5) / values.shape[3]
        inside = (columns > left) & (columns < left + extent)
        mixed[name] = torch.where(inside, values.roll(1, 0), values)
    return mixed


def recolour(image: Tensor, config: AugmentConfig) -> Tensor:
    """Brightness, contrast, saturation and tint, as one linear map of each picture's colours."""
    if not (config.jitter_share and (config.jitter or config.tint)):
        return image
    count, device = len(image), image.device
    chosen = torch.rand(count, 1, 1, device=device) < config.jitter_share
    changes = (2 * torch.rand(count, 6, 1, device=device) - 1) * chosen
    brightness, contrast, saturation = (1 + config.jitter * changes[:, :3]).split(1, 1)
    gain = brightness * (1 + config.tint * changes[:, 3:])
    matrix = gain * contrast * (saturation * torch.eye(3, device=device) + (1 - saturation) / 3)
    pixels = image.flatten(2)
    offset = gain * (1 - contrast) * pixels.mean((1, 2), keepdim=True)
    return torch.baddbmm(offset, matrix, pixels).clamp_(0, 1).view(image.shape)


def thin(depth: Tensor, config: ThinningConfig) -> Tensor:
    """Withhold each picture's depth, keep a few points of it, or cut large holes in it."""
    count, device = len(depth), depth.device
    kind, amount = torch.rand(2, count, 1, 1, 1, device=device)
    points = config.points[0] * (config.points[1] / config.points[0]) ** amount
    measured = depth.sign().sum((1, 2, 3), keepdim=True).clamp_min(1)
    at_points = torch.rand_like(depth) < points / measured
    outside_holes = (
        resize(torch.rand(count, 1, 4, 5, device=device), depth.shape[2:]) > 0.7 * amount
    )
    kept = torch.where(kind < config.withheld + config.sparse, at_points, outside_holes)
    return depth * (kept & (kind >= config.withheld))
