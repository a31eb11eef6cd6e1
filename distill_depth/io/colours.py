"""Depth as colour, and previews with a legend."""

import cv2
import numpy as np

# Near is red and far is blue. Entry 0 is for holes, so Turbo's near-black ends are left out.
_TURBO = cv2.applyColorMap(np.linspace(245, 12, 256).astype(np.uint8)[:, None], cv2.COLORMAP_TURBO)
_PALETTE = np.ascontiguousarray(_TURBO[..., ::-1])
_PALETTE[0] = 0


def colourise(depth: np.ndarray, low: float, high: float) -> np.ndarray:
    """uint8 RGB (H, W, 3), red at `low` and blue at `high`, with holes black.

    For inverse depth, give the larger value as `low`.
    """
    depth = np.asarray(depth, np.float32)
    return cv2.applyColorMap(_shades(depth, low, high) * (depth > 0), _PALETTE)


def _shades(values: np.ndarray, low: float, high: float) -> np.ndarray:
    gain = 254 / (high - low or 1e-6)
    return np.maximum(cv2.addWeighted(values, gain, values, 0, 1 - low * gain, dtype=cv2.CV_8U), 1)


def typical_range(depth: np.ndarray) -> tuple[float, float]:
    step = max(len(depth) // 100, 1)
    low, high = np.percentile(depth[::step, ::step], (1, 99))
    return float(low), float(high)


class Preview:
    """One colour scale and its legend, for pictures of one width.

    Metres are coloured by their logarithm, so that near things stay apart on a long range.
    """

    def __init__(self, low: float, high: float, width: int, relative: bool = False) -> None:
        self._relative = relative
        if relative:
            self._ends, labels = (high, low), ["near", "relative", "far"]
        else:
            low = max(low, 1e-3)
            high = max(high, 1.1 * low)
            self._ends = np.log(low), np.log(high)
            ticks = np.geomspace(low, high, 5 if width >= 400 else 2)
            labels = [f"{tick:.3g} m" if tick < 1000 else f"{tick:.0f} m" for tick in ticks]
        self._legend = _draw_legend(labels, width)

    def __call__(self, depth: np.ndarray) -> np.ndarray:
        values = depth if self._relative else np.log(np.maximum(depth, 1e-6))
        picture = cv2.applyColorMap(_shades(values, *self._ends), _PALETTE)
        corner = picture[-len(self._legend) :, : self._legend.shape[1]]
        corner[:] = self._legend[: len(corner), : corner.shape[1]]
        return picture


def _draw_legend(labels: list[str], picture_width: int) -> np.ndarray:
    unit = max(picture_width / 640, 0.75)
    width = round(64 * unit * len(labels))
    margin, top, bottom, baseline, height = (round(unit * at) for at in (32, 4, 12, 26, 31))
    legend = np.full((height, width, 3), 24, np.uint8)
    legend[top:bottom, margin:-margin] = colourise(
        np.linspace([1], [2], width - 2 * margin).T, 1, 2
    )
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.42 * unit
    for label, centre in zip(labels, np.linspace(margin, width - margin, len(labels)), strict=True):
        left = round(centre - cv2.getTextSize(label, *font, 1)[0][0] / 2)
        cv2.putText(legend, label, (left, baseline), *font, (255, 255, 255), 1, cv2.LINE_AA)
    return legend
