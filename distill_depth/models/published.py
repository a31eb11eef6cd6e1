"""Published depth models, as transformers holds them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.errors import UserError
from distill_depth.models.resampling import regrid
from distill_depth.progress import hushing

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
# Each family's processor, for a folder that has no preprocessor_config.json.
_FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "depth_anything": (
        "DPTImageProcessor",
        {"size": 518, "keep_aspect_ratio": True, "ensure_multiple_of": 14, **_IMAGENET},
    ),
    "depth_pro": ("DepthProImageProcessor", {}),
    "dpt": ("DPTImageProcessor", {}),
    "zoedepth": ("ZoeDepthImageProcessor", {}),
}
_KINDS = ("metric", "relative")
# For a processor that would take a photo at its own size, since attention is quadratic.
_MOST_PIXELS = 1 << 20
_RIM = 3
# The biases grow with the square of this; at 16:9, ZoeDepth's take 0.8 GB in bf16.
_REMEMBERED_TOKENS = 1100


class PublishedOutputs(NamedTuple):
    depth: Tensor
    """(B, 1, h, w) fp32 metres, or relative inverse depth."""
    embedding: Tensor
    """The encoder's last map."""
    representation: Tensor
    """The last fused map, on twice that grid."""


class PublishedModel(nn.Module):
    """A model with its own processor, which alone decides the size that it runs at."""

    def __init__(self, body: Any, processor: Any, relative: bool) -> None:
        super().__init__()
        self.body, self.processor, self.relative = body, processor, relative
        self.family = body.config.model_type
        config = body.config
        backbone = getattr(config, "backbone_config", None)
        self.patch: int = getattr(backbone, "patch_size", None) or config.patch_size
        for layer in body.modules():
            if type(layer).__name__ == "BeitRelativePositionBias":
                _remember_last(layer)

    def pixels(self, pictures: Tensor) -> Tensor:
        """The network's input for uint8 pictures (B, 3, H, W)."""
        zoom = math.sqrt(_MOST_PIXELS / math.prod(pictures.shape[2:]))
        if not self.processor.do_resize and zoom < 1:
            pictures = F.interpolate(pictures, scale_factor=zoom, mode="bilinear", antialias=True)
        return self.processor(images=list(pictures), return_tensors="pt")["pixel_values"]

    def forward(self, pixels: Tensor, focal: float | None = None) -> PublishedOutputs:
        """Only Depth Pro can use `focal`; without it, it estimates the camera."""
        fed: list[tuple[Sequence[Tensor], Tensor]] = []
        neck = self.body.fusion_stage if self.family == "depth_pro" else self.body.neck
        # ZoeDepth picks its indoor or outdoor head once for a whole batch.
        alone = len(getattr(self.body.config, "bin_configurations", ())) > 1

        def note(_: object, inputs: Any, fused: Any) -> None:
            fed.append((inputs[0], (fused[0] if self.family == "zoedepth" else fused)[-1]))

        with neck.register_forward_hook(note):
            results = [self.body(part) for part in pixels.split(1 if alone else len(pixels))]
        depth = torch.cat([result.predicted_depth for result in results])[:, None].float()
        embedding = torch.cat([maps[0 if self.family == "depth_pro" else -1] for maps, _ in fed])
        if self.family == "depth_pro":
            fov = results[0].field_of_view
            guess = 1 if fov is None else 0.5 / (fov.float().deg2rad() / 2).tan().view(-1, 1, 1, 1)
            depth = 1 / (depth / (focal or guess)).clamp(1e-4, 1e4)
        if self.family == "zoedepth":  # without that padding, its outermost pixels are a false edge
            depth = F.pad(depth[..., _RIM:-_RIM, _RIM:-_RIM], [_RIM] * 4, "replicate")
        if embedding.ndim == 3:  # tokens, the class token first
            grid = [side // self.patch for side in pixels.shape[2:]]
            embedding = embedding[:, -math.prod(grid) :].transpose(1, 2).unflatten(2, grid)
        doubled = [2 * side for side in embedding.shape[2:]]
        return PublishedOutputs(depth, embedding, torch.cat([regrid(f, doubled) for _, f in fed]))


def load_published(name: str) -> PublishedModel:
    """A hub name or a folder, perhaps ending in `:metric` or `:relative`.

    The network is used only for what is not on this machine.
    """
    import transformers

    place, _, kind = name.rpartition(":")
    name, kind = (place, kind) if kind in _KINDS else (name, "")
    folder = Path(name).expanduser()
    if not folder.is_dir() and (folder.is_absolute() or name.startswith(".")):
        raise UserError(f"There is no folder {name} for hf:{name}.")
    for local in (True,) if folder.is_dir() else (True, False):
        options: dict[str, Any] = {"local_files_only": local, "trust_remote_code": False}
        try:
            source = _source(name, folder, local)
            config = transformers.AutoConfig.from_pretrained(source, **options)
            if config.model_type not in _FAMILIES:
                raise UserError(
                    f"hf:{name} is a {config.model_type}, and none of {', '.join(_FAMILIES)}."
                )
            with torch.random.fork_rng(devices=[]), hushing("transformers"):
                body, report = transformers.AutoModelForDepthEstimation.from_pretrained(
                    source, config=config, dtype=torch.float32, output_loading_info=True, **options
                )
            break
        except UserError:
            raise
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).splitlines()[0]
    else:
        raise UserError(f"Cannot load hf:{name}: {cause}")
    if any(key.split(".")[0].endswith("head") for key in report["missing_keys"]):
        raise UserError(f"hf:{name} has no weights for a depth head.")
    usual, settings = _FAMILIES[config.model_type]
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
    except OSError:
        processor = getattr(transformers, usual)(**settings)
    if config.model_type == "zoedepth":
        processor.do_pad = False  # it alone moves the depth by 14%, and costs time
    relative = (kind or _kind_of(config)) == "relative"
    return PublishedModel(body, processor, relative).eval().requires_grad_(False)


