"""Overlapping the stages of a stream, in bounded memory."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TypeVar

from distill_depth.data.threads import in_background

Item = TypeVar("Item")
_BATCH_BYTES = 25_000_000


def prefetched(items: Iterator[Item], ahead: int = 2) -> Generator[Item]:
    """The same items, produced in another thread."""
    for future in in_background(lambda _: next(items, None), itertools.count(), ahead=ahead):
        if (item := future.result()) is None:
            return
        yield item


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items. If the source breaks off, what it gave until then comes first."""
    batch: list[Item] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def affordable(most: int, shape: Sequence[int]) -> int:
    """How many pictures of this shape go into a batch. Large ones cost memory."""
    return max(min(most, _BATCH_BYTES // math.prod(shape)), 1)


def batched_alike(
    items: Iterable[Item], most: int, view: Callable[[Item], tuple[Sequence[int], object]]
) -> Iterator[list[Item]]:
    """Batches of neighbours whose `view`, a picture's shape and its camera, is the same."""
    for (shape, _), alike in itertools.groupby(items, view):
        yield from batched(alike, affordable(most, shape))
