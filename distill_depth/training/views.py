"""Whole batches as other cameras would see them, with one warp for all geometry."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.camera import depth_factor
from distill_depth.config.schema import AugmentConfig
from distill_depth.models.resampling import shrink_depth
from distill_depth.models.sparse import interpolate_known
from distill_depth.training.batches import IMAGE, Batch, Kind

_USUAL_FOCAL = 0.8
_DOLLY_GRID = (12, 16)
# Variances of blur in square pixels: of a picture that was shrunk by area, as `predict` has it,
# and what bilinear sampling adds to that.
_SHRUNK_BLUR, _SAMPLING_BLUR = 0.15, 1 / 6


def warp(
    batch: Batch,
    size: Sequence[int],
    config: AugmentConfig,
    focal: float | None = None,
    window: Sequence[float] = (1, 1),
) -> Batch:
    """Every map as another camera would see it. All but features come out at `size`.

    `window` is the share of the picture's height and width that `size` shows with no zoom.
    """
    image = batch[IMAGE]
    matrix, zoom = _draw_view(image, config, focal or _USUAL_FOCAL, window)
    step, spreading = _draw_dolly(batch, config.dolly) if config.dolly else (0, None)

    @cache
    def sources(grid: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        places, along = _project(matrix, grid)
        if spreading is not None:
            places = places * _sample(spreading, places).movedim(1, 3)
        return places, along

    warped = {}
    for each, values in batch.items():
        cells = [
            max(round(n * share), 1) for n, share in zip(values.shape[2:], window, strict=True)
        ]
        places, along = sources(tuple(cells if each.kind is Kind.FEATURE else size))
        if each.kind in (Kind.PICTURE, Kind.FEATURE):
            # Streaks at the border would tell the network that the view was changed.
            mirrored = places if config.turn is None else 1 - ((places + 1) % 4 - 2).abs()
            warped[each] = _sample(values, mirrored)
            if each.kind is Kind.PICTURE and config.blur is not None:
                enlarged = zoom * size[1] / (values.shape[3] * window[1])
                warped[each] = _refocus(warped[each], enlarged, config.blur)
            continue
        # Blending depths would invent surfaces across edges and into holes.
        values = F.grid_sample(values, places, "nearest", align_corners=False)
        if each.kind is Kind.DEPTH:
            factor = along * depth_factor(zoom, 1.0) if config.rescale_depth else along
            values = (values + step * values.sign()).clamp_min(0) / factor
        warped[each] = values
    return warped


def _draw_view(
    image: Tensor, config: AugmentConfig, focal: float, window: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """Homographies from new views to the pictures, both running from -1 to 1, and their zooms."""
    count, aspect = len(image), image.shape[3] / image.shape[2]
    draws = torch.rand(5, count, device=image.device)
    zoom = config.draw_zoom(draws[0])
    if config.widen > 1:
        zoom = zoom / config.widen ** torch.rand_like(zoom).square()
    angle = math.radians(config.roll) * (2 * draws[1] - 1)
    flip = torch.where(draws[2] < config.flip, -1.0, 1.0) * window[1]
    cos, sin, zero = angle.cos() / zoom, angle.sin() / zoom, torch.zeros_like(zoom)
    matrix = _matrices(
        [cos * flip, -sin / aspect * window[0], zero],
        [sin * aspect * flip, cos * window[0], zero],
        [zero, zero, zero + 1],
    )
    aims, shown = 2 * draws[3:] - 1, (window[1] / zoom, window[0] / zoom)
    if config.turn is None:
        matrix[:, 0, 2], matrix[:, 1, 2] = (a * (1 - s) for a, s in zip(aims, shown, strict=True))
        return matrix, zoom.view(-1, 1, 1, 1)
    reach = 0.5 / focal, 0.5 / focal / aspect  # tangents of half the field of view
    for axis, (aim, share, tangent) in enumerate(zip(aims, shown, reach, strict=True)):
        spare = (math.atan(tangent) - (tangent * share).atan()).abs()
        turn = aim * (spare + math.radians(config.turn))
        rows = [[zero + (row == column) for column in range(3)] for row in range(3)]
        rows[axis][axis] = rows[2][2] = turn.cos()
        rows[axis][2], rows[2][axis] = turn.sin() / tangent, -turn.sin() * tangent
        matrix = _matrices(*rows) @ matrix
    return matrix, zoom.view(-1, 1, 1, 1)


def _matrices(*rows: Sequence[Tensor]) -> Tensor:
    return torch.stack([entry for row in rows for entry in row], 1).view(-1, 3, 3)


def _project(matrix: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Where each pixel comes from (B, H, W, 2), and its old depth over its new (B, 1, H, W)."""
    y, x = ((torch.arange(n, device=matrix.device) * 2 + 1) / n - 1 for n in size)
    across, down, centre = matrix[..., None, None].unbind(2)
    rays = across * x + (down * y[:, None] + centre)
    return (rays[:, :2] / rays[:, 2:]).movedim(1, 3), rays[:, 2:]


def _sample(values: Tensor, places: Tensor) -> Tensor:
    """Bilinear, with border padding done by hand since MPS lacks it."""
    sides = zip(places.unbind(3), values.shape[:1:-1], strict=True)
    inside = torch.stack([at.clamp(1 / n - 1, 1 - 1 / n) for at, n in sides], 3)
    return F.grid_sample(values, inside, align_corners=False)


def _refocus(image: Tensor, enlarged: Tensor, most: float) -> Tensor:
    """Give each picture a blur that says nothing of its zoom, lest depth be read off it."""
    own = (_SHRUNK_BLUR + _SAMPLING_BLUR) * enlarged.square()
    wanted = _SHRUNK_BLUR + most * (1.5 * torch.rand_like(enlarged) - 0.5)
    side = ((wanted - own) / 2).clamp(-0.4, 0.25)
    for axis in (2, 3):  # the kernel (side, 1 - 2 side, side) adds a variance of 2 side
        steps = image.diff(dim=axis).mul_(side)
        image.narrow(axis, 0, steps.shape[axis]).add_(steps)
        image.narrow(axis, 1, steps.shape[axis]).sub_(steps)
    return image.clamp_(0, 1)


def _draw_dolly(batch: Batch, most: float) -> tuple[Tensor, Tensor]:
    """Metres that each camera steps back, and how much further out each place then was.

    The scene moves as one smooth sheet, which bends at edges where a true one would tear.
    """
    depths = (shrink_depth(v, _DOLLY_GRID) for each, v in batch.items() if each.kind is Kind.DEPTH)
    coarse = torch.stack(list(depths)).amax(0)
    known = coarse.sign()
    smooth = interpolate_known(coarse.clamp_min(1e-6).log(), known, levels=4)
    depth = F.avg_pool2d(smooth, 3, 1, 1, count_include_pad=False).exp()
    chosen, amount = torch.rand(2, len(depth), 1, 1, 1, device=depth.device)
    # Forward less far than back, and never more than a part of the way to the nearest thing.
    step = most * (1.5 * amount - 0.5) * (chosen < 0.5) * depth.mean((2, 3), keepdim=True)
    step = step.maximum(-0.4 * depth.amin((2, 3), keepdim=True))
    places = _project(torch.eye(3, device=depth.device).expand(len(depth), 3, 3), _DOLLY_GRID)[0]
    spreading = 1 + step / depth
    for _ in range(3):
        spreading = (spreading + 1 + step / _sample(depth, places * spreading.movedim(1, 3))) / 2
    return step, spreading
