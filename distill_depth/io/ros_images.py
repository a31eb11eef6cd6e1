"""The pixels and cameras in ROS messages. It needs no ROS: any object with their fields will do."""

import io
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image

from distill_depth.camera import Camera
from distill_depth.errors import UserError
from distill_depth.io.pictures import check_pixels

DEPTH_ENCODINGS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
# Each one's bytes a pixel, and its way to RGB. OpenCV names a Bayer pattern by its second row.
COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH_HEADER = struct.Struct("<iff")


def encoding_of(message: Any) -> str:
    """Of an Image, or of what a CompressedImage was made from."""
    if hasattr(message, "encoding"):
        return str(message.encoding).lower()
    original = str(message.format).lower().partition(";")[0].strip()
    return original if original in (*DEPTH_ENCODINGS, *COLOUR_ENCODINGS) else "bgr8"


def colour_of(message: Any) -> np.ndarray:
    """uint8 RGB (H, W, 3) of an Image or CompressedImage."""
    if not hasattr(message, "encoding"):
        pixels = _decompressed(bytes(message.data), cv2.IMREAD_COLOR_RGB)
        # image_transport says so where it has handed RGB to an encoder that expects BGR.
        return pixels[..., ::-1].copy() if message.format.endswith("compressed rgb8") else pixels
    if (encoding := encoding_of(message)) not in COLOUR_ENCODINGS:
        raise UserError(f"'{encoding}' is no picture. These are: {', '.join(COLOUR_ENCODINGS)}.")
    channels, conversion = COLOUR_ENCODINGS[encoding]
    pixels = _rows(message, channels).reshape(message.height, message.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Any) -> np.ndarray:
    """As stored: uint16, which ROS has in millimetres, or float32 metres."""
    if (encoding := encoding_of(message)) not in DEPTH_ENCODINGS:
        raise UserError(f"'{encoding}' is no depth. These are: {', '.join(DEPTH_ENCODINGS)}.")
    if hasattr(message, "encoding"):
        kind = np.dtype("<>"[bool(message.is_bigendian)] + DEPTH_ENCODINGS[encoding])
        return _rows(message, kind.itemsize).view(kind).astype(kind.newbyteorder("="))
    if "rvl" in message.format.lower():
        raise UserError("Depth compressed as RVL is not read. Republish it as png or raw.")
    data, headed = bytes(message.data), "compresseddepth" in message.format.lower()
    stored = _decompressed(data[_DEPTH_HEADER.size * headed :], cv2.IMREAD_UNCHANGED)
    if stored.dtype != np.uint16 or stored.ndim != 2:
        raise UserError(f"Depth compressed as '{message.format}' has lost its 16 bits.")
    if encoding != "32fc1":
        return stored
    _, gain, offset = _DEPTH_HEADER.unpack_from(data)  # it holds inverse depth
    return np.where(stored > 0, gain / (stored - np.float32(offset)), 0).astype(np.float32)


def camera_of(info: Any, rectified: bool, origin: str = "camera_info") -> Camera | None:
    """Of a CameraInfo, or None if the driver had no calibration."""
    plain, projection, lens = (
        np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)
        for name in "kpd"
    )
    if not plain[0]:
        return None
    known = {"width": info.width, "height": info.height, "origin": origin}
    if rectified and projection[0]:
        return Camera.from_matrix(projection, **known)
    distortion = tuple(lens.tolist()) if lens.any() and not rectified else ()
    fisheye = info.distortion_model.lower() in ("equidistant", "fisheye", "kannala brandt4")
    return Camera.from_matrix(plain, distortion=distortion, fisheye=fisheye, **known)


def _rows(message: Any, pixel_bytes: int) -> np.ndarray:
    data, used = np.frombuffer(message.data, np.uint8), message.width * pixel_bytes
    if not 0 < used <= message.step or not 0 < message.height * message.step <= data.size:
        raise UserError(f"A {message.width}x{message.height} image has {data.size} bytes.")
    rows = data[: message.height * message.step].reshape(message.height, message.step)
    return np.ascontiguousarray(rows[:, :used])


def _decompressed(data: bytes, flags: int) -> np.ndarray:
    try:
        width, height = Image.open(io.BytesIO(data)).size
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError("A compressed image is no JPEG or PNG.") from error
    check_pixels("A compressed image", width * height)
    if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise UserError("A compressed image is damaged.")
    return pixels
