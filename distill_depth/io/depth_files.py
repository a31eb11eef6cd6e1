"""Depth files: reading any format as metres, and writing 16-bit PNGs."""

import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from PIL import Image

from distill_depth.camera import Camera
from distill_depth.errors import UserError
from distill_depth.io.pictures import check_pixels, decode, read_header, upright, with_png_text

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy", ".npz", ".pfm", ".exr", ".h5", ".hdf5")
SATURATED = 65535
LARGEST_STORED = SATURATED - 1
FAR_SENTINEL = 999.0
"""Metres from which a value is a renderer's sky, unless `max_depth` says otherwise."""
PLAUSIBLE_METRES = (0.05, 200.0)
DepthKind = Literal["z", "ray", "disparity"]


class UnknownUnitsError(UserError):
    """The files do not say how to make metres of their values, and nor has the user."""


@dataclass(frozen=True, slots=True)
class Units:
    """How stored values become metres along the optical axis."""

    scale: float | None = None
    """Stored value per metre, or per pixel of disparity, as the user gave it."""
    integer_scale: float | None = None
    """What the files' own format or calibration prescribes for integers."""
    min_depth: float | None = None
    max_depth: float | None = None
    kind: DepthKind | None = None
    """None where nobody has said, which is taken for z unless a name suggests otherwise."""
    baseline: float | None = None
    disparity_offset: float = 0.0
    origin: str = field(default="", compare=False, repr=False)

    def scale_of(self, stored: np.ndarray, source: object) -> float:
        scale = self.scale or (1.0 if stored.dtype.kind == "f" else self.integer_scale)
        if stored.itemsize == 1 and not 0 < (scale or 0) <= 255:
            raise UnknownUnitsError(
                f"{source} has only 8 bits, so it is a preview of depth and holds no metres. Use "
                "the 16-bit or float depth that it was made from. If every map has one fixed "
                "scale, give that as depth_scale: 25.5 where 255 is 10 m."
            )
        if scale is None:
            raise UnknownUnitsError(
                f"{source} holds integers in an unknown unit. Give the stored value per metre as "
                "depth_scale in dataset.yaml or as --depth-scale: 1000 for millimetres. Your "
                "sensor's or data set's documents state it."
            )
        return scale

    def metres(
        self, stored: np.ndarray, source: object, camera: Camera | None = None
    ) -> np.ndarray:
        """float32 metres, with every kind of hole set to 0. `camera` is whole."""
        with np.errstate(all="ignore"):
            values = stored.astype(np.float32, order="C")
            depth = values / np.float32(self.scale_of(stored, source))
            valid = (depth > 0) & np.isfinite(depth) & (values != SATURATED) & (values != 65504)
            if self.kind in ("ray", "disparity"):
                depth = self._along_axis(depth, source, camera)
        # In a map with nothing near, such values are a mistake of unit, which is reported instead.
        if self.max_depth is None and (far := valid & (depth >= FAR_SENTINEL)).any():
            known = depth[valid]
            valid &= (
                ~far if known.min() < PLAUSIBLE_METRES[1] or known.min() == known.max() else True
            )
        if self.min_depth or self.max_depth:
            valid &= (depth >= (self.min_depth or 0)) & (depth <= (self.max_depth or np.inf))
        depth[~valid] = 0
        return depth

    def _along_axis(self, values: np.ndarray, source: object, camera: Camera | None) -> np.ndarray:
        if camera is None or (self.kind == "disparity" and not self.baseline):
            what = "distance along the ray" if self.kind == "ray" else "disparity"
            needs = "intrinsics" if self.kind == "ray" else "intrinsics and the baseline in metres"
            raise UnknownUnitsError(
                f"{source} holds {what}. To convert it, state the {needs} in dataset.yaml."
            )
        if self.kind == "ray":
            x, y = camera.rays(values.shape)
            return values / np.sqrt(1 + x * x + y * y)
        fx = camera.at(values.shape).fx
        return (fx * (self.baseline or 0) / (values + self.disparity_offset)).clip(0)


def read_depth(path: str | Path, scale: float | None = None) -> np.ndarray:
    """float32 (h, w) metres, 0 for a hole. `scale` is the stored value per metre."""
    return Units(scale).metres(read_stored(path)[0], path)


