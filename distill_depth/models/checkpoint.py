"""Checkpoints: one safetensors file that rebuilds its model offline and runs no stored code."""

import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from distill_depth.card import ModelCard
from distill_depth.config.schema import ModelConfig
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import write_file
from distill_depth.models.network import DepthNetwork
from distill_depth.models.parts import ENCODERS
from distill_depth.runs import BEST, LAST

FORMAT_VERSION = 2
_HEADER_KEY, _WEIGHTS, _FRAMES, _MEMORY = "distill_depth", "network/", "frames", "memory"
# timm's options for where weights come from. A checkpoint holds its own, and opens nothing else.
_SOURCES = re.compile("pretrained|checkpoint|cache_dir|file|url|hub")


class Checkpoint(NamedTuple):
    network: DepthNetwork
    card: ModelCard
    frames: list[str]
    """Digests of the measured frames that it trained on; in format 1, their names."""


def save_checkpoint(
    path: PathLike,
    network: DepthNetwork,
    card: ModelCard,
    frames: Sequence[str] = (),
    *,
    tensors: Mapping[str, Tensor] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> None:
    """Write atomically. `tensors` and `notes` ride along, for the state that resuming needs."""
    everything = {_WEIGHTS + name: value for name, value in network.state_dict().items()}
    # These go in tensors because safetensors limits the header's size.
    blobs = {_FRAMES: zlib.compress(json.dumps(list(frames)).encode()), _MEMORY: card.memory}
    everything |= {
        name: torch.from_numpy(np.frombuffer(blob, np.uint8).copy()) for name, blob in blobs.items()
    }
    everything |= tensors or {}
    header = {
        "format": FORMAT_VERSION,
        "model": _without_sources(network.config).model_dump(mode="json"),
        "card": card.model_dump(mode="json"),
        **(notes or {}),
    }
    packed = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in everything.items()
    }
    content = safetensors.torch.save(packed, {_HEADER_KEY: json.dumps(header)})
    write_file(Path(path).expanduser(), content)


def read_notes(path: Path) -> dict[str, Any]:
    """A checkpoint's header."""
    try:
        with path.open("rb") as file:  # safetensors' own reader takes only UTF-8 paths
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(
                json.loads(file.read(min(length, 10**8)))
                .get("__metadata__", {})
                .get(_HEADER_KEY, "{}")
            )
    except (ValueError, AttributeError, RecursionError) as error:
        raise _damaged(path, error) from None
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise UserError(f"{path} holds weights, but distill-depth did not write it.")
    if header["format"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has checkpoint format {header['format']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade distill-depth."
        )
    return header


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and every tensor of a checkpoint file."""
    try:
        return read_notes(path), safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is truncated, damaged or not a distill-depth checkpoint ({error}).")


def section(tensors: Mapping[str, Tensor], prefix: str = _WEIGHTS) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }


def without_errors(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """An error model is true only of the weights that it was fitted to, so training drops it."""
    return {name: value for name, value in weights.items() if not name.startswith("errors.")}


def load_checkpoint(path: PathLike) -> Checkpoint:
    """Rebuild the model in a checkpoint file, or the best one of a run folder."""
    file = Path(path).expanduser()
    if file.is_dir():
        # A run that stopped before its first validation has only its latest weights.
        found = [file / name for name in (BEST, LAST) if (file / name).is_file()]
        if not found:
            raise UserError(f"{file} is not a run folder with a model: it has no {BEST}.")
        file = found[0]
    elif not file.is_file():
        raise UserError(f"There is no run folder or checkpoint at {file}.")
    header, tensors = read_checkpoint(file)
    try:
        card = ModelCard.model_validate(header["card"])
        network = _rebuild(
            _without_sources(ModelConfig.model_validate(header["model"])), section(tensors)
        )
        names, memory = (
            tensors.get(key, torch.zeros(0)).numpy().tobytes() for key in (_FRAMES, _MEMORY)
        )
        frames = json.loads(zlib.decompressobj().decompress(names, 200 * len(names)))
    except (KeyError, TypeError, RuntimeError, ValueError, OverflowError, zlib.error) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{file} does not match the model that it describes: {cause}") from None
    return Checkpoint(network.eval(), card.model_copy(update={"memory": memory}), frames)


def _rebuild(config: ModelConfig, weights: Mapping[str, Tensor]) -> DepthNetwork:
    """First with no memory behind it, so that a header cannot ask for more than its file holds."""
    allowed = iter(range(4 * len(weights) + 2000))

    def count(*_: object) -> None:
        if next(allowed, None) is None:
            raise ValueError("it has far more layers than weights")

    with torch.device("meta"), nn.modules.module.register_module_module_registration_hook(count):
        network = DepthNetwork(config)
    network.load_state_dict(weights, assign=True)
    held = (v for m in network.modules() for v in (*vars(m).values(), *m.buffers(recurse=False)))
    # Some networks compute tensors that are not stored.
    if any(isinstance(value, Tensor) and value.is_meta for value in held):
        with torch.random.fork_rng(devices=[]):
            network = DepthNetwork(config)
        network.load_state_dict(weights)
    network.encoder.has_learnt = True
    return network


def _without_sources(config: ModelConfig) -> ModelConfig:
    if config.encoder in ENCODERS:
        return config
    return config.but(
        encoder_options={k: v for k, v in config.encoder_options.items() if not _SOURCES.search(k)}
    )


def weights_digest(network: nn.Module, card: ModelCard) -> str:
    digest = hashlib.sha256(repr((card.size, card.aspect, card.focal, card.relative)).encode())
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
