"""Training a teacher: supervised, with its depth input thinned, on features that are cached."""

from dataclasses import replace

import numpy as np

from distill_depth.config.schema import Recipe
from distill_depth.data.fingerprints import in_order_of_variety
from distill_depth.data.frames import DataSet, spread
from distill_depth.data.survey import survey
from distill_depth.distill.base import fit_base, give_base
from distill_depth.errors import UserError
from distill_depth.models.checkpoint import Checkpoint
from distill_depth.models.network import Outputs
from distill_depth.models.published import PublishedModel
from distill_depth.models.resampling import resize
from distill_depth.training.batches import DEPTH, IMAGE, Batch, Table
from distill_depth.training.frozen import feature_maps, feature_rows
from distill_depth.training.plan import Plan, RunContext, build_network, is_live
from distill_depth.training.task import Task

# Of a time budget, the most that goes into a frozen encoder's features.
FEATURE_SHARE = 0.6
# What `views: auto` aims at in all, and allows one frame.
WANTED_VIEWS, MOST_VIEWS = 600, 12


class CachedViewsTask(Task):
    """The encoder has seen each view already, so only the rest runs, and nothing is augmented."""

    def take_window(self, step: int) -> None:
        """Cached features show the whole view."""

    def prepare(self, batch: Batch) -> Batch:
        batch = self.with_sky(batch)
        return batch | {IMAGE: resize(batch[IMAGE], self.recipe.model.size)}

    def predict(self, batch: Batch) -> Outputs:
        maps = [batch[each] for each in feature_maps(self.network)]
        return self.run(batch[IMAGE], self.given_depth(batch), maps)


def plan_teacher(
    context: RunContext,
    recipe: Recipe,
    dataset: DataSet,
    init: Checkpoint | None,
    base: PublishedModel | None = None,
) -> Plan:
    frames, cluster = dataset.split("train"), context.cluster
    seen = survey(frames)
    network, recipe, card = build_network(recipe, seen, dataset.relative, init)
    if base is not None:
        give_base(network, base)
    record = context.describe(recipe, dataset)
    count, starts_trained = recipe.augment.views, bool(init)
    if count == "auto":
        count = min(max(round(WANTED_VIEWS / len(frames)), 2), MOST_VIEWS)
    if network.encoder.is_frozen and count and not is_live(frames, recipe):
        order = in_order_of_variety(frames)
        views = [(frame, view) for view in range(count) for frame in order]
        features = feature_rows(network.to(cluster.device), card, views)
        features.fill(cluster.shard, context.clock.deadline(FEATURE_SHARE))
        table = Table(
            [IMAGE, DEPTH, *feature_maps(network)], np.flatnonzero(features.present), features.take
        )
        if len(table.rows) < len(frames):
            cluster.say(f"There is time for only {len(table.rows)} of {len(frames)} frames.")
            # Validation pays for the same encoder, out of the same time.
            val = spread(dataset.split("val"), max(len(table.rows) // 2, 2))
            dataset = replace(dataset, splits={**dataset.splits, "val": val})
        task: Task = CachedViewsTask(network, recipe, dataset.relative)
    elif base is not None:
        raise UserError("--base needs cached views: fixed files, and augment.views of 1 or more.")
    else:
        table = context.pictures(frames, recipe, seen.aspect)
        task = Task(network, recipe, dataset.relative)
    sampler = context.sampler(table, recipe, card)
    if base is not None:
        starts_trained = fit_base(task, sampler, dataset, cluster)
    return Plan(task, [sampler], card, dataset, record, starts_trained)