def read_stored(path: str | Path) -> tuple[np.ndarray, bool]:
    """The (h, w) values in a depth file, and whether its own EXIF tag has turned them upright."""
    suffix = Path(path).suffix.lower()
    if suffix in _ARRAY_READERS:
        with reading(path):
            return one_channel(_ARRAY_READERS[suffix](path), path), False
    header = read_header(path)
    stored = one_channel(decode(path, cv2.IMREAD_UNCHANGED), path)
    return upright(
        stored, 1 if header.format == "TIFF" else header.orientation
    ), header.orientation != 1


def one_channel(stored: np.ndarray, source: object) -> np.ndarray:
    if stored.dtype == bool:
        stored = stored.view(np.uint8)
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
    except Exception as error:  # each library raises its own
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise UserError(f"Cannot read {path}: {cause}.") from error


def _masked_entry(
    path: str | Path, names: Sequence[str], read: Callable[[str], np.ndarray]
) -> np.ndarray:
    """The depth among a file's arrays, with holes where a validity mask beside it has them."""
    named = [name for name in names if name.lower().removesuffix(".npy") in ("depth", "depths")]
    if len(named or names) != 1:
        raise UserError(f"{path} must hold one array, or one named 'depth'; it has {list(names)}.")
    if re.match("disp|inv", only := (named or names)[0].lower()):
        raise UserError(f"{path} holds '{only}', which is not depth.")
    depth = read((named or names)[0])
    for name in names:
        if named and name.lower().removesuffix(".npy") in ("valid", "valid_mask", "depth_mask"):
            depth = np.where(read(name).reshape(depth.shape) > 0, depth, 0)
    return depth


def _read_npy(path: str | Path) -> np.ndarray:
    mapped = np.lib.format.open_memmap(path, mode="r")
    check_pixels(path, mapped.size)
    return np.array(mapped)


def _read_npz(path: str | Path) -> np.ndarray:
    def read(name: str) -> np.ndarray:
        with zipped.open(name) as file:
            first = npy.read_magic(file) == (1, 0)
            shape = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0]
            check_pixels(path, math.prod(shape))
            file.seek(0)
            return npy.read_array(file)

    npy = np.lib.format
    with zipfile.ZipFile(path) as zipped:
        return _masked_entry(path, zipped.namelist(), read)


def _read_pfm(path: str | Path) -> np.ndarray:
    """The number after the size gives only the byte order, by its sign."""
    with Path(path).open("rb") as file:
        kind, width, height, order = file.read(256).split()[:4]
        shape = int(height), int(width), {b"Pf": 1, b"PF": 3}[kind]
        check_pixels(path, shape[0] * shape[1])
        if min(shape) < 1 or file.seek(0, os.SEEK_END) < 4 * math.prod(shape) + 9:
            raise ValueError("it does not hold the size that it states")
        file.seek(-4 * math.prod(shape), os.SEEK_END)
        return np.fromfile(file, "<f4" if float(order) < 0 else ">f4").reshape(shape)[::-1]


def _read_exr(path: str | Path) -> np.ndarray:
    import OpenEXR

    with Path(path).open("rb") as file:
        low, high = OpenEXR.File(file, header_only=True).header()["dataWindow"]
        check_pixels(path, math.prod((high - low + 1).tolist()))
        file.seek(0)
        channels = OpenEXR.File(file).channels()
    named = [name for name in channels if re.search(r"(^|\.)z$|depth", name.lower())]
    if len(named or channels) != 1:
        raise UserError(f"{path} must have one channel, or one named Z; it has {list(channels)}.")
    return channels[next(iter(named or channels))].pixels


def _read_h5(path: str | Path) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:

        def read(name: str) -> np.ndarray:
            check_pixels(path, file[name].size)
            return np.asarray(file[name])

        return _masked_entry(path, [n for n in file if isinstance(file[n], h5py.Dataset)], read)


_ARRAY_READERS = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".pfm": _read_pfm,
    ".exr": _read_exr,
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
    return with_png_text(png, depth_scale=repr(scale), **notes)


def png_notes(path: Path) -> dict[Any, Any]:
    """The text in a PNG's header, or none if there is no such PNG."""
    try:
        with Image.open(path) as picture:
            return picture.info
    except OSError:
        return {}
