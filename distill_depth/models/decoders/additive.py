"""The default decoder: a residual U-Net that adds its skips instead of concatenating them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from distill_depth.models.parts import DECODERS, Decoder, Residual
from distill_depth.models.resampling import resize


@DECODERS.register("additive")
class AdditiveDecoder(Decoder):
    """One stage per width. A stage with no skip left doubles the resolution.

    `attention` transformer blocks let the cells of the first stage see each other.
    """

    def __init__(
        self,
        channels: Sequence[int],
        *,
        widths: Sequence[int],
        dropout: float,
        skips: bool = True,
        attention: int = 0,
    ) -> None:
        super().__init__()
        self.out_channels = widths[-1]
        self.project = nn.Conv2d(channels[-1], widths[0], 1)
        self.context = nn.Conv2d(channels[-1], widths[0], 1, bias=False)
        self.position = nn.Conv2d(3, widths[0], 1, bias=False)
        self.dropout = nn.Dropout2d(dropout)
        self.blocks = nn.ModuleList(Residual(width) for width in widths)
        self.narrow = nn.ModuleList(
            nn.Conv2d(before, after, 1, bias=False) for before, after in pairwise(widths)
        )
        self.skips = nn.ModuleList(
            nn.Sequential(nn.Conv2d(given, width, 1, bias=False), nn.BatchNorm2d(width))
            for given, width in zip(channels[-2::-1] if skips else (), widths[1:], strict=False)
        )
        self.attention = nn.Sequential(*(_Attending(widths[0]) for _ in range(attention)))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        bottleneck, finer = self.dropout(maps[-1]), maps[-2::-1]
        # A sum's gradient is a view, where a mean's would fill a map as large as the bottleneck.
        scene = bottleneck.sum((2, 3), keepdim=True) / (bottleneck.shape[2] * bottleneck.shape[3])
        # The whole scene sets the scale, and height in the picture is the strongest single cue.
        features = self.project(bottleneck)
        features = features + self.context(scene).expand_as(features)  # OpenCV cannot broadcast
        features = features + self.position(_coordinates(bottleneck))
        features = self.attention(self.blocks[0](features))
        for stage, narrow in enumerate(self.narrow):
            doubled = [2 * side for side in features.shape[-2:]]
            size = finer[stage].shape[-2:] if stage < len(finer) else doubled
            features = resize(narrow(features), size)
            if stage < len(self.skips):
                features = features + self.skips[stage](finer[stage])
            features = self.blocks[stage + 1](features)
        return features


class _Attending(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        from timm.models.vision_transformer import Block

        heads = width // 32 if width % 32 == 0 else 1
        self.block = Block(width, heads, mlp_ratio=2, init_values=0.1)

    def forward(self, features: Tensor) -> Tensor:
        cells: Tensor = self.block(features.flatten(2).transpose(1, 2))
        return cells.transpose(1, 2).reshape(features.shape)


def _coordinates(like: Tensor) -> Tensor:
    """y, y² and x² from the centre, in half-widths, so that any aspect sees the same angles."""
    height, width = like.shape[-2:]
    y, x = (
        (torch.arange(side, device=like.device) * 2 + 1 - side) / width for side in (height, width)
    )
    y, x = torch.meshgrid(y, x, indexing="ij")
    return torch.stack([y, y * y, x * x])[None].to(like.dtype)
