"""Named loss terms, each with its own weight, start and stop."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from distill_depth.config import Term
from distill_depth.errors import UserError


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
