"""Augmenting whole batches on their device: mixing, colour, and thinning the depth input."""

import torch
from torch import Tensor

from distill_depth.config.schema import AugmentConfig, ThinningConfig
from distill_depth.models.resampling import resize
from distill_depth.training.batches import IMAGE, Batch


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
