"""A student learns from measured depth, from the teacher's depth elsewhere, and from its hints."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from distill_depth.config.schema import Recipe
from distill_depth.data.coverage import unmeasured_places
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import DataSet, Frame
from distill_depth.data.memory import recall
from distill_depth.data.survey import survey
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.distill.labels import PSEUDO, Labeller
from distill_depth.distill.targets import agreement_data
from distill_depth.errors import UserError
from distill_depth.inference.predictor import Predictor
from distill_depth.io.folders import PathLike
from distill_depth.losses.depth import log_error, masked_mean, trim
from distill_depth.losses.hints import HINTS, reads
from distill_depth.losses.relative import affine_error
from distill_depth.models.checkpoint import Checkpoint
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.resampling import regrid, resize, shrink_depth
from distill_depth.registry import typed_options
from distill_depth.runs import Record
from distill_depth.training.batches import DEPTH, Batch, Kind, Map
from distill_depth.training.plan import (
    Plan,
    RunContext,
    build_network,
    content_digest,
    is_live,
)
from distill_depth.training.task import Measures, Objective, Position, Task, without_metres

# Of a batch. However many plain pictures there are, the measured frames must hold the scale.
MOST_UNLABELLED = 0.75


TAUGHT = Map("taught", Kind.MASK)


class StudentTask(Task):
    def __init__(
        self,
        network: DepthNetwork,
        recipe: Recipe,
        example: Batch,
        relative: bool,
        relative_teacher: bool,
        supervised: bool,
    ) -> None:
        distil = recipe.distil
        super().__init__(
            network, recipe, relative, {"pseudo": distil.pseudo, **distil.hints}, supervised
        )
        self.relative_teacher = relative_teacher
        self.pseudo_objective = Objective(recipe.relative_loss if relative_teacher else recipe.loss)
        self.hints = nn.ModuleDict()  # r1 and r2, which are dropped afterwards
        for name, term in distil.hints.items():
            channels = example[Map(reads(name), Kind.FEATURE)].shape[1]
            self.hints[name] = HINTS[name](
                network, channels, **typed_options(HINTS[name], term.options)
            )

    def add_targets(self, batch: Batch) -> Batch:
        pseudo = shrink_depth(batch[PSEUDO], self.grid)
        wanted = self.recipe.distil.complete or batch[DEPTH].amax((1, 2, 3), keepdim=True) == 0
        return batch | {PSEUDO: pseudo * wanted, TAUGHT: pseudo.sign()}

    def forward(self, batch: Batch, position: Position) -> dict[str, Tensor]:
        outputs = self.predict(batch)
        prediction = resize(outputs.depth, self.grid)
        measured = shrink_depth(batch[DEPTH], self.grid)
        pseudo = batch[PSEUDO] * (measured == 0)
        # Each side counts by its pixels, as if the two formed one dense target.
        share = pseudo.sign().sum() / (pseudo + measured).sign().sum().clamp_min(1)
        measures: Measures = {
            name: partial(lambda loss: (1 - share) * loss(), measure)
            for name, measure in self.depth_measures(prediction, measured, self.losses).items()
        }
        measures["pseudo"] = lambda: share * self._pseudo_loss(prediction, pseudo, position)
        for name in self.hints:
            measures[name] = partial(self._hint_loss, name, outputs, batch)
        return self.objective(measures, position)

    def _pseudo_loss(self, prediction: Tensor, pseudo: Tensor, position: Position) -> Tensor:
        if self.relative_teacher and not self.relative:
            prediction = 1 / prediction
        if share := self.recipe.distil.trim:
            error = affine_error if self.relative_teacher else log_error
            pseudo = trim(pseudo, error(prediction.detach(), pseudo).abs(), share)
        measures = self.depth_measures(prediction, pseudo, self.pseudo_objective.terms)
        return torch.stack(list(self.pseudo_objective(measures, position).values())).sum()

    def _hint_loss(self, name: str, outputs: Outputs, batch: Batch) -> Tensor:
        cells = self.hints[name](outputs, batch[Map(reads(name), Kind.FEATURE)]).float()
        return masked_mean(cells, (regrid(batch[TAUGHT], cells.shape[2:]) > 0.5).float())


def plan_student(
    context: RunContext,
    recipe: Recipe,
    dataset: DataSet | None,
    init: Checkpoint | None,
    teacher: Predictor,
    unlabelled: Sequence[PathLike],
) -> Plan:
    _check_roles(recipe, dataset, teacher, bool(unlabelled))
    plain = _unlabelled_frames(context, unlabelled, dataset)
    measured = [] if dataset is None else dataset.split("train")
    if dataset is None:
        dataset = agreement_data(teacher, plain, " + ".join(map(str, unlabelled)))
        plain, taught = dataset.split("train"), survey(dataset.split("val"))
        seen = survey(plain)._replace(depths=taught.depths, focal=taught.focal)
    else:
        seen = survey(measured)
        recalled = recall(teacher.card.memory, fingerprints(dataset.split("val")).signatures)
        if shared := sum(role in ("trained", "teacher", "init") for role in recalled):
            context.cluster.say(
                f"The teacher learnt from {shared} validation frames, so validation flatters."
            )
    recipe = _without_what_it_lacks(context, recipe, teacher)
    network, recipe, card = build_network(recipe, seen, dataset.relative, init)
    facts = Record(
        agreement=not measured, unlabelled=len(plain), unlabelled_digest=content_digest(plain)
    )
    if measured and plain and not dataset.live:
        facts["measure_next"] = _say_unmeasured(context, measured, plain)
    record = context.describe(recipe, dataset, **facts)

    live = recipe.distil.live or is_live(measured, recipe)
    labeller = Labeller(context, teacher, recipe, card)
    tables = labeller.tables(measured, plain, live)
    if measured and not dataset.relative:
        labeller.measure_fit(tables[0])
    if plain:
        context.cluster.say(f"The student learns from {len(labeller.plain)} unlabelled pictures.")
    counts = _counts(recipe, [len(table.rows) for table in tables])
    samplers = [
        context.sampler(table, recipe, card, n) for table, n in zip(tables, counts, strict=True)
    ]
    example = next(replace(samplers[0], workers=0).stream())
    task = StudentTask(
        network, recipe, example, dataset.relative, teacher.card.relative, bool(measured)
    )
    if live:  # the teacher has seen the very crop that the student gets
        task.augment = task.augment.but(zoom=(1, 1), flip=0)
    return Plan(
        task,
        samplers,
        card,
        dataset,
        record | {"teacher_scale": labeller.scale, "unlabelled_used": len(labeller.plain)},
        bool(init),
        labeller.plain,
    )


def _without_what_it_lacks(context: RunContext, recipe: Recipe, teacher: Predictor) -> Recipe:
    wanted = {name: term for name, term in recipe.distil.hints.items() if term.weight != 0}
    hints = {name: term for name, term in wanted.items() if reads(name) in teacher.outputs}
    if missing := [name for name in wanted if name not in hints]:
        context.cluster.say(f"{teacher.name} has no map for these hints: {', '.join(missing)}.")
    augment = without_metres(recipe.augment) if teacher.card.relative else recipe.augment
    return recipe.but(distil=recipe.distil.but(hints=hints), augment=augment)


def _check_roles(
    recipe: Recipe, dataset: DataSet | None, teacher: Predictor, has_unlabelled: bool
) -> None:
    if has_unlabelled and "required" in (teacher.card.depth_input, recipe.model.depth_input):
        who = teacher.name if teacher.card.depth_input == "required" else "This recipe's model"
        raise UserError(
            f"{who} needs measured depth as an input, and --unlabelled pictures have none. "
            "Use the default teacher, or `adapt` this one first."
        )
    if dataset is not None and dataset.relative and not teacher.card.relative:
        raise UserError(f"{dataset.name} holds relative depth, but the teacher gives metres.")


def _unlabelled_frames(
    context: RunContext, paths: Sequence[PathLike], dataset: DataSet | None
) -> Sequence[Frame]:
    if not paths:
        return []
    splits = {} if dataset is None else dataset.splits
    found = find_unlabelled(paths, [*splits.get("val", ()), *splits.get("test", ())])
    dropped = "".join(f"; dropped {n} ({why})" for why, n in found.dropped.items() if n)
    if not found.frames:
        raise UserError(f"No usable picture in {', '.join(map(str, paths))}{dropped}.")
    nearby = f" {found.same_place} show a held-out frame's place from another view." * bool(
        found.same_place
    )
    context.cluster.say(f"{len(found.frames)} unlabelled pictures{dropped}.{nearby}")
    return found.frames


def _say_unmeasured(
    context: RunContext, measured: Sequence[Frame], plain: Sequence[Frame]
) -> list[str]:
    share, frames = unmeasured_places(measured, plain)
    if share < 0.1:
        return []
    names = [frame.name for frame in frames]
    context.cluster.say(
        f"{share:.0%} of the unlabelled pictures show views that no measured frame has, so their "
        f"metres rest on the teacher. Most worth measuring next: {', '.join(names)}."
    )
    return names


def _counts(recipe: Recipe, sizes: Sequence[int]) -> list[int]:
    """How many pictures of a batch come from each set: the labelled one, then the unlabelled."""
    total, share = recipe.batch_size, recipe.distil.unlabelled_share
    if len(sizes) == 1:
        return [total]
    if share == "auto":
        share = min(sizes[1] / sum(sizes), MOST_UNLABELLED)
    unlabelled = min(max(round(total * share), 1), total - 1)
    return [total - unlabelled, unlabelled]
