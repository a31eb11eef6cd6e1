"""Everything that the loop needs for one run, and the steps of getting it that runs share."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np
import torch

from distill_depth.camera import frame_size, network_size, size_for_aspect
from distill_depth.card import ModelCard
from distill_depth.config.schema import ModelConfig, Recipe
from distill_depth.data.cache.pictures import cache_frames
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import DataSet, Frame
from distill_depth.data.survey import Survey, survey
from distill_depth.errors import UserError
from distill_depth.models.base import BASE
from distill_depth.models.checkpoint import Checkpoint, without_errors
from distill_depth.models.network import DepthNetwork
from distill_depth.models.parts import Encoder
from distill_depth.runs import Record, Run
from distill_depth.training.batches import DEPTH, IMAGE, Sampler, Table
from distill_depth.training.distributed import Cluster
from distill_depth.training.live import LiveFrames
from distill_depth.training.seeding import seed_everything
from distill_depth.training.task import Task


class Clock:
    """Counts one command's seconds, and when it must end if it has a time budget."""

    def __init__(self, minutes: float | None, started: float | None = None) -> None:
        self.started = time.monotonic() if started is None else started
        self.end = self.started + 60 * (minutes or math.inf)
        self._earlier = 0.0

    @property
    def seconds(self) -> float:
        """Spent on the run so far, earlier commands included."""
        return self._earlier + time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def deadline(self, share: float) -> float:
        """When this share of the time that is left will be gone."""
        return time.monotonic() + share * self.left

    def resume(self, seconds: float, left: float | None) -> None:
        self._earlier = seconds
        self.end = self.started + (math.inf if left is None else left)


# The warp samples without averaging, so shrinking by more would alias.
_MOST_SHRINKING = 1.3


@dataclass
class Plan:
    task: Task
    samplers: list[Sampler]
    """Each gives its part of every batch. An epoch is one pass over the first one's frames."""
    card: ModelCard
    dataset: DataSet
    """Its `val` split is scored."""
    record: Record
    starts_trained: bool = False
    """Then the starting weights are validated too, so that nothing worse is kept as best."""
    also_seen: Sequence[Frame] = ()
    """Pictures that it learns from besides the data set's."""

    def __post_init__(self) -> None:
        self.task.focal = self.card.focal


class RunContext(NamedTuple):
    """Where and for how long a run takes place, and what its record starts with."""

    run: Run
    cluster: Cluster
    clock: Clock
    resume: bool
    facts: Record
    inherited: dict[str, bytes]
    """The memories of its teacher and its starting weights."""

    def describe(self, recipe: Recipe, dataset: DataSet, **facts: Unpack[Record]) -> Record:
        """The run's record. If the run is being resumed, this checks that it is the same one."""
        record = Record(
            finished=False,
            steps=0,
            seconds=0.0,
            seed=recipe.seed,
            data=dataset.name,
            split=content_digest(dataset.split("train"), dataset.split("val")),
            relative=dataset.relative,
            agreement=False,
            processes=self.cluster.size,
            unlabelled=0,
        )
        record |= self.facts | facts
        if self.run.has_weights:
            self.run.check_same(recipe, record)
        return record

    def sampler(
        self, table: Table, recipe: Recipe, card: ModelCard, count: int | None = None
    ) -> Sampler:
        count, device = count or recipe.batch_size, self.cluster.device
        return Sampler(table, count, card.focal, device, recipe.seed, recipe.workers)

    def pictures(
        self, frames: Sequence[Frame], recipe: Recipe, aspect: float, crop: bool = False
    ) -> Table:
        """Pictures and depth, with pixels to spare for zooming. `crop` is as in `LiveFrames`."""
        (height, width), (least, most) = recipe.model.size, recipe.augment.zoom
        spare = 1 if crop else min(most, least * _MOST_SHRINKING)
        size, rows = frame_size(max(width, height * aspect) * spare, aspect), np.arange(len(frames))
        if crop or is_live(frames, recipe):
            return Table(
                [IMAGE, DEPTH], rows, LiveFrames(frames, size, recipe.augment, crop), live=True
            )
        return Table([IMAGE, DEPTH], rows, cache_frames(frames, size, self.cluster.shard).take)


def is_live(frames: Sequence[Frame], recipe: Recipe) -> bool:
    """Whether the pictures are random, so that no cache may hold anything made of them."""
    return bool(recipe.augment.transforms) or any(frame.live for frame in frames)


def plan_supervised(
    context: RunContext, recipe: Recipe, dataset: DataSet, init: Checkpoint | None
) -> Plan:
    """A run with no teacher: a plain model, or a control."""
    frames = dataset.split("train")
    seen = survey(frames)
    network, recipe, card = build_network(recipe, seen, dataset.relative, init)
    record = context.describe(recipe, dataset)
    sampler = context.sampler(context.pictures(frames, recipe, seen.aspect), recipe, card)
    return Plan(
        Task(network, recipe, dataset.relative), [sampler], card, dataset, record, bool(init)
    )


def content_digest(*sets: Sequence[Frame]) -> str:
    """Of the frames' pixels, or if they are random, of their names."""
    described = [
        [frame.name for frame in frames]
        if any(frame.live for frame in frames)
        else fingerprints(frames).digests
        for frames in sets
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:32]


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
    recipe = recipe.but(model=recipe.model.but(error_channels=0))
    network = DepthNetwork(recipe.model, load_pretrained=init is None)
    model, (near, middle, far) = recipe.model, seen.depths or (1, 1, 1)
    size = size_for_aspect(model.size, seen.aspect, network.encoder.multiple)
    network.typical_log_depth.fill_(math.log(middle))
    if init is not None:
        _copy_weights(init.network, network)
        # Its weights suit its own camera and width, so the new frames are converted to those.
        seen = seen._replace(focal=init.card.focal or seen.focal)
        size = network_size(init.card, (1, seen.aspect)) if model.size == init.card.size else size
    elif model.normalise == "data":
        network.mean.copy_(torch.from_numpy(seen.mean).view_as(network.mean))
        network.std.copy_(torch.from_numpy(seen.std).view_as(network.std))
    network.config = model = model.but(size=size) if model.keep_aspect else model
    freeze(network.encoder, model)
    card = ModelCard(
        size=model.size,
        aspect=seen.aspect,
        focal=seen.focal,
        narrowest=1 / min(width for _, width in recipe.augment.windows),
        relative=relative,
        depth_input=model.depth_input,
        depth_range=None if relative else (near, far),
    )
    return network, recipe.but(model=model), card


def freeze(encoder: Encoder, model: ModelConfig) -> None:
    if (
        not encoder.has_learnt and model.encoder != BASE
    ):  # freezing random weights would only cripple it
        return
    if model.frozen_stages == "all":
        encoder.requires_grad_(False)
    elif model.frozen_stages:
        encoder.freeze(model.frozen_stages)
    for layer in encoder.modules() if model.frozen_depthwise else ():
        if isinstance(layer, torch.nn.Conv2d) and layer.groups == layer.in_channels > 1:
            layer.requires_grad_(False)


def _copy_weights(old: DepthNetwork, new: DepthNetwork) -> None:
    try:
        new.load_state_dict(without_errors(old.state_dict()))
        new.encoder.has_learnt = True
    except RuntimeError:
        differences = [
            f"model.{name} is {value} there and {getattr(new.config, name)} here"
            for name, value in old.config
            if value != getattr(new.config, name)
        ]
        raise UserError(f"The --init model has another shape: {'; '.join(differences)}.") from None
