"""Overlapping the stages of a stream, in bounded memory."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_background(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 1, ahead: int = 2
) -> Generator[Future[Result]]:
    """`map` in other threads, in order, at most `ahead` items in front of the reader."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft()
        yield from pending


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
