"""Decoding on every core. OpenCV and NumPy release the interpreter lock, so threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

import cv2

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


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, in order, holding only a few results at a time."""
    threads = core_count()
    with closing(in_background(work, items, threads, ahead=2 * threads)) as futures:
        for future in futures:
            yield future.result()