def rebuild_published(settings: dict[str, Any], relative: bool) -> PublishedModel:
    """A model of stored settings, with no processor and random weights. Nothing is fetched."""
    import transformers
    from transformers.initialization import no_init_weights

    family, backbone = settings.get("model_type"), settings.get("backbone_config") or {}
    parts = [backbone, *(v or {} for k, v in settings.items() if k.endswith("_model_config"))]
    foreign = {part.get("model_type") for part in parts} - {None, "beit", "bit", "dinov2", "swinv2"}
    if family not in _FAMILIES or foreign or settings.get("backbone"):
        raise UserError(f"A base holds its own backbone, and is one of {', '.join(_FAMILIES)}.")
    with hushing("transformers"):
        config = transformers.CONFIG_MAPPING[family].from_dict(
            {key: value for key, value in settings.items() if not key.startswith("_")}
        )
        with no_init_weights():
            body = transformers.AutoModelForDepthEstimation.from_config(config, dtype=torch.float32)
    return PublishedModel(body, None, relative).eval()


def _kind_of(config: Any) -> str:
    """DPT's settings do not say. Of its published models, those on DINOv2 give metres."""
    if config.model_type == "dpt":
        on_dinov2 = getattr(config.backbone_config, "model_type", None) == "dinov2"
        return "metric" if on_dinov2 else "relative"
    return getattr(config, "depth_estimation_type", "metric")


def _source(name: str, folder: Path, local: bool) -> str:
    """A folder where there is one: beside peft, a name is looked up online even if it is local."""
    if folder.is_dir():
        return str(folder)
    stored = try_to_load_from_cache(name, "config.json") if local else None
    return str(Path(stored).parent) if isinstance(stored, str) else name


def _remember_last(layer: nn.Module) -> None:
    """BEiT gathers each block's biases anew at every pass, though only the size matters."""
    compute = layer.forward
    remembered = lru_cache(1)(lambda kind, *size, **more: compute(*size, **more).to(*kind))

    def forward(grid: Sequence[int], *rest: Any, **more: Any) -> Tensor:
        device = next(layer.parameters()).device
        if math.prod(grid) > _REMEMBERED_TOKENS:
            return compute(grid, *rest, **more)
        mixed = torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if mixed else torch.float32
        return remembered((device, dtype), grid, *rest, **more)

    layer.forward = forward
