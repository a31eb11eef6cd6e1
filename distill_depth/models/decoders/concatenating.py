"""The theses' U-Net decoders, which upsample, concatenate the skip and convolve."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from distill_depth.errors import UserError
from distill_depth.models.parts import DECODERS, Decoder, ProjectedResidual, conv_block
from distill_depth.models.resampling import resize
from distill_depth.registry import typed_options


@DECODERS.register("concatenating")
class ConcatenatingDecoder(Decoder):
    """Shaffer-Lassen's decoder: bilinear upsampling, then the skip, then 3×3 convolutions.

    There is one stage per width, and a stage with no skip left doubles the resolution. `reduce`
    gives the widths to which 1×1 convolutions first bring the maps, coarsest first; null leaves
    one as it is. `convolutions` is one count, or a count per stage. `leak` is the ReLUs' slope
    below zero.
    """

    transposed = False
    residual = False

    def __init__(
        self,
        channels: Sequence[int],
        *,
        widths: Sequence[int],
        dropout: float,
        skips: bool = True,
        reduce: Sequence[int | None] = (),
        convolutions: int | Sequence[int] = 2,
        leak: float = 0.0,
    ) -> None:
        super().__init__()
        counts = [convolutions] * len(widths) if isinstance(convolutions, int) else convolutions
        if len(counts) != len(widths) or min(counts) < 1:
            raise UserError(
                "model.decoder_options.convolutions must be a positive count, or one for each of "
                f"the {len(widths)} model.widths, not {convolutions}."
            )
        self.out_channels = widths[-1]
        self.dropout = nn.Dropout(dropout)

        given = list(channels[::-1][: 1 + len(widths) if skips else 1])
        self.reductions = nn.ModuleList(nn.Identity() for _ in given)
        for level, reduced in enumerate(reduce[: len(given)]):
            if reduced is not None:
                self.reductions[level] = _convolution(given[level], reduced, 1, leak)
                given[level] = reduced

        self.upsamplers, self.stages = nn.ModuleList(), nn.ModuleList()
        before, *skipped = given + [0] * len(widths)
        for width, count, skip in zip(widths, counts, skipped, strict=False):
            self.upsamplers.append(
                nn.ConvTranspose2d(before, width, 2, stride=2) if self.transposed else nn.Identity()
            )
            joined = (width if self.transposed else before) + skip
            stage = nn.Sequential(
                *(_convolution(width if at else joined, width, 3, leak) for at in range(count))
            )
            self.stages.append(ProjectedResidual(stage, joined, width) if self.residual else stage)
            before = width

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        finer = maps[-2::-1]
        features, *skips = (
            reduce(each) for reduce, each in zip(self.reductions, maps[::-1], strict=False)
        )
        for level, (upsample, stage) in enumerate(zip(self.upsamplers, self.stages, strict=True)):
            doubled = [2 * side for side in features.shape[-2:]]
            size = finer[level].shape[-2:] if level < len(finer) else doubled
            features = resize(upsample(self.dropout(features)), size)
            if level < len(skips):
                features = torch.cat([features, skips[level].to(features.dtype)], 1)
            features = stage(features)
        return features


@DECODERS.register("transposed")
class TransposedDecoder(ConcatenatingDecoder):
    """The concatenating decoder, upsampling by 2×2 transposed convolutions."""

    transposed = True


@DECODERS.register("unet")
class ResidualUNetDecoder(ConcatenatingDecoder):
    """Morera's U-Net: the concatenating decoder with a shortcut around each stage."""

    residual = True


@DECODERS.register("token-pyramid")
class TokenPyramidDecoder(Decoder):
    """Shaffer-Lassen's decoder for DINOv2, whose blocks are resized to strides 4, 8, 16 and 32.

    It splits the last map, which holds `levels` blocks side by side. Resizing here rather than in
    the encoder keeps the cache of a frozen encoder small. The first width is that of a convolution
    on the coarsest level; the other widths and options are the concatenating decoder's.
    """

    def __init__(
        self,
        channels: Sequence[int],
        *,
        widths: Sequence[int],
        dropout: float,
        levels: int = 4,
        patch: int = 14,
        **options: Any,
    ) -> None:
        super().__init__()
        if levels < 1 or channels[-1] % levels or len(widths) < 2:
            raise UserError(
                f"The token pyramid needs at least two model.widths, and a map that holds {levels} "
                "blocks. Match model.decoder_options.levels to model.encoder_options.blocks."
            )
        self.scales = [patch / (4 * 2**level) for level in range(levels)]
        block = channels[-1] // levels
        self.centre = conv_block(block, widths[0])
        self.stages = ConcatenatingDecoder(
            [block] * (levels - 1) + [widths[0]],
            widths=widths[1:],
            dropout=dropout,
            **typed_options(ConcatenatingDecoder, options),
        )
        self.out_channels = widths[-1]

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        *skips, coarsest = (
            resize(tokens, [math.ceil(side * scale) for side in tokens.shape[-2:]])
            for tokens, scale in zip(maps[-1].chunk(len(self.scales), 1), self.scales, strict=True)
        )
        return self.stages([*skips, self.centre(coarsest)])


def _convolution(in_channels: int, out_channels: int, kernel: int, leak: float) -> nn.Module:
    *layers, relu = conv_block(in_channels, out_channels, kernel).children()
    return nn.Sequential(*layers, nn.LeakyReLU(leak, inplace=True) if leak else relu)
