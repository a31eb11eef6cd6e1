"""Finding pictures and video frames for a teacher to label."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import Frame, Sample, named_uniquely
from distill_depth.data.layouts.cameras import CameraFiles
from distill_depth.data.layouts.manifest import manifest_above, stated_camera
from distill_depth.data.layouts.names import DEPTH_FOLDERS, MASK_FOLDERS
from distill_depth.data.likeness import SAME_PICTURE, SAME_PLACE, agreement, closest
from distill_depth.data.pairs import upright_camera
from distill_depth.data.recordings.unpacking import is_recording, unpacked
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike, as_paths, list_files, without_suffix
from distill_depth.io.outputs import is_marked
from distill_depth.io.pictures import (
    PICTURE_SUFFIXES,
    Header,
    decode_picture,
    read_header,
    unread_kinds,
)
from distill_depth.io.video import VIDEO_SUFFIXES, moments, read_moment
from distill_depth.progress import say

HELD_OUT = "match a validation or test frame"
REPEATED = "nearly repeat an earlier video frame"
UNREADABLE = "cannot be read"
DEPTH_MAP = "are depth maps"
OWN_OUTPUT = "are this product's own outputs"

_MOMENTS = 6000
"""A video is looked at ten times a second, or less often where that would give more than this."""
# A frame whose pattern agrees this well with one of those lately kept shows nothing new.
_SAME_VIEW, _REMEMBERED_FRAMES = 0.9, 64
_CHUNK = 8192


class Unlabelled(NamedTuple):
    frames: list[Frame]
    dropped: dict[str, int]
    """Counts by reason. Each reason completes the sentence "N pictures ..."."""
    same_place: int = 0
    """How many of those kept are other views of a held-out frame's place."""


@dataclass(frozen=True, slots=True)
class PhotoFrame(Frame):
    picture: str
    camera: Camera | None = None
    """That of the data set or camera file around it, which it may not be from."""

    @property
    def files(self) -> Sequence[str]:
        return (self.picture,)

    def read(self) -> Sample:
        return self.read_reduced(0)

    def read_reduced(self, side: int) -> Sample:
        header = read_header(self.picture)
        if header.is_output:
            raise UserError(f"{self.picture} is an output of distill-depth, not a photo.")
        return _pinhole(decode_picture(self.picture, header, side), header, self.camera)


@dataclass(frozen=True, slots=True)
class VideoFrame(Frame):
    video: str
    stamp: int
    per_second: int
    camera: Camera | None = None

    @property
    def files(self) -> Sequence[str]:
        return (self.video,)

    def read(self) -> Sample:
        rgb = read_moment(self.video, self.stamp, self.per_second)
        return _pinhole(rgb, Header(rgb.shape[:2], 1, None, ""), self.camera)


class CamerasAround:
    """For loose pictures, the camera that a file beside them or their data set states."""

    def __init__(self) -> None:
        self._files = cache(lambda folder: CameraFiles(Path(folder).parent))
        self._stated = cache(
            lambda folder: (f := manifest_above(Path(folder, "picture"))) and stated_camera(f)
        )

    def __call__(self, picture: str) -> Camera | None:
        folder = os.path.dirname(picture)  # noqa: PTH120
        return self._stated(folder) or (
            (found := self._files(folder).find(picture)) and found.camera
        )


def fitting_camera(camera: Camera | None, header: Header) -> Camera | None:
    """A camera from around a picture, unless its size or EXIF shows it to be another's."""
    if camera is None or (header.focal and camera.width not in (None, header.size[1])):
        return None
    try:
        return upright_camera(camera, header, "")
    except UserError:
        return None


def _pinhole(rgb: np.ndarray, header: Header, around: Camera | None) -> Sample:
    if camera := fitting_camera(around, header):
        return Sample(camera.undistorted(rgb), None, camera.fx / (camera.width or 1))
    return Sample(rgb, None, header.focal)


