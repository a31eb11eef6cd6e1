"""What belongs to the whole process: its place under a launcher, and tuning it may ask for."""

import atexit
import ctypes
import gc
import os
import platform
from typing import NamedTuple

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class Place(NamedTuple):
    rank: int = 0
    processes: int = 1
    local_rank: int = 0
    """Its rank on its own machine, which picks its GPU."""


def place() -> Place:
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if processes == 1:
        return Place()
    return Place(
        int(os.environ.get("RANK", "0")), processes, int(os.environ.get("LOCAL_RANK", "0"))
    )


def tune_process() -> None:
    """Speed up a process that does nothing but this library's work, as the command line does."""
    # torch makes millions of lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":  # or every large tensor page-faults at every step
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
