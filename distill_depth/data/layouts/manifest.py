"""dataset.yaml, and the Ultralytics depth YAML that it is a superset of."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
)

from distill_depth.camera import Camera
from distill_depth.data.frames import SPLITS, DataSet, Frame
from distill_depth.data.layouts.names import split_named, split_of
from distill_depth.data.layouts.source import Source
from distill_depth.errors import UserError, unknown_name
from distill_depth.io.camera_files import as_camera
from distill_depth.io.depth_files import DepthKind, Units
from distill_depth.io.folders import is_stray, read_text
from distill_depth.io.yaml_files import parse_yaml

ULTRALYTICS_SCALE = 1000
_ULTRALYTICS_KEYS = ("nc", "names", "channels", "download")
_LISTS_SPLITS = re.compile(rb"^(\xef\xbb\xbf)?[\"']?(train|test)(ing)?[\"']? *:", re.I | re.M)
# Ultralytics calls these sets' official test frames `val`.
_TESTED_ON_VAL = {"nyu": 654, "kitti": 652}
_LEVELS_ABOVE = 4

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Paths = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Pinhole(BaseModel, extra="forbid"):
    """In the pixels of the colour pictures, or of a picture `width` wide if they vary in size."""

    fx: Positive
    fy: Positive | None = None
    cx: float | None = None
    cy: float | None = None
    width: Positive | None = None
    height: Positive | None = None
    distortion: tuple[float, ...] = ()
    fisheye: bool = False


class Manifest(BaseModel):
    path: str = "."
    train: Paths = []
    val: Paths = []
    test: Paths = []
    depth_scale: Positive | None = None
    protocol: Annotated[str, StringConstraints(to_lower=True)] | None = None
    min_depth: Annotated[float, Field(ge=0)] | None = None
    max_depth: Positive | None = None
    intrinsics: Any = None
    depth_kind: Annotated[DepthKind | None, BeforeValidator(str.lower)] = None
    baseline: Positive | None = None
    disparity_offset: float = 0
    model_labelled: bool = False
    relative: bool = False
    registered: bool = False


def find_manifest(path: Path) -> Path | None:
    if not path.is_dir():
        return path if path.suffix.lower() in (".yaml", ".yml") else None
    files = [f for f in sorted(path.iterdir()) if f.suffix.lower() in (".yaml", ".yml")]
    files = [file for file in files if not is_stray(file.name)]
    named = [file for file in files if file.stem.lower() == "dataset"]
    # Under another name, only a file that lists splits is taken: it may be a camera's calibration.
    listing = named or [
        file for file in files if file.is_file() and _LISTS_SPLITS.search(file.read_bytes())
    ]
    if len(listing) > 1:
        raise UserError(f"{path} holds {' and '.join(f.name for f in listing)}. Give one of them.")
    return listing[0] if listing else None


def manifest_above(path: Path) -> Path | None:
    """The dataset.yaml of the data set that a folder, a list or a picture lies in."""
    folders = Path(os.path.abspath(path)).parents[:_LEVELS_ABOVE]  # noqa: PTH100 (keeps links)
    files = (folder / name for folder in folders for name in ("dataset.yaml", "dataset.yml"))
    return next((file for file in files if file.is_file()), None)


def stated_camera(file: Path) -> Camera | None:
    return _parse(file)[0].intrinsics


def stated_scale(file: Path) -> float | None:
    return _parse(file)[0].depth_scale


def read_part(file: Path, source: Source, recognise: Callable[[Source], DataSet]) -> DataSet:
    """A folder or list inside the data set that `file` describes keeps what that states."""
    manifest, is_ultralytics = _parse(file)
    inner = _stated(file, manifest, is_ultralytics, source)
    part = recognise(replace(inner, camera=None, spare_camera=manifest.intrinsics))
    root, place = _root(file, manifest).resolve(), source.path
    named = [
        s
        for s in SPLITS
        for entry in getattr(manifest, s)
        if place.is_relative_to(_path(root, entry)) and entry != "."
    ]
    around = named[0] if named else split_of(f"{os.path.relpath(place, file.parent.resolve())}/")
    splits = {around: part.splits["train"]} if list(part.splits) == ["train"] else part.splits
    return _described(part, manifest, splits)


def _stated(file: Path, manifest: Manifest, is_ultralytics: bool, source: Source) -> Source:
    scale, origin = (
        (source.units.scale, source.units.origin)
        if source.units.scale
        else (manifest.depth_scale, str(file))
    )
    stereo = manifest.depth_kind, manifest.baseline, manifest.disparity_offset
    units = Units(scale, None, manifest.min_depth, manifest.max_depth, *stereo, origin)
    if is_ultralytics:  # its scale is for PNG files only
        units = replace(units, scale=None, integer_scale=scale or ULTRALYTICS_SCALE)
    return replace(source, units=units, camera=manifest.intrinsics)


def _described(part: DataSet, manifest: Manifest, splits: dict[str, Sequence[Frame]]) -> DataSet:
    flags = manifest.model_dump(include={"model_labelled", "relative", "registered"})
    return replace(part, splits=splits, protocol=manifest.protocol or part.protocol, **flags)


def read_manifest(file: Path, source: Source, recognise: Callable[[Source], DataSet]) -> DataSet:
    """`recognise` reads each folder or list that the file names."""
    manifest, is_ultralytics = _parse(file)
    root = _root(file, manifest).resolve()
    inner = replace(
        _stated(file, manifest, is_ultralytics, source),
        path=root,
        root=root,
        by_folder=not (manifest.train or manifest.test),
    )
    named = [(split, _path(root, entry)) for split in SPLITS for entry in getattr(manifest, split)]
    for split, path in named:
        if not path.exists():
            raise UserError(f"{file}: '{split}' names {path}, which does not exist.")
    paths = dict.fromkeys([path for _, path in named] or [root])
    parts = {path: recognise(inner.at(path)) for path in paths}
    splits = {} if named else parts[root].splits
    for split, path in named:
        splits[split] = [*splits.get(split, ()), *_select(parts[path], split)]
    dataset = _described(next(iter(parts.values())), manifest, splits)
    for name, count in _TESTED_ON_VAL.items() if is_ultralytics and "test" not in splits else ():
        if name in f"{file.stem} {manifest.path}".lower() and "val" in splits:
            splits["test"] = splits.pop("val")
            dataset.protocol = dataset.protocol or (name if len(splits["test"]) == count else None)
    unpaired = [lone for part in parts.values() for lone in part.unpaired]
    return replace(
        dataset, layout="ultralytics" if is_ultralytics else "dataset.yaml", unpaired=unpaired
    )


def _select(part: DataSet, split: str) -> Sequence[Frame]:
    """All of a folder or list, unless it has several splits of its own."""
    return next(iter(part.splits.values())) if len(part.splits) == 1 else part.split(split)


def _path(folder: Path, entry: str) -> Path:
    return folder / Path(entry.replace("\\", "/")).expanduser()


def _root(file: Path, manifest: Manifest) -> Path:
    """Ultralytics resolves `path` against a datasets folder, which we can only look for."""
    here, above = file.parent, file.resolve().parent.parent
    entry = next(iter(manifest.train + manifest.val + manifest.test), ".")
    candidates = [_path(here, manifest.path)]
    if manifest.path != ".":
        bases = (here / "datasets", above, above / "datasets")
        candidates += [*(_path(base, manifest.path) for base in bases), here]
    return next((root for root in candidates if _path(root, entry).exists()), candidates[0])


def _parse(file: Path) -> tuple[Manifest, bool]:
    given = parse_yaml(read_text(file), file, as_text=True)
    if not isinstance(given, dict):
        raise UserError(f"{file} must hold lines such as 'train: train.txt'.")
    is_ultralytics = "nc" in given or "names" in given
    given = {split_named(str(key)) or str(key).lower(): value for key, value in given.items()}
    for key in given:
        if key not in (*Manifest.model_fields, *_ULTRALYTICS_KEYS):
            raise UserError(f"{file}: {unknown_name('key', key, Manifest.model_fields)}")
    try:
        stated = {key: value for key, value in given.items() if value not in ("", "null", "~")}
        manifest = Manifest.model_validate(stated)
        if isinstance(camera := manifest.intrinsics, dict):
            manifest.intrinsics = Camera(**dict(Pinhole.model_validate(camera)), origin=str(file))
    except ValidationError as error:
        fault = error.errors()[0]
        setting = ".".join(map(str, ("intrinsics",) * (error.title == "Pinhole") + fault["loc"]))
        raise UserError(f"{file}: {setting} is {fault['input']!r:.80}. {fault['msg']}.") from error
    if isinstance(camera, str) and (file.parent / camera).is_file():
        manifest.intrinsics = as_camera(file.parent / camera)
    elif camera is not None and not isinstance(camera, dict):
        try:
            manifest.intrinsics = replace(as_camera(camera), origin=str(file))  # type: ignore[type-var]
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
    if (manifest.min_depth or 0) >= (manifest.max_depth or np.inf):
        raise UserError(f"{file}: min_depth must be below max_depth.")
    return manifest, is_ultralytics
