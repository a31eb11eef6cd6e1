"""Reading colour pictures: upright, whole, and within the pixel limit."""

import io
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from distill_depth.errors import UserError
from distill_depth.io.folders import list_files
from distill_depth.io.outputs import MARK, write_file

_BY_PILLOW = (".heic", ".heif", ".avif")
PICTURE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    *_BY_PILLOW,
)
UNREAD_SUFFIXES = (
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".raf",
    ".orf",
    ".rw2",
    ".gif",
    ".jxl",
    ".jp2",
    ".psd",
)
"""Pictures that must be converted first. They are counted, so that none vanishes."""
MAX_PIXELS = 80_000_000

_REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)


class Header(NamedTuple):
    size: tuple[int, int]
    """Height and width as stored."""
    orientation: int
    focal: float | None
    """From the EXIF 35 mm equivalent, over the upright width."""
    format: str
    is_output: bool = False
    """It is a prediction, a preview or a sheet of this product's own."""


def find_pictures(folder: str | Path) -> list[Path]:
    files = list_files(Path(folder))
    return [Path(folder, file) for file in files if file.lower().endswith(PICTURE_SUFFIXES)]


def read_picture(path: str | Path) -> np.ndarray:
    """uint8 RGB (H, W, 3), turned as its EXIF tag says."""
    return decode_picture(path, read_header(path))


def decode_picture(path: str | Path, header: Header, side: int | None = None) -> np.ndarray:
    """With `side`, a JPEG is decoded at the smallest scale whose short side has that length."""
    if header.format in ("HEIF", "AVIF"):
        with _naming(path), _open(path) as picture:
            return upright(np.array(picture.convert("RGB")), header.orientation)
    flag = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    if side and header.format in ("JPEG", "MPO"):
        flag = next((_REDUCED[n] for n in _REDUCED if min(header.size) >= n * side), flag)
    bgr = decode(path, flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if bgr.dtype != np.uint8:
        # Sensors of 10, 12 and 14 bits fill only the low end of a 16-bit file.
        full = next((2**bits - 1 for bits in (8, 10, 12, 14) if bgr.max() < 2**bits), 65535)
        bgr = cv2.convertScaleAbs(
            bgr, alpha=255 / (1 if bgr.dtype.kind == "f" and bgr.max() <= 1 else full)
        )
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr)
    # The TIFF decoder turns it by itself.
    return rgb if header.format == "TIFF" else upright(rgb, header.orientation)


def read_header(path: str | Path) -> Header:
    """What can be known without decoding. Refuses a picture past the pixel limit."""
    with _naming(path), Path(path).open("rb") as file:
        start = file.read(512)
        if start[:4] in (b"II*\0", b"MM\0*"):  # Pillow opens only some TIFFs, but reads any tags
            exif = Image.Exif()
            file.seek(0)
            exif.load_from_fp(file)
            kind, size = "TIFF", (exif[ExifTags.Base.ImageLength], exif[ExifTags.Base.ImageWidth])
        else:
            with _open(path) as picture:
                kind, size = str(picture.format), (picture.height, picture.width)
                check_pixels(path, math.prod(size))
                file.seek(
                    max(file.seek(0, os.SEEK_END) - 65536, 0)
                    if kind == "PNG"
                    else file.seek(0, os.SEEK_END)
                )
                # To look at a PNG's end, where some programs put the tags, Pillow decodes it all.
                tagged = (
                    kind == "AVIF"
                    or "exif" in picture.info
                    or re.search(b"eXIf|profile type exif", file.read())
                )
                exif = picture.getexif() if tagged else Image.Exif()
        check_pixels(path, math.prod(size))
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        orientation = orientation if orientation in range(1, 9) else 1
        pixels = _focal_pixels(exif, size)
    return Header(size, orientation, pixels and pixels / size[orientation < 5], kind, MARK in start)


def _focal_pixels(exif: Image.Exif, size: Sequence[int]) -> float | None:
    """None where a crop or a digital zoom may have made the tag wrong."""
    tags, names = exif.get_ifd(ExifTags.IFD.Exif), ExifTags.Base
    millimetres = tags.get(names.FocalLengthIn35mmFilm)
    taken = [tags.get(name) or 0 for name in (names.ExifImageHeight, names.ExifImageWidth)]
    cropped = all(taken) and abs(max(taken) / min(taken) * min(size) / max(size) - 1) > 0.02
    # Apple's focal length includes the zoom. Other makers differ.
    zoomed = (tags.get(names.DigitalZoomRatio) or 0) > 1.02 and exif.get(names.Make) != "Apple"
    if not isinstance(millimetres, int) or not 5 < millimetres < 2000 or cropped or zoomed:
        return None
    return millimetres * math.hypot(*size) / _FULL_FRAME_DIAGONAL_MM


def _open(path: str | Path) -> Image.Image:
    if Path(path).suffix.lower() in (".heic", ".heif"):
        from pillow_heif import HeifImageFile

        with suppress(SyntaxError):  # phones also give this name to the JPEGs that they share
            return HeifImageFile(path)
    return Image.open(path)


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(path) from error
    except (OSError, ValueError, SyntaxError, KeyError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or "it is truncated, damaged or not a picture"
        raise UserError(f"Cannot read {path}: {cause}.") from error


def decode(path: str | Path, flags: int) -> np.ndarray:
    # imread would pad a truncated JPEG with grey; imdecode refuses it.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise UserError(f"Cannot read {path}: it is truncated or damaged.")
    return pixels


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def encode_picture(pixels: np.ndarray, suffix: str) -> bytes:
    """RGB or one channel, in the format that the suffix names."""
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, stored)[1].tobytes()


def write_picture(path: Path, pixels: np.ndarray) -> None:
    write_file(path, encode_picture(pixels, path.suffix))


def write_figure(path: Path, rgb: np.ndarray) -> None:
    """A JPEG or PNG that is marked as no photo."""
    content = encode_picture(rgb, path.suffix)
    if path.suffix.lower() == ".png":
        return write_file(path, with_png_text(content, Software=MARK.decode()))
    end = 4 + int.from_bytes(content[4:6])  # of the first segment, which must stay first
    return write_file(
        path, content[:end] + b"\xff\xfe" + (len(MARK) + 2).to_bytes(2) + MARK + content[end:]
    )


def with_png_text(png: bytes, **notes: str) -> bytes:
    text, header = io.BytesIO(), 33
    for key, value in notes.items():
        PngImagePlugin.putchunk(text, b"tEXt", f"{key}\0{value}".encode("latin-1"))
    return png[:header] + text.getvalue() + png[header:]


def check_pixels(path: str | Path, count: int) -> None:
    if count > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: str | Path) -> UserError:
    return UserError(f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")


def unread_kinds(files: Iterable[str]) -> Counter[str]:
    """Counts of the pictures that must be converted first, by a reason that completes "N ..."."""
    suffixes = (
        file.rpartition(".")[2].lower() for file in files if file.lower().endswith(UNREAD_SUFFIXES)
    )
    return Counter(f"are .{suffix} files, which are not read" for suffix in suffixes)
