"""From whatever `--data` names to a `DataSet`."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from distill_depth.data.frames import DataSet, Frame, named_uniquely
from distill_depth.data.layouts import (
    captures,
    converted,
    kitti,
    lists,
    manifest,
    nyu,
    paired,
    sun,
    tum,
)
from distill_depth.data.layouts.source import Source
from distill_depth.data.recordings.unpacking import is_recording, unpacked
from distill_depth.data.synthetic.rooms import synthetic_rooms
from distill_depth.data.torch_data import from_items
from distill_depth.data.validation import with_validation
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units
from distill_depth.io.pictures import PICTURE_SUFFIXES
from distill_depth.registry import Registry

Layout = Callable[[Source], DataSet | None]
"""Reads a source, or returns None if the source is not in this layout."""

LAYOUTS: Registry[Layout] = Registry("layout")

# Most particular first. Users' own layouts are asked before any of these.
_BUILT_IN: dict[str, Layout] = {
    "lists": lists.list_files_layout,
    "sun-rgbd": sun.sun_rgbd,
    "tum": tum.tum,
    "middlebury": converted.middlebury,
    "hypersim": converted.hypersim,
    "nerfstudio": captures.nerfstudio,
    "realsense-viewer": captures.realsense_snapshots,
    "kitti": kitti.kitti,
    "nyu-mat": nyu.labelled_mat,
    "fastdepth": nyu.fastdepth,
    "nyu-raw": nyu.raw_dumps,
    "paired-folders": paired.paired_folders,
}
for _name, _layout in _BUILT_IN.items():
    LAYOUTS.register(_name)(_layout)


class NoPairs(UserError):
    """No layout found colour and depth that belong together."""


def open_data(data: Any, depth_scale: float | None = None) -> DataSet:
    """A path, "synthetic", "synthetic:N", a torch Dataset, a DataSet, or a list of those.

    Whatever has no validation split gets one out of its training frames.
    """
    return split_for_training(open_as_stored(data, depth_scale))


def split_for_training(stored: DataSet) -> DataSet:
    return _combine([with_validation(part) for part in stored.parts or [stored]])


def open_as_stored(data: Any, depth_scale: float | None = None) -> DataSet:
    """Like `open_data`, with only the splits that the data itself has."""
    return _combine(_parts(data, depth_scale))


def _parts(data: Any, depth_scale: float | None, mixed: bool = False) -> list[DataSet]:
    if depth_scale is not None and not 0 < depth_scale < math.inf:
        raise UserError(f"depth_scale must be a positive number, not {depth_scale}.")
    if isinstance(data, DataSet):
        return [data]
    if isinstance(data, str) and re.fullmatch(r"synthetic(:.*)?", data):
        return [synthetic_rooms(data)]
    if isinstance(data, str | os.PathLike):
        return [_open_path(Path(data).expanduser(), depth_scale, mixed)]
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise UserError(
            f"data must be a path or a Dataset with a length, not {type(data).__name__}."
        )
    if isinstance(data, list | tuple) and data and not isinstance(data[0], tuple):
        return [part for item in data for part in _parts(item, depth_scale, len(data) > 1)]
    return [from_items(data, depth_scale)]


def _open_path(path: Path, depth_scale: float | None, mixed: bool) -> DataSet:
    if not path.exists():
        raise UserError(f"The data set {path} does not exist.")
    if is_recording(path):
        dataset = _open_path(unpacked(path, True, None if mixed else depth_scale), None, False)
        return replace(dataset, name=str(path), layout="recording")
    root = (path if path.is_dir() else path.parent).resolve()
    # In a mix, the one --depth-scale is for those sets that state none.
    units = Units() if mixed or not depth_scale else Units(depth_scale, origin="--depth-scale")
    source = Source(
        root if path.is_dir() else root / path.name, root, units, spare_scale=depth_scale
    )
    if file := manifest.find_manifest(path):
        dataset = manifest.read_manifest(file, source, _recognise)
    elif file := manifest.manifest_above(path):
        dataset = manifest.read_part(file, source, _recognise)
    else:
        dataset = _recognise(source)
    splits = {split: named_uniquely(frames) for split, frames in dataset.splits.items()}
    return replace(dataset, name=str(path), splits=dict(splits))


def _recognise(source: Source) -> DataSet:
    for name in [*(name for name in LAYOUTS.names() if name not in _BUILT_IN), *_BUILT_IN]:
        counted = source.left_out.copy()
        if dataset := LAYOUTS[name](source):
            return replace(dataset, layout=name)
        source.left_out.clear()
        source.left_out.update(counted)
    pictures = [file for file in source.files if file.lower().endswith(PICTURE_SUFFIXES)]
    found = (
        f"{len(pictures)} pictures, such as {pictures[0]}, but" if pictures else "no pictures and"
    )
    raise NoPairs(
        f"The data set {source.path} is empty: it has {found} no colour and depth files that pair "
        "up. Put rgb/ beside depth/ with matching file names, or list the pairs in a text file."
    )


def _combine(parts: list[DataSet]) -> DataSet:
    if len(parts) == 1:
        return parts[0]
    if len({part.relative for part in parts}) > 1:
        relative = next(part.name for part in parts if part.relative)
        raise UserError(f"{relative} holds relative depth, which cannot be mixed with metres.")
    splits: dict[str, list[Frame]] = {}
    taken: set[str] = set()
    for number, part in enumerate(parts, 1):
        names = {frame.name for frames in part.splits.values() for frame in frames}
        prefix = f"{number}/" if names & taken else ""
        taken |= names
        for split, frames in part.splits.items():
            splits.setdefault(split, []).extend(
                replace(f, name=prefix + f.name, scene=f.scene and f"{number}/{f.scene}")
                for f in frames
            )
    # A mix is scored by a protocol only if every part asks for it, and within the widest range.
    protocols = {part.protocol for part in parts}
    nearest, farthest = [p.min_depth or 0 for p in parts], [p.max_depth or math.inf for p in parts]
    return DataSet(
        " + ".join(part.name for part in parts),
        dict(splits),
        protocols.pop() if len(protocols) == 1 else None,
        min(nearest) or None,
        max(farthest) if max(farthest) < math.inf else None,
        model_labelled=any(part.model_labelled for part in parts),
        relative=parts[0].relative,
        live=any(part.live for part in parts),
        layout=" + ".join(part.layout for part in parts),
        unpaired=[file for part in parts for file in part.unpaired],
        left_out=sum((part.left_out for part in parts), Counter()),
        same_recording=any(part.same_recording for part in parts),
        parts=parts,
    )
