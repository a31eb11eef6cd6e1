"""Small encoders with no pretrained weights: for colour, for measured depth, and for nothing."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from distill_depth.models.parts import ENCODERS, Encoder, Residual, conv_block
from distill_depth.models.sparse import interpolate_known


@ENCODERS.register("blank")
class BlankEncoder(Encoder):
    """Ignores the picture, for the depth auto-encoder. Its zeros set the bottleneck's grid."""

    def __init__(self, *, in_channels: int, pretrained: bool, stride: int = 32) -> None:
        super().__init__()
        self.channels = [1]
        self.stride = stride

    def forward(self, image: Tensor) -> list[Tensor]:
        grid = image[:, :1, :: self.stride, :: self.stride]
        return [grid.new_zeros(grid.shape)]


@ENCODERS.register("micro")
class MicroEncoder(Encoder):
    """Four small residual stages with no pretrained weights, for the demo and for tests."""

    def __init__(
        self, *, in_channels: int, pretrained: bool, widths: Sequence[int] = (8, 16, 24, 32)
    ) -> None:
        super().__init__()
        self.channels = list(widths)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(before, after, stride=2), Residual(after))
            for before, after in pairwise([in_channels, *widths])
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


@ENCODERS.register("sparse")
class SparseEncoder(Encoder):
    """Encodes a (value, known) pair of channels, first filling the gaps between known cells."""

    input_stride = 4

    def __init__(self, *, in_channels: int, pretrained: bool) -> None:
        super().__init__()
        self.channels = [32]
        self.body = nn.Sequential(
            conv_block(in_channels + 1, 16, stride=2), conv_block(16, 32, stride=2)
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        known = (inputs[:, -1:] > 0).to(inputs.dtype)
        filled = interpolate_known(inputs[:, :-1], known)
        any_known = known.amax((2, 3), keepdim=True).expand_as(known)
        return [self.body(torch.cat([filled, known, any_known], 1))]
