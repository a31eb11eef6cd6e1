"""What a layout is given, and the helpers that all layouts share."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from distill_depth.data.frames import SPLITS, DataSet, Frame
from distill_depth.data.pairs import Camera, PairFrame
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units
from distill_depth.io.folders import list_files, without_suffix

NYU_CAMERA = Camera(518.8579, 640)
MAX_TEXT_BYTES = 2**31

# Earlier names win where a scene has several such folders.
COLOUR_FOLDERS = ("rgb", "color", "colour", "images", "image", "rgbs", "colors", "imgs", "img")
DEPTH_FOLDERS = ("aligned_depth", "depth", "depths", "depth_maps", "depth_map", "depthmaps")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_SCENE = {*COLOUR_FOLDERS, *DEPTH_FOLDERS, *SPLIT_WORDS, "nyu2_test", ".."}


class Pack(NamedTuple):
    """A public data set whose file names give away its units, however it is listed."""

    pattern: re.Pattern[str]
    scale: float
    camera: Camera | None
    protocol: str


PACKS = (
    Pack(re.compile(r"(^|/)nyu2_train/[^/]+/\d+\.jpg\n"), 255 / 10, NYU_CAMERA, "nyu"),
    Pack(re.compile(r"(^|/)(\d{5})_colors\.png\n(.*/)?\2_depth\.png$"), 1000, NYU_CAMERA, "nyu"),
    Pack(re.compile(r"\n(.*/)?sync_depth_\d{5}\.png$"), 1000, NYU_CAMERA, "nyu"),
    Pack(re.compile(r"\n.*proj_depth/"), 256, None, "kitti"),
)


@dataclass
class Source:
    """A file or folder to read as a data set, with what the user has said about it."""

    path: Path
    root: Path
    """The absolute folder that `files` and frames' names are relative to."""
    units: Units = field(default_factory=Units)
    camera: Camera | None = None

    @cached_property
    def files(self) -> list[str]:
        """Everything at or below `path`, without stray system files."""
        place = self.relative(self.path)
        if not self.path.is_dir():
            return [place]
        return [file if place == "." else f"{place}/{file}" for file in list_files(self.path)]

    def at(self, path: Path) -> "Source":
        return replace(self, path=path)

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    def absolute(self, file: str) -> str:
        return os.path.normpath(f"{self.root}/{file}")

    def pair(
        self,
        colour: str,
        depth: str,
        *,
        scene: str | None = None,
        scale: float | None = None,
        camera: Camera | None = None,
        kind: type[PairFrame] = PairFrame,
    ) -> PairFrame:
        """A frame of two `files`. The user's scale and camera win over those given here."""
        colour_path, depth_path = self.absolute(colour), self.absolute(depth)
        if pack := _pack_of(colour_path, depth_path):
            scale, camera = pack.scale, camera or pack.camera
        units = _with_layout_scale(self.units, scale) if scale else self.units
        scene = scene or scene_of(colour.rpartition("/")[0])
        return kind(name_of(colour), scene, colour_path, depth_path, units, self.camera or camera)

    def dataset(
        self,
        frames: Iterable[tuple[str, Frame]],
        protocol: str | None = None,
        unpaired: Iterable[str] = (),
    ) -> DataSet | None:
        """A data set of (split, frame) items, or None if there are none."""
        splits: dict[str, list[Frame]] = {split: [] for split in SPLITS}
        for split, frame in frames:
            splits[split].append(frame)
        first = next((frames[0] for frames in splits.values() if frames), None)
        if first is None:
            return None
        if isinstance(first, PairFrame) and (pack := _pack_of(first.colour, first.depth)):
            # Another camera's frames under NYU's file names must not get NYU's crop and range.
            own = pack.camera and first.camera and abs(first.camera.fx - pack.camera.fx) > 1
            protocol = None if own else pack.protocol
        return DataSet(
            str(self.path),
            {split: frames for split, frames in splits.items() if frames},
            protocol,
            self.units.min_depth,
            self.units.max_depth,
            unpaired=[self.absolute(file) for file in unpaired],
        )


def name_of(file: str) -> str:
    return without_suffix(file).replace("../", "")


@cache
def scene_of(folder: str) -> str | None:
    return "/".join(part for part in folder.split("/") if part.lower() not in _NO_SCENE) or None


def split_of(file: str) -> str:
    """The split that a folder on the way to this file is named after, or else train."""
    folders = file.lower().split("/")[:-1]
    named = (SPLIT_WORDS.get(folder.removeprefix("nyu2_")) for folder in folders)
    return next(filter(None, named), "train")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f"{path} is past the limit of {MAX_TEXT_BYTES // 2**30} GB for a list.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _pack_of(colour: str, depth: str) -> Pack | None:
    both = f"{colour}\n{depth}".replace(os.sep, "/")
    if not any(word in both for word in ("nyu2_", "_colors", "sync_depth", "proj_depth")):
        return None
    return next((pack for pack in PACKS if pack.pattern.search(both)), None)


@cache
def _with_layout_scale(units: Units, scale: float) -> Units:
    return replace(units, layout_scale=scale)
