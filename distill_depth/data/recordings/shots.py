"""What every kind of recording is read into."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distill_depth.camera import Camera


class Shot(NamedTuple):
    """One moment, decoded only if it is kept."""

    seconds: float
    colour: Callable[[], np.ndarray]
    depth: Callable[[], np.ndarray] | None = None
    """Float32 metres in the colour camera's view, with 0 for holes."""


@dataclass
class Recording:
    shots: Iterator[Shot]
    camera: Camera | None
    notes: list[str]
    """What was taken from where, for the user. Reading the shots may add to it."""
    left_out: Counter[str] = field(default_factory=Counter)
