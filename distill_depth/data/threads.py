"""Decoding on every core. OpenCV and NumPy release the interpreter lock, so threads suffice."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 8


def core_count() -> int:
    """The cores that this process may use, which in a container is not all of the machine's."""
    return min(cv2.getNumberOfCPUs(), os.cpu_count() or 1)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, in order, holding only a few results at a time."""
    threads = core_count()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), _AHEAD * threads):
            yield from pool.map(work, items[start : start + _AHEAD * threads])
