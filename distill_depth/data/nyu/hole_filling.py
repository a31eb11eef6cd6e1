"""Filling holes in depth by Levin's colourisation, as the NYU toolbox does it."""

import cv2
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

TOLERANCE_METRES = 2e-4

_NEIGHBOURS = [
    (down, across) for down in range(3) for across in range(3) if (down, across) != (1, 1)
]


def neighbour_weights(rgb: np.ndarray) -> scipy.sparse.csr_array:
    """W: each pixel's row weighs its 8 neighbours by how alike their grey is, and sums to 1."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    height, width = grey.shape

    def around(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, 1)
        return np.stack([padded[y : y + height, x : x + width] for y, x in _NEIGHBOURS])

    inside = around(np.ones(grey.shape, bool))
    difference = (around(grey) - grey) * inside
    square = difference**2
    window = inside.sum(0, dtype=np.float32) + 1
    variance = square.sum(0) / window - (difference.sum(0) / window) ** 2
    closest = square.min(0, where=inside, initial=np.inf)
    spread = np.maximum(np.maximum(0.6 * variance, closest / np.float32(np.log(100))), 2e-6)
    # The rows must sum to 1 in double precision: in a wide hole, rounding would add up.
    weights = (np.exp(-square / spread) * inside).astype(np.float64)
    weights /= weights.sum(0)
    columns = around(np.arange(grey.size, dtype=np.int32).reshape(grey.shape))
    starts = np.arange(0, 8 * grey.size + 1, 8, dtype=np.int32)
    by_pixel = weights.reshape(8, -1).T.ravel(), columns.reshape(8, -1).T.ravel(), starts
    return scipy.sparse.csr_array(by_pixel, shape=(grey.size, grey.size))


def fill_holes(rgb: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Solve (I - W + K) x = K d, where K marks the pixels that have depth. Needs at least one.

    Only the holes are factorised. A known pixel's row says x = (d + W x) / 2, so alternating
    between the two sets at least halves the largest error, which is then below the last change.
    """
    weights, measured = neighbour_weights(rgb), depth.ravel().astype(np.float64)
    holes = np.flatnonzero(measured <= 0)
    from_holes = weights[holes]
    among_holes = scipy.sparse.eye_array(len(holes)) - from_holes[:, holes]
    # The matrix is diagonally dominant with a symmetric pattern, so it needs no pivoting.
    factors = splu(
        among_holes.tocsc(),
        "MMD_AT_PLUS_A",
        0,
        relax=4,
        panel_size=4,
        options={"SymmetricMode": True},
    )
    filled, change = measured.copy(), np.inf
    while True:
        filled[holes] = 0
        filled[holes] = factors.solve(from_holes @ filled)
        if not change > TOLERANCE_METRES:
            return filled.reshape(depth.shape).astype(np.float32)
        smoothed = (measured + weights @ filled) / 2
        smoothed[holes] = filled[holes]
        filled, change = smoothed, np.abs(smoothed - filled).max()
