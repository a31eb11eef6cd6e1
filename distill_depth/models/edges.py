"""What lets a network's depth follow the edges of the picture."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.models.hardware import mixed_precision
from distill_depth.models.parts import conv_block
from distill_depth.models.resampling import resize


class Sharpener(nn.Module):
    """Enlarges log depth, and moves each new pixel towards the near or the far side of an edge.

    A pixel moves by no more than the depth varies around it, so a poster on a wall stays flat.
    Convex upsampling has that bound too, but needs nine weights a pixel where this needs one.
    """

    def __init__(self, channels: int, factor: int, width: int = 24) -> None:
        super().__init__()
        self.factor = factor
        self.picture = nn.Conv2d(3, width, factor, factor, bias=False)
        self.features = nn.Conv2d(channels, width, 1, bias=False)
        self.slopes = nn.Conv2d(1, width, 3, padding=1, bias=False)
        self.body = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), conv_block(width, width))
        self.sides = nn.Conv2d(width, factor**2, 1)
        for weight in self.sides.parameters():  # random ones would start as a chequerboard
            nn.init.zeros_(weight)

    def forward(self, log_depth: Tensor, features: Tensor, picture: Tensor) -> Tensor:
        size = [self.factor * side for side in log_depth.shape[2:]]
        highest, lowest = (
            sign * F.max_pool2d(sign * log_depth.detach(), 3, 1, 1) for sign in (1, -1)
        )
        step = highest - lowest
        place = (2 * log_depth.detach() - highest - lowest) / (step + 0.05)
        cues = self.picture(resize(picture, size)) + self.features(features) + self.slopes(place)
        sides = self.sides(self.body(cues))
        with mixed_precision(log_depth.device, None):
            moves = F.pixel_shuffle(sides.float().tanh() * step, self.factor)
            return resize(log_depth, size) + moves


class PictureSkips(nn.Module):
    """Maps at 2, 4, ... times the grid of a transformer's tokens, finest first."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [nn.Sequential(nn.Conv2d(3, widths[0], 4, 4), conv_block(widths[0], widths[0]))]
        )
        self.stages.extend(conv_block(a, b, stride=2) for a, b in pairwise(widths))

    def forward(self, picture: Tensor, grid: Sequence[int]) -> list[Tensor]:
        maps = [resize(picture, [4 * side << len(self.stages) for side in grid])]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
