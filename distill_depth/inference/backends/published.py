"""Depth Anything, DPT and ZoeDepth models from the Hugging Face Hub or a folder."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import interpolate

from distill_depth.card import ModelCard
from distill_depth.errors import UserError, import_extra
from distill_depth.inference.backends.network import weights_digest
from distill_depth.inference.predictor import Predictor
from distill_depth.models.hardware import pick_device
from distill_depth.models.optimising import network_cost
from distill_depth.models.resampling import enlarge

# For a folder without a preprocessor_config.json: mean, deviation and the short side.
_FAMILIES = {
    "depth_anything": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 518),
    "dpt": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5), 384),
    "zoedepth": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5), 384),
}


class HuggingFacePredictor(Predictor):
    """Such a model states no camera, so its metres are taken as they come."""

    def __init__(self, name: str, device: str | torch.device | None = None) -> None:
        self.device = pick_device(device)
        network, processor = _load(name)
        self.network = network.to(self.device).eval().requires_grad_(False)
        config = network.config
        mean, deviation, side = _FAMILIES[config.model_type]
        if processor is not None:
            gain = 255 * processor.rescale_factor if processor.do_rescale else 255
            mean = np.divide(processor.image_mean, gain).tolist()
            deviation = np.divide(processor.image_std, gain).tolist()
            side = processor.size.get("height") or side
        self._mean, self._deviation = (
            torch.tensor([mean, deviation]).view(2, 3, 1, 1).to(self.device)
        )
        backbone = getattr(config, "backbone_config", None)
        self._patch = getattr(backbone, "patch_size", None) or config.patch_size
        # DPT's own encoders lay their tokens out as a square.
        self._square = config.model_type == "dpt" and (backbone is None or config.is_hybrid)
        kind = getattr(config, "depth_estimation_type", None)
        metric = kind == "metric" or config.model_type == "zoedepth"
        farthest = config.max_depth if kind == "metric" else None
        self.card = ModelCard(
            size=self._fitted(side, side * 4 / 3),
            relative=not metric,
            depth_range=farthest and (farthest / 40, farthest),
        )

    @cached_property
    def identity(self) -> str:
        return weights_digest(self.network, self.card)

    def cost(self) -> dict[str, int]:
        return network_cost(self.network, self.card)

    @torch.no_grad()
    def run(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Depth (B, 1, h, w) and the encoder's last map (B, C, h', w'), for RGB in 0..1.

        The picture (B, 3, H, W) is first stretched to the nearest size that the model takes.
        """
        size = self._fitted(*image.shape[2:])
        image = image.to(self.device)
        if size != image.shape[2:]:
            image = interpolate(image, size, mode="bicubic", antialias=True)
        maps: list[Tensor] = []
        with self.network.neck.register_forward_pre_hook(lambda _, fed: maps.append(fed[0][-1])):
            depth = self.network((image - self._mean) / self._deviation).predicted_depth
        embedding = maps[0]
        if embedding.ndim == 3:  # tokens, the class token first
            grid = size[0] // self._patch, size[1] // self._patch
            embedding = embedding[:, -math.prod(grid) :].transpose(1, 2).unflatten(2, grid)
        return depth[:, None].float(), embedding.float()

    def _infer(self, rgb: np.ndarray, depth: np.ndarray | None) -> np.ndarray:
        height, width = rgb.shape[:2]
        # Attention is quadratic, so a panorama gets no more tokens than a 3:1 picture.
        zoom = self.card.size[0] / max(min(height, width), math.sqrt(height * width / 3))
        size = self._fitted(height * zoom, width * zoom)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        image = torch.from_numpy(cv2.resize(rgb, size[::-1], interpolation=method))
        prediction, _ = self.run(image.permute(2, 0, 1)[None] / 255)
        return enlarge(prediction, height, width)[0].cpu().numpy()

    def _fitted(self, height: float, width: float) -> tuple[int, int]:
        # With 16-pixel patches the neck halves the token grid, so that must be even.
        step = 32 if self._patch == 16 else self._patch
        rows, columns = (max(round(side / step), 1) * step for side in (height, width))
        return rows, rows if self._square else columns


def _load(name: str) -> tuple[Any, Any]:
    """The model and its processor. The network is used only for what is not on this machine."""
    transformers = import_extra("transformers", "hf")
    transformers.logging.disable_progress_bar()
    folder = Path(name).expanduser()
    if not folder.is_dir() and (folder.is_absolute() or name.startswith(".")):
        raise UserError(f"There is no folder {name} for hf:{name}.")
    for local in (True,) if folder.is_dir() else (True, False):
        options = {"local_files_only": local, "trust_remote_code": False}
        try:
            source = _source(name, folder, local)
            config = transformers.AutoConfig.from_pretrained(source, **options)
            if config.model_type not in _FAMILIES:
                raise UserError(
                    f"hf:{name} is a {config.model_type}, and none of {', '.join(_FAMILIES)}."
                )
            network, report = transformers.AutoModelForDepthEstimation.from_pretrained(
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
    try:
        return network, transformers.AutoImageProcessor.from_pretrained(source, **options)
    except OSError:
        return network, None


def _source(name: str, folder: Path, local: bool) -> str:
    """A folder where there is one: beside peft, a name is looked up online even if it is local."""
    if folder.is_dir():
        return str(folder)
    stored = try_to_load_from_cache(name, "config.json") if local else None
    return str(Path(stored).parent) if isinstance(stored, str) else name
