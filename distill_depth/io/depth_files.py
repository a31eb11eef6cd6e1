"""Depth files: reading any format as metres, and writing 16-bit PNGs."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from distill_depth.errors import UserError
from distill_depth.io.pictures import check_pixels, decode, read_header, upright

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy", ".npz", ".pfm", ".h5", ".hdf5")
SATURATED = 65535
LARGEST_STORED = SATURATED - 1
_PNG_HEADER_BYTES = 33


class UnknownUnitsError(UserError):
    """Integer depth came without a scale."""


@dataclass(frozen=True, slots=True)
class Units:
    scale: float | None = None
    """Stored value per metre, as the user gave it."""
    layout_scale: float | None = None
    """What the layout prescribes for integer depth."""
    min_depth: float | None = None
    max_depth: float | None = None

    def metres(self, stored: np.ndarray, source: object) -> np.ndarray:
        """float32 metres, with every kind of hole set to 0."""
        scale = self.scale or (1.0 if stored.dtype.kind == "f" else self.layout_scale)
        if scale is None:
            raise UnknownUnitsError(
                f"{source} holds integers in an unknown unit. Give the stored value per metre as "
                "depth_scale in dataset.yaml or as --depth-scale: 1000 for millimetres."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            values = stored.astype(np.float32, order="C")
            depth = values / np.float32(scale)
        valid = (depth > 0) & np.isfinite(depth) & (values != SATURATED)
        if self.min_depth is not None:
            valid &= depth >= self.min_depth
        if self.max_depth is not None:
            valid &= depth <= self.max_depth
        depth[~valid] = 0
        return depth


def read_depth(path: str | Path, scale: float | None = None) -> np.ndarray:
    """float32 (h, w) metres, 0 for a hole. `scale` is the stored value per metre."""
    return Units(scale).metres(read_stored(path)[0], path)


def read_stored(path: str | Path) -> tuple[np.ndarray, bool]:
    """The (h, w) values in a depth file, and whether its own EXIF tag has turned them upright."""
    suffix = Path(path).suffix.lower()
    if suffix in _ARRAY_READERS:
        with reading(path):
            return one_channel(_ARRAY_READERS[suffix](path), path), False
    orientation = read_header(path).orientation
    stored = one_channel(decode(path, cv2.IMREAD_UNCHANGED), path)
    return upright(stored, orientation), orientation != 1


def one_channel(stored: np.ndarray, source: object) -> np.ndarray:
    if stored.ndim > 2:
        stored = stored.squeeze()
    grey_as_colour = stored.ndim == 3 and stored.shape[2] in (3, 4)
    if grey_as_colour and np.array_equal(stored[..., [0, 0]], stored[..., 1:3], equal_nan=True):
        stored = stored[..., 0]
    if stored.ndim != 2 or stored.dtype.kind not in "uif" or not stored.size:
        raise UserError(
            f"{source} holds {stored.dtype} values of shape {stored.shape}, but depth is one "
            "number for each pixel. A coloured preview of depth cannot be used."
        )
    return stored


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn what array libraries raise for a bad file into a message that names it."""
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise UserError(f"Cannot read {path}: {cause}.") from error


def _depth_entry(path: str | Path, names: Sequence[str]) -> str:
    named = [name for name in names if name.lower().removesuffix(".npy") in ("depth", "depths")]
    if len(named or names) != 1:
        raise UserError(f"{path} must hold one array, or one named 'depth'; it has {list(names)}.")
    return (named or names)[0]


def _read_npy(path: str | Path) -> np.ndarray:
    mapped = np.lib.format.open_memmap(path, mode="r")
    check_pixels(path, mapped.size)
    return np.array(mapped)


def _read_npz(path: str | Path) -> np.ndarray:
    npy = np.lib.format
    with (
        zipfile.ZipFile(path) as zipped,
        zipped.open(_depth_entry(path, zipped.namelist())) as file,
    ):
        first = npy.read_magic(file) == (1, 0)
        shape = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0]
        check_pixels(path, math.prod(shape))
        file.seek(0)
        return npy.read_array(file)


def _read_pfm(path: str | Path) -> np.ndarray:
    with Path(path).open("rb") as file:
        _, width, height = file.read(64).split()[:3]
    check_pixels(path, int(width) * int(height))
    return decode(path, cv2.IMREAD_UNCHANGED)


def _read_h5(path: str | Path) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        arrays = [name for name in file if isinstance(file[name], h5py.Dataset)]
        entry = file[_depth_entry(path, arrays)]
        check_pixels(path, entry.size)
        return np.asarray(entry)


_ARRAY_READERS = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".pfm": _read_pfm,
    ".h5": _read_h5,
    ".hdf5": _read_h5,
}


def png_scale(farthest: float) -> float:
    """Stored value per metre: millimetres, or the finest round step that reaches `farthest`."""
    steps = (digit * 10**power for power in range(40) for digit in (1, 2, 5))
    return next(1000 / step for step in steps if farthest * 1000 <= LARGEST_STORED * step)


def encode_png(depth: np.ndarray, scale: float, **notes: str) -> bytes:
    """A 16-bit PNG that states its `depth_scale`. Values that it cannot hold become holes."""
    stored = np.maximum(depth * np.float32(scale) + np.float32(0.5), 1)
    stored[~(stored < LARGEST_STORED + 1)] = 0
    # Depth is smooth, so one fixed filter packs it as well as trying all five does.
    options = [cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]
    png = cv2.imencode(".png", stored.astype(np.uint16), options)[1].tobytes()
    text = io.BytesIO()
    for key, value in {"depth_scale": repr(scale), **notes}.items():
        PngImagePlugin.putchunk(text, b"tEXt", f"{key}\0{value}".encode("latin-1"))
    return png[:_PNG_HEADER_BYTES] + text.getvalue() + png[_PNG_HEADER_BYTES:]


def png_notes(path: Path) -> dict[Any, Any]:
    """The text in a PNG's header, or none if there is no such PNG."""
    try:
        with Image.open(path) as picture:
            return picture.info
    except OSError:
        return {}
