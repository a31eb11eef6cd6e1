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
    # Under a bare `srun`, the user says where the processes meet, as torch requires.
    slurm = "WORLD_SIZE" not in os.environ and "MASTER_ADDR" in os.environ
    names = (
        ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID")
        if slurm
        else ("RANK", "WORLD_SIZE", "LOCAL_RANK")
    )
    found = Place(
        *(int(os.environ.get(name, usual)) for name, usual in zip(names, Place(), strict=True))
    )
    return found if found.processes > 1 else Place()


def tune_process() -> None:
    """Speed up a process that does nothing but this library's work, as the command line does."""
    # torch makes millions of lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":  # or every large tensor page-faults at every step
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
