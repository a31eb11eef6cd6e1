"""A published depth model as a teacher's frozen colour branch, and the metres that it is given."""

import json
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.models.parts import ENCODERS, Encoder
from distill_depth.models.published import PublishedModel, rebuild_published
from distill_depth.models.resampling import regrid, resize
from distill_depth.models.sky import SKY, sky_coloured

BASE = "published"


@ENCODERS.register(BASE)
class BaseEncoder(Encoder):
    """The model that `--base` names. Its maps are its depth, its last fused map and its tokens."""

    # In int8 these models' depth moves by more than 1%.
    bears_int8 = False

    def __init__(
        self,
        *,
        in_channels: int,
        pretrained: bool,
        settings: str,
        relative: bool,
        widths: Sequence[int],
        patch: int,
        only_size: tuple[int, int] | None,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.model = rebuild_published(json.loads(settings), relative)
        self.channels, self.multiple, self.only_size = [1, *widths], patch, only_size
        self.mean, self.std = mean, std

    def forward(self, image: Tensor) -> list[Tensor]:
        rounded = [max(round(side / self.multiple), 1) * self.multiple for side in image.shape[2:]]
        # One focal for every picture: the frames teach the camera, so Depth Pro need not guess it.
        depth, embedding, fused = self.model(resize(image, self.only_size or rounded), 1.0)
        if self.model.relative:
            depth = depth.clamp_min(0) / depth.mean((2, 3), keepdim=True).clamp_min(1e-9)
        else:
            depth = depth.clamp(1e-3, 1e4).log()
        return [resize(depth, image.shape[2:]), fused, embedding]


@torch.no_grad()
def base_options(model: PublishedModel) -> tuple[dict[str, Any], tuple[int, int]]:
    """What rebuilds a model as a `BaseEncoder` with no download, and its size for 4:3 pictures."""
    processor = model.processor
    wide, tall = (
        model.pixels(torch.zeros(1, 3, *size, dtype=torch.uint8)).shape[2:]
        for size in ((480, 640), (640, 480))
    )
    only_size = tuple(wide) if wide == tall else None
    patch = math.gcd(*wide, model.patch * (2 if model.patch == 16 else 1))
    _, embedding, fused = model(
        next(model.parameters()).new_zeros(1, 3, *(only_size or (4 * patch, 4 * patch)))
    )
    options = {
        "settings": json.dumps(_without_places(model.body.config.to_dict())),
        "relative": model.relative,
        "widths": [fused.shape[1], embedding.shape[1]],
        "patch": patch,
        "only_size": only_size,
        "mean": list(processor.image_mean),
        "std": list(processor.image_std),
    }
    height = min(wide[0], 576)
    return options, (height, height * 4 // 3) if only_size else (wide[0], wide[1])


def _without_places(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {k: _without_places(v) for k, v in settings.items() if k != "_name_or_path"}


class BaseMetres(nn.Module):
    """From a base's depth to log depth over the typical one: one scale, and the sky put far."""

    log_scale: Tensor
    shift: Tensor
    """Added to a relative base's inverse depth."""
    trust: Tensor
    """1 if the decoder may correct the base from the picture alone, else 0."""
    sky: Tensor
    """Weights and bias of a linear probe on the tokens, which is positive in the sky."""

    def __init__(self, relative: bool, channels: int) -> None:
        super().__init__()
        self.relative = relative
        for name, value in {"log_scale": 0.0, "shift": 0.3, "trust": 0.0}.items():
            self.register_buffer(name, torch.tensor(value))
        self.register_buffer("sky", F.pad(torch.zeros(channels), (0, 1), value=-1))

    def unscaled(self, base: Tensor) -> Tensor:
        return -(base + self.shift).log() if self.relative else base

    def forward(self, base: Tensor, correction: Tensor, tokens: Tensor, image: Tensor) -> Tensor:
        size = base.shape[2:]
        log_depth = self.unscaled(base.float()) + self.log_scale + resize(correction, size)
        score = F.conv2d(tokens.float(), self.sky[:-1].view(1, -1, 1, 1), self.sky[-1:])
        # Tokens say where the sky is to within a patch, and colours say which pixels.
        sky = (resize(score, size) > 0) & sky_coloured(regrid(image, size))
        return torch.where(sky, log_depth.clamp_min(SKY), log_depth)
