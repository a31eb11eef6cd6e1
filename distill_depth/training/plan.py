"""Everything that the loop needs for one run, and the steps of getting it that runs share."""

import hashlib
import math
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from distill_depth.camera import frame_size, size_for_aspect
from distill_depth.card import ModelCard
from distill_depth.config.schema import ModelConfig, Recipe
from distill_depth.data.cache.pictures import cache_frames
from distill_depth.data.frames import DataSet, Frame
from distill_depth.data.survey import Survey
from distill_depth.errors import UserError
from distill_depth.inference.backends.network import weights_digest
from distill_depth.models.checkpoint import Checkpoint
from distill_depth.models.network import DepthNetwork
from distill_depth.models.parts import Encoder
from distill_depth.runs import Run
from distill_depth.training.batches import LiveFrames, Source, Table
from distill_depth.training.distributed import Cluster
from distill_depth.training.task import Task


class Clock:
    """Counts one command's seconds, and when it must end if it has a time budget."""

    def __init__(self, minutes: float | None, started: float | None = None) -> None:
        self.started = time.monotonic() if started is None else started
        self.end = None if minutes is None else self.started + 60 * minutes
        self._earlier = 0.0

    @property
    def seconds(self) -> float:
        """Spent on the run so far, earlier commands included."""
        return self._earlier + time.monotonic() - self.started

    @property
    def left(self) -> float | None:
        return None if self.end is None else self.end - time.monotonic()

    def deadline(self, share: float) -> float | None:
        """When this share of the time that is left will be gone."""
        return None if self.left is None else time.monotonic() + share * self.left

    def resume(self, seconds: float, left: float | None) -> None:
        self._earlier = seconds
        self.end = None if left is None else self.started + left


# The warp samples without averaging, so shrinking by more would alias.
_MOST_SHRINKING = 1.3


@dataclass
class Plan:
    task: Task
    sources: list[Source]
    """Each gives its part of every batch. An epoch is one pass over the first one's frames."""
    card: ModelCard
    dataset: DataSet
    """Its `val` split is scored, and its `train` names go into the checkpoint."""
    record: dict[str, Any]


class Setting(NamedTuple):
    """Where and for how long a run takes place."""

    run: Run
    cluster: Cluster
    clock: Clock
    tracking: bool

    def describe(self, kind: str, recipe: Recipe, dataset: DataSet, **facts: Any) -> dict[str, Any]:
        """The run's record. If the run is being resumed, this checks that it is the same one."""
        record = {
            "kind": kind,
            "finished": False,
            "steps": 0,
            "seconds": 0.0,
            "seed": recipe.seed,
            "data": dataset.name,
            "relative": dataset.relative,
            "agreement": False,
            "processes": self.cluster.size,
            "unlabelled": 0,
            **dict.fromkeys(["teacher", "teacher_digest", "unlabelled_digest", "init"]),
            **dict.fromkeys(["init_digest", "control", "control_of", "best"]),
            **facts,
        }
        if self.run.has_weights:
            self.run.check_same(recipe, record)
        return record

    def source(
        self, table: Table, count: int, card: ModelCard, seed: int, rows: np.ndarray | None = None
    ) -> Source:
        source = Source(table, count, card.focal, self.cluster.device, seed, rows)
        if self.cluster.device.type == "cuda" and not isinstance(table, LiveFrames):
            source.keep_on_device()
        return source

    def pictures(
        self, frames: Sequence[Frame], recipe: Recipe, aspect: float, live: bool, width: int = 0
    ) -> Table:
        """Pictures with pixels to spare for zooming, and at least `width`."""
        height, own = recipe.model.size
        least, most = recipe.augment.zoom
        spare = min(most, least * _MOST_SHRINKING)
        size = frame_size(max(max(own, height * aspect) * spare, width), aspect)
        if live or recipe.augment.transforms:
            return LiveFrames(frames, size, recipe.augment.transforms)
        return cache_frames(frames, size, self.cluster.shard)


def seed_everything(*numbers: int) -> None:
    """Seed the global generators, which dropout and users' own Datasets draw from."""
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


def names_digest(groups: Iterable[Iterable[Frame]], content: str = "") -> str:
    digest = hashlib.sha256(content.encode())
    for frames in groups:
        digest.update(repr([frame.name for frame in frames]).encode())
    return digest.hexdigest()[:32]


def split_digest(dataset: DataSet, seen: Survey) -> str:
    splits = dataset.split("train"), dataset.split("val")
    return names_digest(splits, "" if dataset.live else seen.digest)


def build_network(
    recipe: Recipe, seen: Survey, relative: bool, init: Checkpoint | None
) -> tuple[DepthNetwork, Recipe, ModelCard]:
    """A network fitted to the data, the recipe with its final size, and the model's card."""
    if recipe.model.head == "sigmoid" and not relative:
        raise UserError(
            "model.head=sigmoid gives values from 0 to 1, not metres. It needs relative labels: "
            "a relative teacher with --unlabelled and no --data, or data that `label` made of one."
        )
    seed_everything(recipe.seed)
    network = DepthNetwork(recipe.model, load_pretrained=init is None)
    if init is not None:
        _copy_weights(init.network, network)
    model = recipe.model
    if model.keep_aspect:
        model = model.but(size=size_for_aspect(model.size, seen.aspect, network.encoder.multiple))
    network.config = model
    # Freezing random weights would only cripple the encoder.
    if model.pretrained or init is not None:
        freeze(network.encoder, model)
    if model.normalise == "data" and init is None:
        network.mean.copy_(torch.from_numpy(seen.mean).view_as(network.mean))
        network.std.copy_(torch.from_numpy(seen.std).view_as(network.std))
    near, middle, far = seen.depths or (1, 1, 1)
    network.typical_log_depth.fill_(math.log(middle))
    card = ModelCard(
        size=model.size,
        aspect=seen.aspect,
        focal=seen.focal,
        relative=relative,
        depth_input=model.depth_input,
        depth_range=None if relative else (near, far),
    )
    return network, recipe.but(model=model), card


def freeze(encoder: Encoder, model: ModelConfig) -> None:
    if model.frozen_stages == "all":
        encoder.requires_grad_(False)
    elif model.frozen_stages:
        encoder.freeze(model.frozen_stages)
    for layer in encoder.modules() if model.frozen_depthwise else ():
        if isinstance(layer, torch.nn.Conv2d) and layer.groups == layer.in_channels > 1:
            layer.requires_grad_(False)


def init_facts(init: Checkpoint | None, name: object) -> dict[str, str]:
    if init is None:
        return {}
    return {"init": str(name), "init_digest": weights_digest(init.network, init.card)}


def _copy_weights(old: DepthNetwork, new: DepthNetwork) -> None:
    try:
        new.load_state_dict(old.state_dict())
    except RuntimeError:
        differences = [
            f"model.{name} is {value} there and {getattr(new.config, name)} here"
            for name, value in old.config
            if value != getattr(new.config, name)
        ]
        raise UserError(f"The --init model has another shape: {'; '.join(differences)}.") from None
