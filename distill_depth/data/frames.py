"""What every layout is read into: samples, frames and data sets."""

import hashlib
import os
import re
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from distill_depth.errors import UserError
from distill_depth.io.folders import file_stamp
from distill_depth.io.threads import Item, Result, in_threads

SPLITS = ("train", "val", "test")
GAP = "gap"
"""The split of frames that lie between training and validation, and serve neither."""


class Sample(NamedTuple):
    rgb: np.ndarray
    """uint8 (H, W, 3), upright."""
    depth: np.ndarray | None = None
    """float32 (h, w) metres along the optical axis, of the same view; 0 is a hole."""
    focal: float | None = None
    """Horizontal focal length over the picture's width, if known."""


@dataclass(frozen=True, slots=True)
class Frame(ABC):
    """One picture of a data set, read on demand.

    Subclasses are dataclasses whose fields say all that decides what `read` returns.
    """

    name: str
    scene: str | None
    live: ClassVar[bool] = False
    """It may differ from one read to the next, and must be read in the caller's thread."""

    @abstractmethod
    def read(self) -> Sample: ...

    def read_reduced(self, side: int) -> Sample:
        """Like `read`, but free to shrink the picture to `side` pixels where that is quicker."""
        return self.read()

    @property
    def files(self) -> Sequence[str]:
        return ()

    @property
    def key(self) -> str:
        """Changes when the frame's files, or the way that they are read, change."""
        stamps = [os.path.exists(file) and file_stamp(file) for file in self.files]  # noqa: PTH110
        description = uuid.uuid4().hex if self.live else repr((self, stamps))
        return hashlib.blake2b(description.encode(), digest_size=16).hexdigest()


AnyFrame = TypeVar("AnyFrame", bound=Frame)


@dataclass
class DataSet:
    name: str
    splits: dict[str, Sequence[Frame]]
    protocol: str | None = None
    min_depth: float | None = None
    max_depth: float | None = None
    model_labelled: bool = False
    relative: bool = False
    """Depth holds inverse depth of unknown scale and shift."""
    live: bool = False
    """Frames may differ from one read to the next, so they must not be cached."""
    registered: bool = False
    """The user vouches that depth is registered to colour, whatever the check finds."""
    layout: str = ""
    unpaired: list[str] = field(default_factory=list)
    """Files that were left out for want of a partner."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Counts of all else that was passed by. Each reason completes "N ..."."""
    same_recording: bool = False
    """Its validation frames come from the recording or place that its training frames show."""
    parts: list["DataSet"] = field(default_factory=list)
    """The data sets that were mixed into this one, if several were."""

    def split(self, name: str) -> Sequence[Frame]:
        if not self.splits.get(name):
            present = ", ".join(split for split, frames in self.splits.items() if frames)
            raise UserError(f"{self.name} has no '{name}' frames. Its splits: {present or 'none'}.")
        return self.splits[name]


def room_of(scene: str | None) -> str | None:
    """NYU's kitchen_0028a and kitchen_0028b are two recordings of one room."""
    return scene and re.sub(r"(?<=_\d{4})[a-z](_out)?$", "", scene)


def groups(frames: Sequence[Frame]) -> list[int]:
    """For each frame, the number of its scene, or of its contiguous block if scenes are unknown."""
    by_scene = len({frame.scene for frame in frames}) > 1
    block = min(max(len(frames) // 50, min(len(frames) // 20, 8), 1), 60)
    numbers: dict[str | int, int] = {}
    return [
        numbers.setdefault((by_scene and room_of(frame.scene)) or position // block, len(numbers))
        for position, frame in enumerate(frames)
    ]


def named_uniquely(frames: Sequence[Frame]) -> list[Frame]:
    """The second frame of a name gets ~2 after it, and so on."""
    seen: Counter[str] = Counter()
    renamed = []
    for frame in frames:
        seen[frame.name] += 1
        count = seen[frame.name]
        renamed.append(frame if count == 1 else replace(frame, name=f"{frame.name}~{count}"))
    return renamed


def spread(frames: Sequence[Item] | np.ndarray, most: int) -> list[Item]:
    """At most `most` frames, evenly spaced."""
    count = min(most, len(frames))
    return [frames[(2 * step + 1) * len(frames) // (2 * count)] for step in range(count)]


def map_frames(work: Callable[[Frame], Result], frames: Sequence[Frame]) -> Iterator[Result]:
    """In threads, unless a user's Dataset may draw random numbers or hold one file handle."""
    return map(work, frames) if any(frame.live for frame in frames) else in_threads(work, frames)
