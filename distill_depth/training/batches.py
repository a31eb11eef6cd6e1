"""Where batches come from: cached or live rows, in an order that depends only on the step."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import depth_factor
from distill_depth.data.cache.store import Arrays
from distill_depth.training.live import read_in_workers


class Kind(Enum):
    """What a map holds decides how it is warped, and whether the camera rule applies."""

    PICTURE = auto()
    """Colour from 0 to 1."""
    DEPTH = auto()
    """Metres as the model's camera would see them, with 0 for a hole."""
    FEATURE = auto()
    MASK = auto()


class Map(NamedTuple):
    name: str
    kind: Kind


IMAGE, DEPTH = Map("image", Kind.PICTURE), Map("depth", Kind.DEPTH)
Batch = dict[Map, Tensor]
"""(B, C, h, w) maps that all show the same view, each at its own resolution."""

# The rest of the device's memory is for the network.
_RESIDENT_SHARE = 0.3


@dataclass
class Table:
    """Rows that hold `maps`, a `crop`, and for each depth its `focal`, as `fit_sample` has them."""

    maps: Sequence[Map]
    rows: np.ndarray
    """Those that may be drawn."""
    take: Callable[[np.ndarray], Any]
    finish: Callable[[Any], Arrays] = dict
    """Makes rows of what `take` gave, which may have run in another process."""
    live: bool = False


@dataclass
class Sampler:
    """Endless shuffled passes over a table, `count` pictures at a time."""

    table: Table
    count: int
    focal: float | None
    device: torch.device
    seed: int
    workers: int | str = 0

    def stream(self, first: int = 0, stride: int = 1) -> Iterator[Batch]:
        """Every `stride`-th batch of the run from the `first`, counting over all processes."""
        table, numbers = self.table, itertools.count(first, stride)
        if resident := self._on_device():
            places = (upload({"at": self._places(number)}, self.device)["at"] for number in numbers)
            rows = ({name: values[at] for name, values in resident.items()} for at in places)
        else:
            draws = ((number, table.rows[self._places(number)]) for number in numbers)
            if table.live:
                taken = read_in_workers(table.take, draws, self.seed, self.workers)
            else:
                taken = (table.take(indices) for _, indices in draws)
            rows = (upload(table.finish(each), self.device) for each in taken)
        return (to_batch(each, table.maps, self.focal) for each in rows)

    def _places(self, number: int) -> np.ndarray:
        length = len(self.table.rows)
        places = (divmod(number * self.count + at, length) for at in range(self.count))
        return np.array([_shuffled(self.seed, epoch, length)[offset] for epoch, offset in places])

    def _on_device(self) -> dict[str, Tensor] | None:
        """All rows on the GPU, if they fit."""
        table = self.table
        if self.device.type != "cuda" or table.live:
            return None
        needed = len(table.rows) * sum(row.nbytes for row in table.take(table.rows[:1]).values())
        if needed > _RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            return None
        parts = np.array_split(table.rows, len(table.rows) // 64 + 1)
        chunks = [upload(table.finish(table.take(part)), self.device) for part in parts]
        return {name: torch.cat([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}


@lru_cache(8)
def _shuffled(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, length]).permutation(length)


def upload(arrays: Arrays, device: torch.device) -> dict[str, Tensor]:
    tensors = {name: torch.from_numpy(values) for name, values in arrays.items()}
    if device.type == "cuda":
        return {name: t.pin_memory().to(device, non_blocking=True) for name, t in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def to_batch(rows: Mapping[str, Tensor], maps: Sequence[Map], model_focal: float | None) -> Batch:
    """From rows, whose depths are true metres, to what a model with this camera trains on."""
    batch = {}
    for each in maps:
        stored = rows[each.name]
        values = (stored[:, None] if stored.ndim == 3 else stored.movedim(3, 1)).float()
        if each.kind is Kind.PICTURE:
            values /= 255
        elif each.kind is Kind.DEPTH:
            crop = rows["crop"]
            factor = depth_factor(rows[f"{each.name}/focal"], model_focal) * crop
            values = values / torch.where(factor.isnan(), crop, factor).view(-1, 1, 1, 1)
        batch[each] = values
    return batch
