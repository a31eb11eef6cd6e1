"""Finding pictures and video frames for a teacher to label."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distill_depth.data.cache.store import Rows
from distill_depth.data.frames import Frame, Sample, named_uniquely
from distill_depth.data.layouts.source import DEPTH_FOLDERS
from distill_depth.data.likeness import SAME_VIEW, closest, fingerprints
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike, file_stamp, list_files, without_suffix
from distill_depth.io.pictures import PICTURE_SUFFIXES, decode_picture, read_header
from distill_depth.io.video import VIDEO_SUFFIXES, count_seconds, read_second
from distill_depth.progress import say

HELD_OUT = "match a validation or test frame"
REPEATED = "nearly repeat an earlier video frame"
UNREADABLE = "cannot be read"
DEPTH_MAP = "are depth maps"

_REMEMBERED_FRAMES = 64
_CHUNK = 8192


class Unlabelled(NamedTuple):
    frames: list[Frame]
    dropped: dict[str, int]
    """Counts by reason. Each reason completes the sentence "N pictures ..."."""


@dataclass(frozen=True, slots=True)
class PhotoFrame(Frame):
    picture: str

    @property
    def files(self) -> Sequence[str]:
        return (self.picture,)

    def read(self) -> Sample:
        return self.read_reduced(0)

    def read_reduced(self, side: int) -> Sample:
        header = read_header(self.picture)
        return Sample(decode_picture(self.picture, header, side), None, header.focal)


@dataclass(frozen=True, slots=True)
class VideoFrame(Frame):
    video: str
    second: int

    @property
    def files(self) -> Sequence[str]:
        return (self.video,)

    def read(self) -> Sample:
        return Sample(read_second(self.video, self.second))


def find_unlabelled(
    paths: PathLike | Sequence[PathLike], exclude: Sequence[Frame] = ()
) -> Unlabelled:
    """The frames in folders, pictures and videos, without those that look like one of `exclude`.

    A bad file inside a folder is counted and left out. One that was named itself is an error.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    dropped: Counter[str] = Counter()
    seen: set[str] = set()
    found = [f for path in listed for f in _frames_in(Path(path).expanduser(), seen, dropped)]
    held_out = fingerprints(exclude).signatures if found else np.zeros(0)
    kept: list[Frame] = []
    filmed: list[np.ndarray] = []
    for start in range(0, len(found), _CHUNK):
        frames = found[start : start + _CHUNK]
        digests, signatures = fingerprints(frames)
        leaks = closest(signatures, held_out)[0] >= SAME_VIEW
        for frame, own, digest, leak in zip(frames, signatures, digests, leaks, strict=True):
            if not digest:
                _report_unreadable(frame, dropped)
            elif leak:
                dropped[HELD_OUT] += 1
            elif isinstance(frame, VideoFrame) and _repeats(frame, own, filmed):
                dropped[REPEATED] += 1
            else:
                kept.append(frame)
    if listed and not kept and not dropped[HELD_OUT]:
        raise UserError(f"No usable picture or video frame is in {', '.join(map(str, listed))}.")
    return Unlabelled(named_uniquely(kept), dict(dropped))


def _frames_in(path: Path, seen: set[str], dropped: Counter[str]) -> list[Frame]:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    named_itself = not path.is_dir()
    folder = (path.parent if named_itself else path).resolve()
    suffixes = PICTURE_SUFFIXES + VIDEO_SUFFIXES
    files = [path.name] if named_itself else list_files(folder)
    if not (files := [file for file in files if file.lower().endswith(suffixes)]):
        raise UserError(f"{path} has no pictures or videos. These are read: {' '.join(suffixes)}")
    frames: list[Frame] = []
    for file in files:
        absolute, name = f"{folder}{os.sep}{file}", without_suffix(file)
        if absolute in seen:
            continue
        seen.add(absolute)
        try:
            if file.lower().endswith(VIDEO_SUFFIXES):
                seconds = range(_length(absolute))
                frames += [VideoFrame(f"{name}/{s:06d}", name, absolute, s) for s in seconds]
            elif file.lower().endswith(".png") and {*file.lower().split("/")} & {*DEPTH_FOLDERS}:
                dropped[DEPTH_MAP] += 1
            else:
                frames.append(PhotoFrame(name, file.rpartition("/")[0] or None, absolute))
                if named_itself:
                    frames[-1].read_reduced(64)
        except UserError as error:
            if named_itself:
                raise
            say(f"Warning: {error}")
            dropped[UNREADABLE] += 1
    return frames


def _length(video: str) -> int:
    def compute(_: Sequence[int]) -> dict[str, np.ndarray]:
        return {"seconds": np.array([count_seconds(video)])}

    rows = Rows("video lengths", {}, [f"{video}{file_stamp(video)}"], compute).fill()
    return int(rows.take([0])["seconds"][0])


def _repeats(frame: VideoFrame, own: np.ndarray, filmed: list[np.ndarray]) -> bool:
    """Whether a frame is blank or like one lately kept; if not, it joins `filmed`."""
    if frame.second == 0:
        filmed.clear()
    if not own.any() or closest(own[None], np.array(filmed))[0][0] >= SAME_VIEW:
        return True
    filmed.append(own)
    del filmed[:-_REMEMBERED_FRAMES]
    return False


def _report_unreadable(frame: Frame, dropped: Counter[str]) -> None:
    dropped[UNREADABLE] += 1
    if dropped[UNREADABLE] <= 3:
        try:
            frame.read()
        except UserError as error:
            say(f"Warning: {error}")
