"""Colour encoders from timm, by name."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from distill_depth.errors import UserError, unknown_name
from distill_depth.models.parts import ENCODERS, Encoder
from distill_depth.models.resampling import resize
from distill_depth.registry import typed_options


def build_encoder(name: str, *, in_channels: int = 3, pretrained: bool, **options: Any) -> Encoder:
    if name in ENCODERS:
        options = typed_options(ENCODERS[name], options)
        return ENCODERS[name](in_channels=in_channels, pretrained=pretrained, **options)
    import timm

    if not timm.is_model(name):
        raise unknown_name("encoder", name, [*ENCODERS.names(), *timm.list_models()])
    is_plain_transformer = timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])
    kind = TransformerEncoder if is_plain_transformer else PyramidEncoder
    return kind(
        name, in_channels=in_channels, pretrained=pretrained, **typed_options(kind, options)
    )


def create_timm_model(name: str, pretrained: bool, **arguments: Any) -> Any:
    import timm
    from huggingface_hub import try_to_load_from_cache

    try:
        source = timm.models.get_pretrained_cfg(name) if pretrained else None
        if source and source.hf_hub_id:
            # Left alone, timm asks the hub for updates even when it has the weights.
            stored = try_to_load_from_cache(source.hf_hub_id, "model.safetensors")
            if isinstance(stored, str):
                arguments["pretrained_cfg_overlay"] = {"file": stored, "custom_load": False}
        # timm warns that a feature extractor leaves the classifier's weights unused.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
        return timm.create_model(name, pretrained=pretrained, **arguments)
    except Exception as error:  # timm and the hub client raise many unrelated types
        advice = " To train it from scratch, set model.pretrained=false." if pretrained else ""
        raise UserError(f"The encoder '{name}' could not be loaded: {error}{advice}") from error


class PyramidEncoder(Encoder):
    """A timm model that gives one map per stride."""

    def __init__(self, name: str, *, in_channels: int, pretrained: bool, **options: Any) -> None:
        super().__init__()
        if name.startswith("swin"):
            options = {"strict_img_size": False, **options}
        self.body = create_timm_model(
            name, pretrained, features_only=True, in_chans=in_channels, **options
        )
        if name.startswith("swin"):
            self.body.patch_embed.dynamic_img_pad = True
        if any(isinstance(layer, nn.LayerNorm) for layer in self.body.modules()):
            self.rate = 0.1
        self.channels = self.body.feature_info.channels()
        self.mean, self.std = self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"]
        self.channels_are_last = getattr(self.body, "output_fmt", None) == "NHWC"

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = self.body(image)
        return [each.permute(0, 3, 1, 2) for each in maps] if self.channels_are_last else maps


class TransformerEncoder(Encoder):
    """A plain vision transformer. Its one map holds the tokens of `blocks`, side by side.

    Blocks count from 1. Those after the last one named are dropped.
    """

    rate = 0.03

    def __init__(
        self,
        name: str,
        *,
        in_channels: int,
        pretrained: bool,
        blocks: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.body = create_timm_model(
            name, pretrained, in_chans=in_channels, num_classes=0, dynamic_img_size=True, **options
        )
        depth = len(self.body.blocks)
        blocks = blocks or [max(depth // 2, 1), max(depth * 3 // 4, 1), depth]
        if not all(1 <= block <= depth for block in blocks):
            raise UserError(f"'{name}' has blocks 1 to {depth}, not {list(blocks)}.")
        self.taps = sorted({block - 1 for block in blocks})
        self.body.blocks = self.body.blocks[: max(blocks)]
        self.channels = [self.body.embed_dim * len(self.taps)]
        self.multiple = self.body.patch_embed.patch_size[0]
        self.mean, self.std = self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"]

    def forward(self, image: Tensor) -> list[Tensor]:
        size = [max(round(side / self.multiple), 1) * self.multiple for side in image.shape[-2:]]
        maps = self.body.forward_intermediates(
            resize(image, size), indices=self.taps, norm=True, intermediates_only=True
        )
        return [torch.cat(maps, 1)]

    def freeze(self, stages: int) -> None:
        self.body.requires_grad_(False)
        self.body.blocks[stages:].requires_grad_(True)
