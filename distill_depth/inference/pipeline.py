"""Overlapping the stages of a stream, in bounded memory."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import TypeVar

from distill_depth.data.threads import in_background

Item = TypeVar("Item")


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
