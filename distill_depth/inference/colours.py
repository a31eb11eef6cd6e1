"""Depth as colour, with a legend."""

import cv2
import numpy as np

# Near is red and far is blue. Entry 0 is for holes, so Turbo's near-black ends are left out.
PALETTE = cv2.applyColorMap(np.linspace(245, 12, 256).astype(np.uint8), cv2.COLORMAP_TURBO)
PALETTE = np.ascontiguousarray(PALETTE.reshape(256, 1, 3)[..., ::-1])
PALETTE[0] = 0


def colour_indices(depth: np.ndarray, low: float, high: float) -> np.ndarray:
    """Entries of PALETTE: 1 at `low` to 255 at `high`, and 0 for holes."""
    gain = 254 / (high - low or 1e-6)
    indices = cv2.addWeighted(depth, gain, depth, 0, 1 - low * gain, dtype=cv2.CV_8U)
    return np.maximum(indices, 1) * (depth > 0)


def colourise(depth: np.ndarray, low: float, high: float) -> np.ndarray:
    """uint8 RGB (H, W, 3), red at `low` and blue at `high`, with holes black.

    For inverse depth, give the larger value as `low`.
    """
    return cv2.applyColorMap(colour_indices(np.asarray(depth, np.float32), low, high), PALETTE)
