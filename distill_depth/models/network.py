"""The one family of networks behind teachers, students and adapted models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from distill_depth.config.schema import ModelConfig
from distill_depth.errors import UserError
from distill_depth.models.base import BaseEncoder, BaseMetres
from distill_depth.models.edges import PictureSkips, Sharpener
from distill_depth.models.encoders.pretrained import build_encoder
from distill_depth.models.error_model import ErrorModel
from distill_depth.models.hardware import mixed_precision
from distill_depth.models.parts import DECODERS, join
from distill_depth.models.resampling import regrid, resize, shrink_depth
from distill_depth.models.sparse import anchor
from distill_depth.registry import typed_options

# Keeps the exponential finite; no camera measures beyond 0.1 mm to 22 km.
_LOG_DEPTH_LIMIT = 10.0


class Outputs(NamedTuple):
    depth: Tensor
    """(B, 1, h, w) fp32 metres, or relative inverse depth."""
    maps: list[Tensor]
    """What the decoder was given: skips, finest first, then the embedding."""
    representation: Tensor
    """The decoder's last map, which the head reads."""

    @property
    def embedding(self) -> Tensor:
        return self.maps[-1]

    @property
    def middle(self) -> Tensor:
        """The last skip, if any. It tells kinds of scene apart better than the embedding does."""
        return self.maps[-2:][0]


