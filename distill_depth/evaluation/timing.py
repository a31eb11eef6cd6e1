"""Latency and memory of a Predictor, on this machine."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

FRAME_SIZE = (480, 640)

_MEMORY_PROBE = """
import sys, numpy, psutil, distill_depth
predictor = distill_depth.load(sys.argv[1], sys.argv[2] or None, sys.argv[3])
size = int(sys.argv[4]), int(sys.argv[5])
depth = numpy.ones(size) if predictor.card.depth_input == "required" else None
for _ in range(2):
    predictor.predict(numpy.zeros((*size, 3), numpy.uint8), depth)
print(psutil.Process().memory_info().rss)
"""


def time_side_by_side(
    calls: Mapping[str, Callable[[], object]], seconds: float
) -> dict[str, dict[str, float]]:
    """Median and 95th-percentile milliseconds of each call, given about `seconds` each.

    The calls take turns in bursts, so that a drifting machine treats them alike.
    """
    rounds = 5
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            # Warm the caches, and let the last runtime's workers fall asleep.
            _repeat(call, seconds / rounds / 4)
            times[name] += _repeat(call, seconds / rounds)
    return {
        name: {"median_ms": float(np.median(each)), "p95_ms": float(np.percentile(each, 95))}
        for name, each in times.items()
    }


def _repeat(call: Callable[[], object], seconds: float) -> list[float]:
    marks = [time.perf_counter()]
    while len(marks) == 1 or marks[-1] < marks[0] + seconds:
        call()
        marks.append(time.perf_counter())
    return (np.diff(marks) * 1000).tolist()


def resident_megabytes(
    model: str | Path, device: str | None, runtime: str, size: tuple[int, int]
) -> float | None:
    """All that a fresh Python process holds once it has predicted, its libraries included.

    None if the model loads only in this process, as one with a user's own parts does.
    """
    arguments = [str(model), device or "", runtime, *map(str, size)]
    probe = subprocess.run([sys.executable, "-c", _MEMORY_PROBE, *arguments], capture_output=True)
    return None if probe.returncode else int(probe.stdout.split()[-1]) / 1e6
