"""Planning a student's run: its frames, its teacher's targets and the mix of the two."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distill_depth.camera import depth_factor
from distill_depth.card import ModelCard
from distill_depth.config.schema import Recipe
from distill_depth.data.frames import DataSet, Frame, spread
from distill_depth.data.survey import survey
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.data.validation import carve_validation
from distill_depth.distill.targets import Labeller
from distill_depth.distill.teacher import Teacher, taught_frame, without_mixing
from distill_depth.errors import UserError
from distill_depth.losses.depth import log_error, masked_mean, trim
from distill_depth.losses.hints import HINTS
from distill_depth.losses.relative import affine_error
from distill_depth.models.checkpoint import Checkpoint
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.resampling import regrid, resize, shrink_depth
from distill_depth.training.batches import Batch, Joined, Table
from distill_depth.training.plan import Plan, Setting, build_network, names_digest, split_digest
from distill_depth.training.task import Measures, Objective, Position, Task, reads

# Of a time budget, the most that goes into labelling each of the two sets of pictures.
LABELLING_SHARE = 0.33
AGREEMENT_FRAMES = 100
# Of a batch. However many plain pictures there are, the measured frames must hold the scale.
MOST_UNLABELLED = 0.75


def plan_student(
    setting: Setting,
    recipe: Recipe,
    dataset: DataSet | None,
    teacher: Teacher,
    unlabelled: Sequence[str | os.PathLike[str]],
    init: Checkpoint | None,
    /,
    **facts: Any,
) -> Plan:
    cluster = setting.cluster
    _check_roles(recipe, dataset, teacher, bool(unlabelled))
    pictures = _unlabelled_frames(setting, unlabelled, dataset)
    labelled = [] if dataset is None else dataset.split("train")
    if dataset is None:
        dataset = agreement_data(setting, teacher, pictures, " + ".join(map(str, unlabelled)))
        pictures = dataset.split("train")
        seen = survey(pictures)._replace(depths=survey(dataset.split("val")).depths)
        seen = seen._replace(focal=seen.focal or teacher.card.focal)
    else:
        seen = survey(labelled)
        if shared := len({frame.name for frame in dataset.split("val")} & {*teacher.trained_on}):
            cluster.say(
                f"The teacher trained on {shared} frames named like validation frames. If they "
                "are the same frames, validation flatters the student."
            )
    recipe = _fit_to_teacher(setting, recipe, teacher, dataset.relative)
    network, recipe, card = build_network(recipe, seen, dataset.relative, init)
    record = setting.describe(
        "student",
        recipe,
        dataset,
        split=split_digest(dataset, seen),
        agreement=not labelled,
        teacher=teacher.name,
        teacher_digest=teacher.identity,
        unlabelled=len(pictures),
        unlabelled_digest=names_digest([pictures]),
        **facts,
    )

    is_live = recipe.distil.live or dataset.live or bool(recipe.augment.transforms)
    labeller = Labeller(teacher, recipe, seen.aspect, cluster)
    tables: list[tuple[Table, np.ndarray]] = []
    for frames in filter(None, (labelled, pictures)):
        measured, rows = frames is labelled, np.arange(len(frames))
        width = teacher.card.size[1] if is_live else 0
        table = setting.pictures(frames, recipe, seen.aspect, dataset.live and measured, width)
        if not is_live:
            targets, row_of = labeller.label(
                frames, measured, setting.clock.deadline(LABELLING_SHARE)
            )
            table, taught = Joined(table, targets, row_of), np.flatnonzero(row_of >= 0)
            rows = rows if measured else taught
            if len(taught) < len(frames):
                cluster.say(f"The teacher had time for {len(taught)} of {len(frames)} pictures.")
        tables.append((table, rows))
    counts = _counts(recipe, [len(rows) for _, rows in tables])
    sources = [
        setting.source(table, count, card, recipe.seed, rows)
        for (table, rows), count in zip(tables, counts, strict=True)
    ]

    live_teacher = None
    if is_live:
        if labelled:
            labeller.measure_scale(spread(labelled, 16))
        scale = labeller.scale
        live_teacher = partial(_teach_live, teacher, card, recipe.distil.hints_see_depth, scale)
    if labeller.scale != 1:
        cluster.say(
            f"The teacher's depth is {labeller.scale:.2f} times the measured depth, so its labels "
            "are divided by that. Check depth_scale and the intrinsics if this is a surprise."
        )
    example = sources[0].draw(0)
    example |= live_teacher(example) if live_teacher else {}
    task = StudentTask(
        network,
        recipe,
        relative=dataset.relative,
        relative_teacher=teacher.card.relative,
        supervised=bool(labelled),
        teacher_channels={name: values.shape[1] for name, values in example.items()},
        live_teacher=live_teacher,
    )
    return Plan(task, sources, card, dataset, record | {"teacher_scale": labeller.scale})


def agreement_data(
    setting: Setting, teacher: Teacher, pictures: Sequence[Frame], name: str
) -> DataSet:
    """Plain pictures as a data set whose validation depth is the teacher's."""
    if len(pictures) < 2:
        raise UserError(f"{name} has {len(pictures)} usable pictures; training needs at least 2.")
    setting.cluster.say("With no measured depth, validation measures agreement with the teacher.")
    train, held = carve_validation(pictures)
    val = [taught_frame(teacher.predictor, frame) for frame in spread(held, AGREEMENT_FRAMES)]
    splits: dict[str, Sequence[Frame]] = {"train": train, "val": val}
    return DataSet(name, splits, model_labelled=True, relative=teacher.card.relative)


