"""Moving maps between grids, in operators that every device and runtime has."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.models.hardware import mixed_precision

FEWEST_TAPS, MOST_TAPS = 4, 12


def shrink(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Pictures (B, H, W, 3) in 0..255 to float (B, 3, *size) in 0..1, by area.

    A pixel is the mean of an even grid of 4x4 to 12x12 samples of its area. Unlike an
    anti-aliased Resize this needs only operators that every runtime has, and its cost hardly
    grows with the picture. Both passes gather whole rows, which is a plain copy.
    """
    batch, _, width, _ = image.shape
    rows = _average_rows(image.flatten(2), size[0])  # (B, h, W * 3)
    columns = rows.transpose(1, 2).reshape(batch, width, 3 * size[0])  # (B, W, 3 * h)
    small = _average_rows(columns, size[1])  # (B, w, 3 * h)
    return small.transpose(1, 2).reshape(batch, 3, *size) / 255


def _average_rows(lines: Tensor, count: int) -> Tensor:
    batch, length, width = lines.shape
    taps: Any = (length + count - 1) // count  # a tensor or a symbol while exporting
    if isinstance(taps, Tensor):
        taps = taps.clamp(FEWEST_TAPS, MOST_TAPS)
    else:
        taps = torch.sym_min(torch.sym_max(taps, FEWEST_TAPS), MOST_TAPS)
    samples = count * taps
    if not isinstance(length, int) or length != samples:
        # Whole numbers, so that no runtime rounds to another row.
        centres = torch.arange(1, 2 * samples, 2) * length // (2 * samples)
        lines = lines.index_select(1, centres)
    return lines.float().reshape(batch, count, taps, width).mean(2)


def enlarge(depth: Tensor, height: int, width: int) -> Tensor:
    """(B, 1, h, w) to (B, height, width), bilinearly, with corners not aligned.

    Whole rows are blended, since OpenVINO's Resize takes longer over one channel than a small
    network takes in all.
    """
    wide = _blend_rows(depth.flatten(1, 2).transpose(1, 2), width)  # (B, width, h)
    return _blend_rows(wide.transpose(1, 2), height)


def _blend_rows(lines: Tensor, count: int) -> Tensor:
    lines, last = lines.contiguous(), lines.shape[1] - 1
    centres = torch.arange(count, device=lines.device).float() + 0.5
    position = (centres * (last + 1) / count - 0.5).clamp(0, last)
    above = position.long()
    steps = torch.cat([lines[:, 1:], lines[:, -1:]], 1) - lines
    share = (position - above)[:, None]
    return lines.index_select(1, above) + steps.index_select(1, above) * share


def resize(features: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(features.shape[-2:]) == tuple(size):
        return features
    return F.interpolate(features, tuple(size), mode="bilinear", align_corners=False)


def regrid(features: Tensor, size: Sequence[int]) -> Tensor:
    """Like `resize`, but averages when shrinking, so that nothing between samples is lost."""
    if features.shape[-1] <= size[-1]:
        return resize(features, size)
    return area_mean(features, size)


def shrink_depth(depth: Tensor, size: Sequence[int]) -> Tensor:
    """The mean of the measurements in each cell of a new grid; 0 where a cell has none."""
    if tuple(depth.shape[-2:]) == tuple(size):
        return depth
    return area_mean(depth, size) / area_mean(depth.sign(), size).clamp_min(1e-9)


def area_mean(values: Tensor, size: Sequence[int]) -> Tensor:
    """Adaptive average pooling, which MPS has only for sizes that divide."""
    (rows, spare), (columns, left) = map(divmod, values.shape[2:], size)
    if not (spare or left):
        return F.avg_pool2d(values, (rows, columns))
    down, across = (
        _windows(old, new, values) for old, new in zip(values.shape[2:], size, strict=True)
    )
    with mixed_precision(values.device, None):
        return down @ values @ across.T


def _windows(length: int, count: int, like: Tensor) -> Tensor:
    """(count, length): each row averages the cells that one new cell overlaps."""
    old, new = (
        torch.arange(length, device=like.device),
        torch.arange(count, device=like.device)[:, None],
    )
    inside = (old * count < (new + 1) * length) & ((old + 1) * count > new * length)
    return (inside / inside.sum(1, keepdim=True)).to(like.dtype)
