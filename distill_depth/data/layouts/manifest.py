"""dataset.yaml, and the Ultralytics depth YAML that it is a superset of."""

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
    model_validator,
)

from distill_depth.config.yaml_files import parse_yaml
from distill_depth.data.frames import SPLITS, DataSet, Frame
from distill_depth.data.layouts.source import Source, read_text
from distill_depth.data.pairs import Camera
from distill_depth.errors import UserError, unknown_name
from distill_depth.io.depth_files import Units
from distill_depth.io.folders import is_stray

ULTRALYTICS_SCALE = 1000
_ULTRALYTICS_KEYS = ("nc", "names", "channels", "download")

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

    @model_validator(mode="before")
    @classmethod
    def from_numbers(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        numbers = np.ravel(given.replace(",", " ").split() if isinstance(given, str) else given)
        if len(numbers) not in (4, 9):
            raise ValueError("give {fx, fy, cx, cy}, those four numbers, or the 3x3 matrix")
        four = numbers if len(numbers) == 4 else numbers[[0, 4, 2, 5]]
        return dict(zip(("fx", "fy", "cx", "cy"), four.tolist(), strict=True))


class Manifest(BaseModel):
    path: str = "."
    train: Paths = []
    val: Paths = []
    test: Paths = []
    depth_scale: Positive | None = None
    protocol: Annotated[str, StringConstraints(to_lower=True)] | None = None
    min_depth: Annotated[float, Field(ge=0)] | None = None
    max_depth: Positive | None = None
    intrinsics: Pinhole | None = None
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
    listing = named or [file for file in files if b"\ntrain:" in b"\n" + file.read_bytes()]
    if len(listing) > 1:
        raise UserError(f"{path} holds {' and '.join(f.name for f in listing)}. Give one of them.")
    return listing[0] if listing else None


def read_manifest(file: Path, source: Source, recognise: Callable[[Source], DataSet]) -> DataSet:
    """`recognise` reads each folder or list that the file names."""
    manifest, is_ultralytics = _parse(file)
    scale = source.units.scale or manifest.depth_scale
    units = Units(scale, None, manifest.min_depth, manifest.max_depth)
    if is_ultralytics:  # its scale is for PNG files only
        units = replace(units, scale=None, layout_scale=scale or ULTRALYTICS_SCALE)
    pinhole = manifest.intrinsics
    camera = Camera(pinhole.fx, pinhole.width) if pinhole else None
    root = _root(file, manifest).resolve()
    inner = Source(root, root, units, camera)
    named = [(split, _path(root, entry)) for split in SPLITS for entry in getattr(manifest, split)]
    for split, path in named:
        if not path.exists():
            raise UserError(f"{file}: '{split}' names {path}, which does not exist.")
    paths = dict.fromkeys([path for _, path in named] or [root])
    parts = {path: recognise(inner.at(path)) for path in paths}
    splits = {} if named else parts[root].splits
    for split, path in named:
        splits[split] = [*splits.get(split, ()), *_select(parts[path], split)]
    return DataSet(
        str(source.path),
        splits,
        manifest.protocol or next(iter(parts.values())).protocol,
        manifest.min_depth,
        manifest.max_depth,
        manifest.model_labelled,
        manifest.relative,
        registered=manifest.registered,
        layout="ultralytics" if is_ultralytics else "dataset.yaml",
        unpaired=[lone for part in parts.values() for lone in part.unpaired],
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
    for key in given:
        if key not in (*Manifest.model_fields, *_ULTRALYTICS_KEYS):
            raise UserError(f"{file}: {unknown_name('key', key, Manifest.model_fields)}")
    try:
        stated = {key: value for key, value in given.items() if value not in ("", "null", "~")}
        manifest = Manifest.model_validate(stated)
    except ValidationError as error:
        fault = error.errors()[0]
        setting = ".".join(map(str, fault["loc"]))
        raise UserError(f"{file}: {setting} is {fault['input']!r:.80}. {fault['msg']}.") from error
    if (manifest.min_depth or 0) >= (manifest.max_depth or np.inf):
        raise UserError(f"{file}: min_depth must be below max_depth.")
    return manifest, is_ultralytics