def _check_roles(
    recipe: Recipe, dataset: DataSet | None, teacher: Teacher, has_unlabelled: bool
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
    setting: Setting, paths: Sequence[str | os.PathLike[str]], dataset: DataSet | None
) -> Sequence[Frame]:
    if not paths:
        return []
    splits = {} if dataset is None else dataset.splits
    found = find_unlabelled(paths, [*splits.get("val", ()), *splits.get("test", ())])
    dropped = "".join(f"; dropped {n} ({why})" for why, n in found.dropped.items() if n)
    if not found.frames:
        raise UserError(f"No usable picture in {', '.join(map(str, paths))}{dropped}.")
    setting.cluster.say(f"{len(found.frames)} unlabelled pictures{dropped}.")
    return found.frames


def _fit_to_teacher(setting: Setting, recipe: Recipe, teacher: Teacher, relative: bool) -> Recipe:
    """The recipe without what this teacher cannot give."""
    wanted = {name: term for name, term in recipe.distil.hints.items() if term.weight != 0}
    hints = {name: term for name, term in wanted.items() if reads(name) in teacher.hint_maps}
    if missing := [name for name in wanted if name not in hints]:
        setting.cluster.say(f"{teacher.name} has no map for these hints: {', '.join(missing)}.")
    recipe = recipe.but(distil=recipe.distil.but(hints=hints))
    return without_mixing(recipe) if relative or teacher.card.relative else recipe


def _counts(recipe: Recipe, sizes: Sequence[int]) -> list[int]:
    """How many pictures of a batch come from each set: the labelled one, then the unlabelled."""
    total, share = recipe.batch_size, recipe.distil.unlabelled_share
    if len(sizes) == 1:
        return [total]
    if share == "auto":
        share = min(sizes[1] / sum(sizes), MOST_UNLABELLED)
    unlabelled = min(max(round(total * share), 1), total - 1)
    return [total - unlabelled, unlabelled]


def _teach_live(
    teacher: Teacher, student: ModelCard, hints_see_depth: bool, scale: float, batch: Batch
) -> Batch:
    factor = 1.0 if teacher.card.relative else depth_factor(student.focal, teacher.card.focal)
    measured = batch["depth"] / factor
    targets = teacher.teach(batch["image"], measured, hints_see_depth=hints_see_depth, scale=scale)
    return targets | {"pseudo": targets["pseudo"] * factor}


class StudentTask(Task):
    """Measured depth where there is some, the teacher's elsewhere, and hints throughout."""

    def __init__(
        self,
        network: DepthNetwork,
        recipe: Recipe,
        *,
        relative: bool,
        relative_teacher: bool,
        supervised: bool,
        teacher_channels: Mapping[str, int],
        live_teacher: Callable[[Batch], Batch] | None,
    ) -> None:
        distil = recipe.distil
        terms = {"pseudo": distil.pseudo, **distil.hints}
        super().__init__(network, recipe, relative, terms, supervised)
        self.relative_teacher, self.live_teacher = relative_teacher, live_teacher
        self.pseudo_objective = Objective(recipe.relative_loss if relative_teacher else recipe.loss)
        self.hints = nn.ModuleDict(
            {
                name: HINTS[name](network, teacher_channels[reads(name)], **term.options)
                for name, term in distil.hints.items()
            }
        )

    @property
    def is_replayable(self) -> bool:
        return self.live_teacher is None and super().is_replayable

    def add_targets(self, batch: Batch) -> Batch:
        if self.live_teacher is not None:
            batch = batch | self.live_teacher(batch)
        batch["pseudo"] = shrink_depth(batch["pseudo"], self.grid)
        batch["taught"] = batch["pseudo"].sign()
        if not self.recipe.distil.complete:
            batch["pseudo"] *= batch["depth"].amax((1, 2, 3), keepdim=True) == 0
        return batch

    def forward(self, batch: Batch, position: Position) -> dict[str, Tensor]:
        outputs = self.predict(batch)
        prediction = resize(outputs.depth, self.grid)
        measured = shrink_depth(batch["depth"], self.grid)
        pseudo = batch["pseudo"] * (measured == 0)
        # Each side counts by its pixels, as if the two formed one dense target.
        share = pseudo.sign().sum() / (pseudo + measured).sign().sum().clamp_min(1)
        measures: Measures = {
            name: partial(_scaled, measure, 1 - share)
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
        cells = self.hints[name](outputs, batch[reads(name)]).float()
        return masked_mean(cells, (regrid(batch["taught"], cells.shape[2:]) > 0.5).float())


def _scaled(measure: Callable[[], Tensor], factor: Tensor) -> Tensor:
    return measure() * factor
