"""Colour encoders from timm, by name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from distill_depth.errors import UserError, unknown_name
from distill_depth.models.base import BASE
from distill_depth.models.parts import ENCODERS, Encoder
from distill_depth.models.resampling import resize
from distill_depth.progress import hushing
from distill_depth.registry import typed_options

_PLAIN_TRANSFORMERS = ["vision_transformer", "deit", "eva"]


def build_encoder(name: str, *, in_channels: int = 3, pretrained: bool, **options: Any) -> Encoder:
    if name in ENCODERS:
        build = partial(
            ENCODERS[name], in_channels=in_channels, **typed_options(ENCODERS[name], options)
        )
        if not pretrained or name == BASE:  # a base is handed its weights
            return build(pretrained=False)
        # An encoder that has weights to load comes out otherwise than its random twin.
        with torch.random.fork_rng(devices=[]):
            random = build(pretrained=False).state_dict()
        encoder = build(pretrained=True)
        same = (key in random and random[key].equal(v) for key, v in encoder.state_dict().items())
        encoder.has_learnt = not all(same)
        return encoder
    import timm

    if ":" in name or not timm.is_model(name):  # a prefix would name a folder or an address
        raise unknown_name("encoder", name, [*ENCODERS.names(), *timm.list_models()])
    plain = timm.models.is_model_in_modules(name, _PLAIN_TRANSFORMERS)
    kind = TransformerEncoder if plain else PyramidEncoder
    encoder = kind(
        name, in_channels=in_channels, pretrained=pretrained, **typed_options(kind, options)
    )
    encoder.has_learnt = pretrained
    return encoder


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
        with hushing("timm.models._builder"):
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
        published = self.body.pretrained_cfg
        is_fixed = published.get("fixed_input_size") and not name.startswith("swin")
        self.only_size = (
            published["input_size"][1:] if is_fixed and "img_size" not in options else None
        )
        self.channels_are_last = getattr(self.body, "output_fmt", None) == "NHWC"

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = self.body(resize(image, self.only_size or image.shape[2:]))
        maps = [each.permute(0, 3, 1, 2) for each in maps] if self.channels_are_last else maps
        if self.only_size is None:
            return maps
        # Windowed attention takes one size, so the picture is stretched, and the maps back again.
        strides = self.body.feature_info.reduction()
        sizes = [[-(-side // stride) for side in image.shape[2:]] for stride in strides]
        return list(map(resize, maps, sizes))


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
            resize(image, size),
            indices=self.taps,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return [
            torch.cat(maps, 2).unflatten(1, [side // self.multiple for side in size]).movedim(3, 1)
        ]

    def freeze(self, stages: int) -> None:
        self.body.requires_grad_(False)
        self.body.blocks[stages:].requires_grad_(True)
