"""Reading colour pictures: upright, whole, and within the pixel limit."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from distill_depth.errors import UserError
from distill_depth.io.folders import list_files
from distill_depth.io.outputs import write_file

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm")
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
    jpeg: bool


def find_pictures(folder: str | Path) -> list[Path]:
    files = list_files(Path(folder))
    return [Path(folder, file) for file in files if file.lower().endswith(PICTURE_SUFFIXES)]


def read_picture(path: str | Path) -> np.ndarray:
    """uint8 RGB (H, W, 3), turned as its EXIF tag says."""
    return decode_picture(path, read_header(path))


def decode_picture(path: str | Path, header: Header, side: int | None = None) -> np.ndarray:
    """With `side`, a JPEG is decoded at the smallest scale whose short side has that length."""
    flag = cv2.IMREAD_COLOR
    if side and header.jpeg:
        flag = next((_REDUCED[n] for n in _REDUCED if min(header.size) >= n * side), flag)
    bgr = decode(path, flag | cv2.IMREAD_IGNORE_ORIENTATION)
    return upright(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr), header.orientation)


def read_header(path: str | Path) -> Header:
    """What can be known without decoding. Refuses a picture past the pixel limit."""
    try:
        with Image.open(path) as picture:
            width, height = picture.size
            jpeg = picture.format in ("JPEG", "MPO")
            # Unguarded, Pillow decodes a whole PNG to look. TIFF decoders turn it themselves.
            exif = picture.getexif() if "exif" in picture.info else Image.Exif()
            millimetres = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(path) from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is truncated, damaged or not a picture"
        raise UserError(f"Cannot read {path}: {cause}.") from error
    check_pixels(path, height * width)
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    if orientation not in range(1, 9):
        orientation = 1
    focal = None
    if isinstance(millimetres, int) and millimetres > 0:
        pixels = millimetres * math.hypot(width, height) / _FULL_FRAME_DIAGONAL_MM
        focal = pixels / (height if orientation > 4 else width)
    return Header((height, width), orientation, focal, jpeg)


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


def check_pixels(path: str | Path, count: int) -> None:
    if count > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: str | Path) -> UserError:
    return UserError(f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")
