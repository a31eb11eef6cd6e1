"""Hints: losses between the student's inner maps and the teacher's."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from distill_depth.errors import unknown_name
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.resampling import regrid
from distill_depth.registry import Registry


class Hint(nn.Module):
    """Built as `Hint(student, teacher_channels, **options)`; its parameters train and are dropped.

    Called with the student's `Outputs` and the teacher's map, it returns the loss of each cell,
    (B, 1, h, w) on any grid.
    """

    reads: ClassVar[str] = "embedding"
    """Which map of the teacher it is given: `embedding` or `representation`."""


HINTS: Registry[Callable[..., Hint]] = Registry("hint")


def half_squared(student: Tensor, teacher: Tensor) -> Tensor:
    return 0.5 * (student - teacher).square().mean(1, keepdim=True)


def cosine(student: Tensor, teacher: Tensor) -> Tensor:
    # Sums over the axis that is last in memory take a fifth of the time of `F.cosine_similarity`.
    own, other = (each.movedim(1, 3).contiguous() for each in (student, teacher))
    lengths = ((own * own).sum(3) * (other * other).sum(3)).clamp_min(1e-12)
    return 1 - ((own * other).sum(3) * lengths.rsqrt())[:, None]


DISTANCES: Mapping[str, Callable[[Tensor, Tensor], Tensor]] = {"l2": half_squared, "cosine": cosine}


class AdaptedHint(Hint):
    """Compares the sum of 1×1 projections of some student maps with the teacher's map."""

    def __init__(self, channels: Sequence[int], teacher_channels: int, distance: str) -> None:
        super().__init__()
        if distance not in DISTANCES:
            raise unknown_name("hint distance", distance, DISTANCES)
        self.distance = DISTANCES[distance]
        self.adapters = nn.ModuleList(nn.Conv2d(each, teacher_channels, 1) for each in channels)

    def compare(self, maps: Sequence[Tensor], teacher: Tensor) -> Tensor:
        grid = min(maps[0].shape[-2:], teacher.shape[-2:])
        parts = [regrid(adapt(each), grid) for adapt, each in zip(self.adapters, maps, strict=True)]
        return self.distance(sum(parts[1:], parts[0]).float(), regrid(teacher, grid))


@HINTS.register("embedding")
class EmbeddingHint(AdaptedHint):
    """r1, from the encoder's last `levels` maps to the teacher's bottleneck."""

    def __init__(
        self,
        student: DepthNetwork,
        teacher_channels: int,
        distance: str = "cosine",
        levels: int = 2,
    ) -> None:
        super().__init__(student.channels[-levels:], teacher_channels, distance)

    def forward(self, student: Outputs, teacher: Tensor) -> Tensor:
        return self.compare(student.maps[-len(self.adapters) :], teacher)


@HINTS.register("representation")
class RepresentationHint(AdaptedHint):
    """r2, between the maps that the two heads read."""

    reads = "representation"

    def __init__(
        self, student: DepthNetwork, teacher_channels: int, distance: str = "cosine"
    ) -> None:
        super().__init__([student.decoder.out_channels], teacher_channels, distance)

    def forward(self, student: Outputs, teacher: Tensor) -> Tensor:
        return self.compare([student.representation], teacher)


def reads(hint: str) -> str:
    """Which of the teacher's maps a hint is given."""
    return getattr(HINTS[hint], "reads", Hint.reads)


def principal_axes(cells: Tensor, count: int, whiten: float) -> tuple[Tensor, Tensor]:
    """The mean of (N, C) cells, and a (C, count) projection after which their mean square is 1."""
    mean = cells.mean(0)
    centred = cells - mean
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(cells))
    variances, axes = variances.flip(0)[:count].clamp_min(0), axes.flip(1)[:, :count]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # unique up to this
    # The floor keeps dead channels from being blown up into noise.
    gains = (variances + 1e-4 * variances[0] + 1e-12) ** (-whiten / 2)
    gains /= (variances * gains**2).mean().sqrt().clamp_min(1e-6)
    return mean, (axes * gains).float().contiguous()
