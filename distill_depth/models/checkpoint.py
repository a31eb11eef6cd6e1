"""Checkpoints: one safetensors file that rebuilds its model offline and runs no stored code."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from distill_depth.card import ModelCard
from distill_depth.config.schema import ModelConfig
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import write_file
from distill_depth.models.network import DepthNetwork
from distill_depth.runs import BEST, LAST

FORMAT_VERSION = 1
_HEADER_KEY, _WEIGHTS, _FRAMES = "distill_depth", "network/", "frames"


class Checkpoint(NamedTuple):
    network: DepthNetwork
    card: ModelCard
    frames: list[str]
    """Names of the frames that it trained on."""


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
    # Names go in a tensor because safetensors limits the header's size.
    names = bytearray(zlib.compress(json.dumps(list(frames)).encode()))
    everything |= {_FRAMES: torch.frombuffer(names, dtype=torch.uint8), **(tensors or {})}
    header = {
        "format": FORMAT_VERSION,
        "model": network.config.model_dump(mode="json"),
        "card": card.model_dump(mode="json"),
        **(notes or {}),
    }
    packed = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in everything.items()
    }
    content = safetensors.torch.save(packed, {_HEADER_KEY: json.dumps(header)})
    write_file(Path(path).expanduser(), content)


def read_header(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get(_HEADER_KEY, "{}"))
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise UserError(
            f"{path} is truncated, damaged or not a distill-depth checkpoint ({error})."
        ) from None
    if "format" not in header:
        raise UserError(f"{path} holds weights, but distill-depth did not write it.")
    if header["format"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has checkpoint format {header['format']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade distill-depth."
        )
    return header


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and every tensor of a checkpoint file."""
    return read_header(path), safetensors.torch.load_file(path)


def section(tensors: Mapping[str, Tensor], prefix: str = _WEIGHTS) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }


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
        with torch.random.fork_rng(devices=[]):
            network = DepthNetwork(ModelConfig.model_validate(header["model"]))
        network.load_state_dict(section(tensors))
        network.encoder.has_learnt = True
        frames = json.loads(zlib.decompress(tensors[_FRAMES].numpy().tobytes()))
        return Checkpoint(network.eval(), ModelCard.model_validate(header["card"]), frames)
    except (KeyError, RuntimeError, ValidationError, zlib.error) as error:
        raise UserError(f"{file} does not match the model that it describes: {error}") from None


def weights_digest(network: nn.Module, card: ModelCard) -> str:
    digest = hashlib.sha256(repr((card.size, card.aspect, card.focal, card.relative)).encode())
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]
