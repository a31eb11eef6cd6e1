"""Pairing two streams by time."""

import re
from collections.abc import Sequence

import numpy as np

MAX_GAP_SECONDS = 0.02

_TIMESTAMP = re.compile(r"\d+\.\d{2,}|\d{13,}")


def seconds_in(stem: str) -> float | None:
    """The timestamp in a file name: decimal seconds, or Unix time in ms, µs or ns."""
    if not (found := _TIMESTAMP.search(stem)):
        return None
    value = float(found[0])
    while 1e11 < value < 1e21:
        value /= 1000
    return value


def nearest(times: Sequence[float], among: Sequence[float]) -> np.ndarray:
    """For each of `times`, the position of the closest of `among`."""
    order = np.argsort(among, kind="stable")
    ordered = np.asarray(among)[order]
    return order[np.searchsorted(ordered[:-1] + np.diff(ordered) / 2, times)]


def pair_by_time(colour: Sequence[float], depth: Sequence[float]) -> list[tuple[int, int]]:
    """Positions of frames that are each other's nearest and at most MAX_GAP_SECONDS apart."""
    if not colour or not depth:
        return []
    back = nearest(depth, colour)
    return [
        (c, d)
        for c, d in enumerate(nearest(colour, depth).tolist())
        if back[d] == c and abs(colour[c] - depth[d]) <= MAX_GAP_SECONDS + 1e-6
    ]
