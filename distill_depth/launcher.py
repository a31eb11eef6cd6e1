"""This process's place among those that `torchrun` or `accelerate launch` started."""

import os
from typing import NamedTuple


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
