"""What the names of folders and files say: which is colour or depth, the scene and the split."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from distill_depth.data.frames import SPLITS
from distill_depth.io.depth_files import DepthKind
from distill_depth.io.folders import without_suffix

# Earlier names win where a scene has several such folders.
COLOUR_FOLDERS = ("rgb", "color", "colour", "images", "image", "rgbs", "colors", "imgs", "img")
DEPTH_FOLDERS = (
    "aligned_depth",
    "depth",
    "depths",
    "depth_maps",
    "depth_map",
    "depthmaps",
    "groundtruth_depth",
    "disparity",
    "disp",
)
MASK_FOLDERS = ("depth_mask", "depth_masks", "valid", "valid_mask", "valid_masks")
_SPLIT_WORDS = {
    "train": "train(ing)?",
    "val": "val|valid|validation|dev",
    "test": "test(ing)?|eval(uation)?|h[oe]ld.?out",
}
_SPLIT = re.compile(
    "(nyu2_)?(" + "|".join(f"(?P<{split}>{words})" for split, words in _SPLIT_WORDS.items()) + ")"
    r"([-_. ]?(set|data|split|images|frames|scenes|\d{4}))?"
)


def split_named(name: str) -> str | None:
    """For `test`, `Test_set`, `holdout`, `val2017` and the like."""
    found = _SPLIT.fullmatch(name.lower())
    return found and next(split for split in SPLITS if found[split])


def split_in(name: str) -> str | None:
    """The split that any word of a name stands for, as in `eigen_test_files`."""
    return next(
        filter(None, map(split_named, re.findall(r"(?:h[oe]ld.?out|[a-z]+)", name.lower()))), None
    )


def split_of(file: str) -> str:
    """The split that a folder on the way to this file is named after, or else train."""
    return next(filter(None, map(split_named, file.split("/")[:-1])), "train")


def unstated_kind(file: str) -> DepthKind | None:
    """What a depth file's path shows it to hold, if that is not depth along the axis."""
    words = set(re.findall(r"[a-z]+", file.lower()))
    if words & {"disp", "disps", "disparity", "disparities", "inverse", "invdepth"}:
        return "disparity"
    return (
        "ray" if words & {"distance", "euclidean", "radial"} or "depth_meters.h" in file else None
    )


def name_of(file: str) -> str:
    return without_suffix(file).replace("../", "")


@cache
def scene_of(folder: str) -> str | None:
    roles = (*COLOUR_FOLDERS, *DEPTH_FOLDERS, "..")
    return (
        "/".join(p for p in folder.split("/") if p.lower() not in roles and not split_named(p))
        or None
    )


def folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def splits_of(files: Sequence[str]) -> list[str]:
    """Beside a folder that is named for training, even `test2` or `my_test` is no scene."""
    folders = {file.rpartition("/")[0] for file in files}
    loose = any(split_in(part) == "train" for folder in folders for part in folder.split("/"))
    named = {}
    for folder in folders:
        parts = folder.split("/")
        found = [*map(split_named, parts), *map(split_in, parts if loose else ())]
        named[folder] = next(filter(None, found), "train")
    return [named[file.rpartition("/")[0]] for file in files]