def find_unlabelled(
    paths: PathLike | Sequence[PathLike], exclude: Sequence[Frame] = ()
) -> Unlabelled:
    """The frames in folders, pictures and videos, without copies of any in `exclude`.

    A bad file inside a folder is counted and left out. One that was named itself is an error.
    """
    listed = as_paths(paths)
    dropped: Counter[str] = Counter()
    seen: set[str] = set()
    found = [f for path in listed for f in _frames_in(Path(path).expanduser(), seen, dropped)]
    held_out = fingerprints(exclude if found else ()).signatures
    kept, same_place = [], 0
    filmed: dict[str, deque[np.ndarray]] = defaultdict(partial(deque, maxlen=_REMEMBERED_FRAMES))
    for start in range(0, len(found), _CHUNK):
        frames = found[start : start + _CHUNK]
        digests, signatures = fingerprints(frames)
        for frame, own, digest, likeness in zip(
            frames, signatures, digests, closest(signatures, held_out)[0], strict=True
        ):
            if not digest:
                _report_unreadable(frame, dropped)
            elif likeness >= SAME_PICTURE:
                dropped[HELD_OUT] += 1
            elif isinstance(frame, VideoFrame) and _repeats(own, filmed[frame.video]):
                dropped[REPEATED] += 1
            else:
                kept.append(frame)
                same_place += int(likeness >= SAME_PLACE)
    if listed and not kept and not dropped[HELD_OUT]:
        raise UserError(f"No usable picture or video frame is in {', '.join(map(str, listed))}.")
    return Unlabelled(named_uniquely(kept), dict(+dropped), same_place)


def is_depth_map(file: str) -> bool:
    """By its path, for a picture that lies among a data set's files."""
    *folders, name = file.lower().split("/")
    named = {*folders} & {*DEPTH_FOLDERS, *MASK_FOLDERS[:2], "confidence"} or re.search(
        r"[-_.]depth([-_.]mask)?\.", name
    )
    return bool(named) and name.endswith((".png", ".tif", ".tiff"))


def _frames_in(path: Path, seen: set[str], dropped: Counter[str]) -> list[Frame]:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if is_recording(path):
        path = unpacked(path, with_depth=False)
    named_itself = not path.is_dir()
    folder, around = (path.parent if named_itself else path).resolve(), CamerasAround()
    suffixes = PICTURE_SUFFIXES + VIDEO_SUFFIXES
    files = [path.name] if named_itself else list_files(folder)
    dropped.update(unread_kinds(files))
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
                rate, stamps = moments(absolute, _MOMENTS)
                for slot, stamp in stamps.items():
                    moment = f"{slot // rate:06d}" + (f"_{slot % rate}" if slot % rate else "")
                    frames.append(
                        VideoFrame(
                            f"{name}/{moment}", name, absolute, stamp, rate, around(absolute)
                        )
                    )
            elif is_depth_map(file) and not named_itself:
                dropped[DEPTH_MAP] += 1
            else:
                frames.append(
                    PhotoFrame(name, file.rpartition("/")[0] or None, absolute, around(absolute))
                )
                if named_itself:
                    frames[-1].read_reduced(64)
        except UserError as error:
            if named_itself:
                raise
            say(f"Warning: {error}")
            dropped[UNREADABLE] += 1
    return frames


def _repeats(own: np.ndarray, filmed: deque[np.ndarray]) -> bool:
    """Whether a frame is blank or like one lately kept; if not, it joins `filmed`."""
    if not own.any() or (filmed and agreement(own[None], np.array(filmed))[0].max() >= _SAME_VIEW):
        return True
    filmed.append(own)
    return False


def _report_unreadable(frame: Frame, dropped: Counter[str]) -> None:
    reason = OWN_OUTPUT if is_marked(Path(frame.files[0])) else UNREADABLE
    dropped[reason] += 1
    if reason == UNREADABLE and dropped[reason] <= 3:
        try:
            frame.read()
        except UserError as error:
            say(f"Warning: {error}")