class DepthNetwork(nn.Module):
    """Colour (B, 3, H, W) from 0 to 1, and perhaps depth in metres with 0 for holes, to depth.

    The output has a grid of its own. Weights are random unless `load_pretrained` is set.
    """

    mean: Tensor
    std: Tensor
    typical_log_depth: Tensor

    def __init__(self, config: ModelConfig, load_pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        pretrained = load_pretrained and config.pretrained
        with _naming_options("model.encoder_options"):
            self.encoder = build_encoder(
                config.encoder, pretrained=pretrained, **config.encoder_options
            )
        self.channels = list(self.encoder.channels)
        self.base = None
        if isinstance(self.encoder, BaseEncoder):
            self.channels = self.channels[-1:]
            self.base = BaseMetres(self.encoder.model.relative, self.channels[0])
        self.picture_skips = None
        if config.picture_skips and len(self.channels) == 1:
            self.picture_skips = PictureSkips(config.picture_skips)
            self.channels[:0] = config.picture_skips
        if config.second_encoder is not None:
            reads_image = config.second_input == "image"
            self.second_encoder = build_encoder(
                config.second_encoder,
                in_channels=3 if reads_image else 2,
                pretrained=pretrained and reads_image,
            )
            self.to_code = nn.Conv2d(self.second_encoder.channels[-1], config.code_channels, 1)
            self.channels[-1] *= config.colour_in_bottleneck
            self.channels[-1] += config.code_channels
        with _naming_options("model.decoder_options"):
            decoder = DECODERS[config.decoder]
            self.decoder = decoder(
                self.channels,
                widths=config.widths,
                dropout=config.dropout,
                **typed_options(decoder, config.decoder_options),
            )
        self.head = nn.Conv2d(self.decoder.out_channels, 1, 3, padding=1)
        self.head.weight.data.mul_(0.1)
        if self.base is not None:  # it starts as the base times one scale
            for weight in self.head.parameters():
                nn.init.zeros_(weight)
        self.sharpener = (
            Sharpener(self.head.in_channels, config.sharpen) if config.sharpen else None
        )
        self.errors = self.new_error_model(config.error_channels) if config.error_channels else None
        self.register_buffer("mean", torch.tensor(self.encoder.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(self.encoder.std).view(1, -1, 1, 1))
        self.register_buffer("typical_log_depth", torch.zeros(()))

    def forward(self, image: Tensor, depth: Tensor | None = None) -> Tensor:
        return self.run(image, depth).depth

    def run(
        self,
        image: Tensor,
        depth: Tensor | None = None,
        colour_maps: list[Tensor] | None = None,
        anchored: bool = True,
        log: bool = False,
    ) -> Outputs:
        """The forward pass with its inner maps. `colour_maps` stands in for `encode(image)`.

        With `log`, it leaves out the exponential, which NPUs lack.
        """
        encoded = maps = self.encode(image) if colour_maps is None else colour_maps
        if self.base is not None:
            maps = maps[-1:]
        if self.picture_skips is not None:
            maps = [*self.picture_skips(self.normalised(image), maps[0].shape[2:]), *maps]
        if self.config.second_encoder is not None:
            code = regrid(self.code(image, depth), maps[-1].shape[-2:])
            if self.config.colour_in_bottleneck:
                code = join([maps[-1], code])
            maps = [*maps[:-1], code]
        representation = self.decoder(maps)
        # 16-bit steps are centimetres wide at room distances.
        with mixed_precision(image.device, None):
            output = self.head(representation.float())
        if self.sharpener is not None:
            output = self.sharpener(output, representation, self.normalised(image))
        if self.config.head == "sigmoid":
            return Outputs(output.sigmoid(), maps, representation)
        with mixed_precision(image.device, None):
            if self.base is not None:
                base, representation, tokens = encoded
                given = 0 if depth is None else depth.amax((1, 2, 3), keepdim=True).sign()
                correction = output * (self.base.trust + given).clamp_max(1)
                output = self.base(base, correction, tokens, image)
            log_depth = output + self.typical_log_depth
            if self.config.anchor and depth is not None and anchored:
                log_depth = anchor(log_depth, depth)
            if log:
                return Outputs(log_depth, maps, representation)
            metres = log_depth.clamp(-_LOG_DEPTH_LIMIT, _LOG_DEPTH_LIMIT).exp()
        return Outputs(metres, maps, representation)

    def named(self, outputs: Outputs, names: Sequence[str]) -> dict[str, Tensor]:
        """Maps (B, C, h, w) of `Outputs`, or of the error model."""
        found = {name: getattr(outputs, name) for name in names if hasattr(outputs, name)}
        if self.errors is not None and len(found) < len(names):
            with mixed_precision(outputs.depth.device, None):
                found["errors"] = self.errors(*self.error_inputs(outputs))
                found["strangeness"] = self.errors.strangeness(outputs.middle.float())
        return {name: found[name] for name in names}

    def error_inputs(self, outputs: Outputs) -> tuple[Tensor, ...]:
        features = outputs.representation.float()
        log_depth = resize(outputs.depth, features.shape[2:]).log() - self.typical_log_depth
        return features, outputs.middle.float(), outputs.embedding.float(), log_depth

    def new_error_model(self, channels: int) -> ErrorModel:
        fused = self.decoder.out_channels if self.base is None else self.encoder.channels[1]
        return ErrorModel(fused, self.channels[-2:][0], self.channels[-1], channels)

    def normalised(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std

    def encode(self, image: Tensor) -> list[Tensor]:
        return list(self.encoder(self.normalised(image)))

    def code(self, image: Tensor, depth: Tensor | None) -> Tensor:
        """The second encoder's contribution to the bottleneck."""
        grid = [-(-side // self.second_encoder.input_stride) for side in image.shape[-2:]]
        if self.config.second_input == "image":
            inputs = self.normalised(image)
        elif depth is not None:
            depth = shrink_depth(depth, grid)
            known = depth.sign()
            centred = depth.clamp_min(1e-6).log() - self.typical_log_depth
            inputs = torch.cat([centred * known, known], 1)
        elif self.config.depth_input == "optional":
            inputs = image.new_zeros(image.shape[0], 2, *grid)
        else:
            raise UserError("This model needs measured depth as an input.")
        return self.to_code(self.second_encoder(inputs)[-1])

    def train(self, mode: bool = True) -> Self:
        """As usual, except that frozen layers keep their statistics and drop nothing."""
        super().train(mode)
        for module in self.modules():
            weights = list(module.parameters())
            if weights and not any(weight.requires_grad for weight in weights):
                nn.Module.train(module, False)
        return self


@contextmanager
def _naming_options(setting: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise UserError(f"{setting} does not fit: {error}") from error
