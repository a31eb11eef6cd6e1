"""A decoded video frame as a player shows it: upright, at its true aspect, and in sRGB."""

from functools import cache
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np

if TYPE_CHECKING:
    import av

_PQ, _HLG = 16, 18
_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def shown_rgb(frame: "av.VideoFrame", pixel_aspect: Any = None) -> np.ndarray:
    rgb = (
        _tone_mapped(frame) if frame.color_trc in (_PQ, _HLG) else frame.to_ndarray(format="rgb24")
    )
    if pixel_aspect and pixel_aspect != 1:
        rgb = cv2.resize(rgb, (round(frame.width * pixel_aspect), frame.height))
    if (display := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(cast(bytes, display), np.int32)[:5].tolist()
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        rgb, across, down = (rgb.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (rgb, a, d)
        rgb = rgb[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(rgb)


def _tone_mapped(frame: "av.VideoFrame") -> np.ndarray:
    """ITU-R BT.2408: HDR's reference white becomes white, and brighter light rolls off."""
    light = _light(frame.color_trc)[np.right_shift(frame.to_ndarray(format="rgb48le"), 6)]
    light = cv2.transform(light, _FROM_BT2020).clip(0)
    if frame.color_trc == _HLG:
        light **= 1.2
    light = np.where(light > 0.9, 0.9 + 0.1 * np.tanh((light - 0.9) / 0.1), light)
    return cv2.convertScaleAbs(light ** (1 / 2.2), alpha=255)


@cache
def _light(curve: int) -> np.ndarray:
    """For each 10-bit signal, its light over that of reference white."""
    signal = np.linspace(0, 1, 1024, dtype=np.float32)
    if curve == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal > 0.5, bright, signal**2 / 3) / 0.265
    root = signal ** (1 / 78.84375)
    return (
        ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578)
        * 10_000
        / 203
    )
