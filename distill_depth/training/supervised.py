"""Planning a run with no teacher: a teacher's own training, a plain model or a control."""

from typing import Any

import numpy as np

from distill_depth.config import Recipe
from distill_depth.data.frames import DataSet
from distill_depth.models.checkpoint import Checkpoint
from distill_depth.training import frozen
from distill_depth.training.plan import Plan, Setting, build_network, split_digest
from distill_depth.training.survey import survey
from distill_depth.training.tasks import Task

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
