"""Any kind of teacher, as one call from a batch of pictures to training targets."""

import functools
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import network_size
from distill_depth.config.schema import Recipe
from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.survey import survey
from distill_depth.inference.backends.network import TorchPredictor
from distill_depth.inference.loading import Model, is_export, load
from distill_depth.inference.predictor import Predictor
from distill_depth.losses.relative import unit_range
from distill_depth.models.checkpoint import Checkpoint, load_checkpoint
from distill_depth.models.network import DepthNetwork
from distill_depth.models.resampling import resize
from distill_depth.training import frozen
from distill_depth.training.batches import Batch
from distill_depth.training.frozen import native_precision
from distill_depth.training.plan import Plan, Setting, build_network, split_digest
from distill_depth.training.task import Task

# A relative teacher's farthest value is 0, which would read as a hole.
_RELATIVE_FLOOR = 1e-3


class Teacher:
    def __init__(self, model: Model, device: torch.device) -> None:
        self.name = "a loaded model" if isinstance(model, Predictor) else str(model)
        self.device = device
        self.trained_on: list[str] = []
        if isinstance(model, Predictor) or is_export(model) or self.name.startswith("hf:"):
            self.predictor = load(model, None if is_export(model) else str(device))
        else:
            checkpoint, card, self.trained_on = load_checkpoint(model)
            self.predictor = TorchPredictor(checkpoint.to(device), card, optimise=False)
        self.card = self.predictor.card
        network = getattr(self.predictor, "network", None)
        self.network = network.to(device).eval() if isinstance(network, DepthNetwork) else None

    @functools.cached_property
    def identity(self) -> str:
        return self.predictor.identity

    @property
    def hint_maps(self) -> tuple[str, ...]:
        """The inner maps that this kind of teacher can show."""
        if self.network is not None:
            return "embedding", "representation"
        return ("embedding",) if hasattr(self.predictor, "run") else ()

    def input_size(self, aspect: float) -> tuple[int, int]:
        return network_size(self.card, (1, aspect))

    @torch.no_grad()
    def teach(
        self,
        image: Tensor,
        measured: Tensor | None,
        *,
        hints_see_depth: bool = False,
        scale: float = 1.0,
        maps: list[Tensor] | None = None,
    ) -> Batch:
        """`pseudo`, and the maps of `hint_maps`. Depth in and out is for the teacher's camera.

        Labels are divided by `scale`, except where measured depth has set their scale already.
        """
        image = image if maps else resize(image, self.input_size(image.shape[3] / image.shape[2]))
        with native_precision(self.device):
            if self.network is not None:
                targets = self._run_network(self.network, image, measured, hints_see_depth, maps)
            elif hasattr(self.predictor, "run"):
                targets = dict(zip(("pseudo", "embedding"), self.predictor.run(image), strict=True))
            else:
                pictures = (image * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
                depths = np.stack([self.predictor.predict(picture) for picture in pictures])
                targets = {"pseudo": torch.from_numpy(depths)[:, None]}
        targets = {name: values.to(self.device).float() for name, values in targets.items()}
        pseudo = usable_labels(targets["pseudo"], self.card.relative)
        if measured is None or self.card.depth_input == "never":
            return targets | {"pseudo": pseudo / scale}
        informed = measured.amax((1, 2, 3), keepdim=True) > 0
        return targets | {"pseudo": torch.where(informed, pseudo, pseudo / scale)}

    def _run_network(
        self,
        network: DepthNetwork,
        image: Tensor,
        measured: Tensor | None,
        hints_see_depth: bool,
        maps: list[Tensor] | None,
    ) -> Batch:
        maps = maps or network.encode(image)
        given = None if self.card.depth_input == "never" else measured
        hinting = informed = network.run(image, given, maps)
        if given is not None and self.card.depth_input == "optional" and not hints_see_depth:
            hinting = network.run(image, None, maps)
        return {
            "pseudo": informed.depth,
            "embedding": hinting.embedding,
            "representation": hinting.representation,
        }


def usable_labels(depth: Tensor, relative: bool) -> Tensor:
    """A teacher's depth with 0 only where it is a hole."""
    depth = depth.nan_to_num(0, 0, 0)
    if relative:
        return unit_range(depth, torch.ones_like(depth, dtype=torch.bool)) + _RELATIVE_FLOOR
    return depth.clamp_min(0)


@dataclass(frozen=True, slots=True)
class TaughtFrame(Frame):
    """A picture whose depth is a teacher's, to validate on where nothing was measured."""

    picture: Frame
    depth: np.ndarray

    def read(self) -> Sample:
        return self.picture.read()._replace(depth=self.depth)


def taught_frame(teacher: Predictor, frame: Frame) -> TaughtFrame:
    depth = teacher.predict_frame(frame.name, frame.read())
    zoom = min(160 / max(depth.shape), 1)
    small = torch.from_numpy(cv2.resize(depth, None, fx=zoom, fy=zoom))[None, None]
    labels = usable_labels(small, teacher.card.relative)[0, 0].numpy()
    return TaughtFrame(frame.name, frame.scene, frame, labels)


# Of a time budget, the most that goes into a frozen encoder's features.
FEATURE_SHARE = 0.6


def plan_supervised(
    setting: Setting,
    kind: str,
    recipe: Recipe,
    dataset: DataSet,
    init: Checkpoint | None,
    /,
    **facts: Any,
) -> Plan:
    frames = dataset.split("train")
    seen = survey(frames)
    network, recipe, card = build_network(recipe, seen, dataset.relative, init)
    if dataset.relative:
        recipe = without_mixing(recipe)
    record = setting.describe(kind, recipe, dataset, split=split_digest(dataset, seen), **facts)
    task = Task(network, recipe, dataset.relative)
    is_live = dataset.live or recipe.augment.transforms or recipe.model.second_input == "image"
    # A control is augmented like its student, which warps its pictures.
    if kind == "teacher" and network.encoder.is_frozen and recipe.augment.views and not is_live:
        order = frozen.shuffled(len(frames))
        views = [(frames[index], view) for view in range(recipe.augment.views) for index in order]
        features = frozen.cache_features(
            network.to(setting.cluster.device),
            card.size,
            seen.aspect,
            views,
            setting.cluster,
            setting.clock.deadline(FEATURE_SHARE),
        )
        rows = np.flatnonzero(features.present)
        if len(rows) < len(frames):
            setting.cluster.say(f"There is time for only {len(rows)} of {len(frames)} frames.")
        source = setting.source(features, recipe.batch_size, card, recipe.seed, rows=rows)
    else:
        pictures = setting.pictures(frames, recipe, seen.aspect, dataset.live)
        source = setting.source(pictures, recipe.batch_size, card, recipe.seed)
    return Plan(task, [source], card, dataset, record)


def without_mixing(recipe: Recipe) -> Recipe:
    """Strips of two pictures share no scale or shift, so relative targets cannot be mixed."""
    return recipe.but(augment=recipe.augment.but(mix=0))
