"""What is learnt. A task turns a batch into named loss terms; one loop serves them all."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from distill_depth.config.schema import AugmentConfig, Recipe, Term
from distill_depth.errors import UserError
from distill_depth.losses import HINTS, LOSSES
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.resampling import resize, shrink_depth
from distill_depth.models.sky import OUTDOORS, SKY, open_sky
from distill_depth.registry import typed_options
from distill_depth.training import augment
from distill_depth.training.batches import DEPTH, IMAGE, Batch
from distill_depth.training.views import warp


class Position(NamedTuple):
    """How far a run has come."""

    step: int
    share: float
    epoch: float
    left: Tensor | None = None
    """1 - `share` on the device, where a replayed pass can read it."""

    def has_reached(self, moment: int | str) -> bool:
        if isinstance(moment, int):
            return self.step >= moment
        amount = float(moment.rstrip("%epochs "))
        return (100 * self.share if moment.endswith("%") else self.epoch) >= amount


class Objective(nn.Module):
    balance: Tensor

    def __init__(self, terms: Mapping[str, Term]) -> None:
        super().__init__()
        self.terms = {name: term for name, term in terms.items() if term.weight != 0}
        self.register_buffer("balance", torch.zeros(len(self.terms)))

    def applying(self, position: Position) -> list[str]:
        """The terms that have started and not stopped."""
        return [
            name
            for name, term in self.terms.items()
            if position.has_reached(term.start)
            and (term.stop is None or not position.has_reached(term.stop))
        ]

    def forward(
        self, measures: Mapping[str, Callable[[], Tensor]], position: Position
    ) -> dict[str, Tensor]:
        """The weighted value of each term that applies now. The others are not computed."""
        values: dict[str, Tensor] = {}
        for name in self.applying(position):
            slot, term, value = list(self.terms).index(name), self.terms[name], measures[name]()
            if term.weight == "balanced":
                first = next(iter(values.values()), value).detach()
                ratio = (first / value.detach()).nan_to_num(0, 0, 0)
                self.balance[slot] = torch.where(self.balance[slot] > 0, self.balance[slot], ratio)
                values[name] = value * self.balance[slot].clone()
            else:
                values[name] = value * term.weight
            if term.fade:
                left = 1 - position.share if position.left is None else position.left
                values[name] = values[name] * left
        if not values:
            raise UserError(
                f"No loss term applies at step {position.step}. Check the terms' weight, start "
                "and stop."
            )
        return values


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
        self.augment = without_metres(recipe.augment) if relative else recipe.augment
        self.size: Sequence[int] = recipe.model.size
        """Of this step's pictures."""
        self.focal: float | None = None
        """Of the model's camera, which turns of the view need."""
        typical = float(network.typical_log_depth)
        outdoors = recipe.sky and not relative and typical > OUTDOORS
        self.sky = math.exp(typical + SKY) if outdoors else None

    @property
    def grid(self) -> list[int]:
        return [-(-side // self.recipe.loss_stride) for side in self.size]

    def take_window(self, step: int) -> None:
        window, whole = (
            self.augment.windows[step % len(self.augment.windows)],
            self.recipe.model.size,
        )
        self.size = tuple(
            side if share == 1 else max(4 * round(side * share / 4), min(side, 32))
            for side, share in zip(whole, window, strict=True)
        )

    def with_sky(self, batch: Batch) -> Batch:
        if self.sky is None:
            return batch
        return batch | {DEPTH: batch[DEPTH] + self.sky * open_sky(batch[IMAGE], batch[DEPTH])}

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
        config = self.augment
        window = [own / whole for own, whole in zip(self.size, self.recipe.model.size, strict=True)]
        batch = warp(self.with_sky(batch), self.size, config, self.focal, window)
        batch = self.add_targets(batch)
        batch = augment.mix(batch, config.mix)
        image = augment.recolour(batch[IMAGE], config)
        return batch | {IMAGE: image.contiguous(memory_format=torch.channels_last)}

    def add_targets(self, batch: Batch) -> Batch:
        """Targets that are computed live, from the warped picture before it is distorted."""
        return batch

    def given_depth(self, batch: Batch) -> Tensor | None:
        """The network's depth input."""
        if self.recipe.model.depth_input == "optional":
            return augment.thin(batch[DEPTH], self.recipe.thinning)
        return batch[DEPTH] if self.recipe.model.depth_input == "required" else None

    def predict(self, batch: Batch) -> Outputs:
        return self.run(batch[IMAGE], self.given_depth(batch))

    def forward(self, batch: Batch, position: Position) -> dict[str, Tensor]:
        return self.objective(self.measures(self.predict(batch), batch), position)

    def measures(self, outputs: Outputs, batch: Batch) -> Measures:
        prediction = resize(outputs.depth, self.grid)
        return self.depth_measures(prediction, shrink_depth(batch[DEPTH], self.grid), self.losses)

    @staticmethod
    def depth_measures(prediction: Tensor, target: Tensor, terms: Mapping[str, Term]) -> Measures:
        return {
            name: partial(
                LOSSES[name], prediction, target, **typed_options(LOSSES[name], term.options)
            )
            for name, term in terms.items()
        }


def without_metres(config: AugmentConfig) -> AugmentConfig:
    """Relative depth has no scale or shift, so it cannot be mixed, turned or stepped through."""
    return config.but(mix=0, turn=None, dolly=0, widen=1)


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
