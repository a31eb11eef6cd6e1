"""Overlapping the stages of a stream in bounded memory. OpenCV and NumPy let threads run."""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

import cv2

from distill_depth.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may use, which in a container is not all of the machine's."""
    return min(cv2.getNumberOfCPUs(), os.cpu_count() or 1)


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


def in_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    failed: Callable[[Item, UserError], None] | None = None,
) -> Iterator[Result]:
    """`map`, in order, holding only a few results at a time. `failed` takes the bad items."""
    threads, waiting = core_count(), deque[Item]()
    items = (waiting.append(item) or item for item in items)  # type: ignore[func-returns-value]
    with closing(in_background(work, items, threads, ahead=2 * min(threads, 8))) as futures:
        for future in futures:
            item = waiting.popleft()
            try:
                yield future.result()
            except UserError as error:
                if failed is None:
                    raise
                failed(item, error)


_BATCH_BYTES = 25_000_000


def prefetched(items: Iterator[Item], ahead: int = 2) -> Generator[Item]:
    """The same items, produced in another thread."""
    for future in in_background(lambda _: next(items, None), itertools.count(), ahead=ahead):
        if (item := future.result()) is None:
            return
        yield item


def batched_alike(
    items: Iterable[Item], most: int, view: Callable[[Item], tuple[Sequence[int], object]]
) -> Iterator[list[Item]]:
    """Batches of neighbours whose `view`, a picture's shape and its camera, is the same.

    Large pictures make smaller batches. If the source breaks off, what it gave comes first.
    """
    batch: list[Item] = []
    try:
        for item in items:
            if batch and view(item) != view(batch[0]):
                yield batch
                batch = []
            batch.append(item)
            if len(batch) >= min(most, _BATCH_BYTES // math.prod(view(item)[0])):
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
