"""From picture to network and back: the one definition that checkpoints and exports both run."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

FEWEST_TAPS, MOST_TAPS = 4, 12


def shrink(image: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 (B, H, W, 3) to float (B, 3, *size) in 0..1, by area.

    A pixel is the mean of an even grid of 4x4 to 12x12 samples of its area. Unlike an
    anti-aliased Resize this needs only operators that every runtime has, and its cost hardly
    grows with the picture. Both passes gather whole rows, which is a plain copy.
    """
    batch, _, width, _ = image.shape
    rows = _average_rows(image.flatten(2), size[0])  # (B, h, W * 3)
    columns = rows.reshape(batch, size[0], width, 3).permute(0, 2, 3, 1)  # (B, W, 3, h)
    small = _average_rows(columns.flatten(2), size[1])  # (B, w, 3 * h)
    return small.transpose(1, 2).reshape(batch, 3, *size) / 255


def _average_rows(lines: Tensor, count: int) -> Tensor:
    batch, length, width = lines.shape
    taps = torch.sym_min(torch.sym_max((length + count - 1) // count, FEWEST_TAPS), MOST_TAPS)
    samples = count * taps
    # Whole numbers, so that no runtime rounds to another row.
    centres = torch.arange(1, 2 * samples, 2, device=lines.device) * length // (2 * samples)
    return lines.index_select(1, centres).float().reshape(batch, count, taps, width).mean(2)


def enlarge(depth: Tensor, height: int, width: int) -> Tensor:
    """(B, 1, h, w) to (B, height, width), bilinearly."""
    return interpolate(depth, (height, width), mode="bilinear", align_corners=False)[:, 0]
