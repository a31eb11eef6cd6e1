"""What is learnt. A task turns a batch into named loss terms; one loop serves them all."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from distill_depth.config import Recipe, Term
from distill_depth.errors import UserError
from distill_depth.losses import HINTS, LOSSES, Hint
from distill_depth.losses.depth import log_error, masked_mean, trim
from distill_depth.losses.relative import affine_error
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.parts import regrid, resize, shrink_depth
from distill_depth.registry import typed_options
from distill_depth.training import augment
from distill_depth.training.frozen import colour_maps
from distill_depth.training.objective import Objective, Position
from distill_depth.training.sources import Batch

Measures = dict[str, Callable[[], Tensor]]


class Task(nn.Module):
    """Supervised training of `network`. Subclasses add terms."""

    def __init__(
        self,
        network: DepthNetwork,
        recipe: Recipe,
        relative: bool = False,
        more_terms: Mapping[str, Term] | None = None,
        supervised: bool = True,
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.relative = network, recipe, relative
        self.losses = recipe.relative_loss if relative else recipe.loss
        self.objective = Objective({**(self.losses if supervised else {}), **(more_terms or {})})
        self.run = torch.compile(network.run) if recipe.compile else network.run
        self.grid = [-(-side // recipe.loss_stride) for side in recipe.model.size]

    @property
    def is_replayable(self) -> bool:
        """Whether every pass launches the same kernels. A user's own parts may decide in Python."""
        recipe = self.recipe
        losses = [LOSSES[name] for name in (*recipe.loss, *recipe.relative_loss)]
        homes = {
            getattr(part, "__module__", "").partition(".")[0] for part in (*self.modules(), *losses)
        }
        return recipe.replay and not recipe.compile and homes <= {"distill_depth", "timm", "torch"}

    def prepare(self, batch: Batch) -> Batch:
        """Augment, in full precision and with no gradient."""
        recipe = self.recipe
        if "image" in batch:  # cached encoder features are real views already
            batch = self.add_targets(augment.warp(batch, recipe.model.size, recipe.augment))
            batch = augment.mix(batch, recipe.augment.mix)
            image = augment.recolour(batch["image"], recipe.augment)
            batch["image"] = image.contiguous(memory_format=torch.channels_last)
        if recipe.model.depth_input == "optional":
            batch["given"] = augment.thin(batch["depth"], recipe.thinning)
        elif recipe.model.depth_input == "required":
            batch["given"] = batch["depth"]
        return batch

    def add_targets(self, batch: Batch) -> Batch:
        """Targets that are computed live, from the warped picture before it is distorted."""
        return batch

    def predict(self, batch: Batch) -> Outputs:
        if "image" in batch:
            return self.run(batch["image"], batch.get("given"))
        image, maps = colour_maps(batch, self.recipe.model.size)
        return self.run(image, batch.get("given"), maps)

    def forward(self, batch: Batch, position: Position) -> dict[str, Tensor]:
        return self.objective(self.measures(self.predict(batch), batch), position)

    def measures(self, outputs: Outputs, batch: Batch) -> Measures:
        prediction = resize(outputs.depth, self.grid)
        return self.depth_measures(prediction, shrink_depth(batch["depth"], self.grid), self.losses)

    @staticmethod
    def depth_measures(prediction: Tensor, target: Tensor, terms: Mapping[str, Term]) -> Measures:
        return {
            name: partial(LOSSES[name], prediction, target, **term.options)
            for name, term in terms.items()
        }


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


def reads(hint: str) -> str:
    """Which of the teacher's maps a hint is given."""
    return getattr(HINTS[hint], "reads", Hint.reads)


def check_terms(recipe: Recipe, with_hints: bool) -> None:
    """Refuse unknown names and options now, rather than after minutes of caching."""
    hints = recipe.distil.hints if with_hints else {}
    for terms, registry in (recipe.loss, LOSSES), (recipe.relative_loss, LOSSES), (hints, HINTS):
        for name, term in terms.items():
            try:
                inspect.signature(registry[name]).bind(None, None, **term.options)
                typed_options(registry[name], term.options)
            except TypeError as error:
                raise UserError(f"The options of the term '{name}' do not fit: {error}.") from None
