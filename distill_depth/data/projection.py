"""Drawing projected points into a depth map."""

import numpy as np


def nearest_wins(
    rows: np.ndarray, columns: np.ndarray, depth: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """A float32 map of `size` with the nearest point of each pixel, and 0 where none falls."""
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    pixels = (rows[inside] * size[1] + columns[inside]).astype(np.intp)
    drawn = np.full(size[0] * size[1], np.inf, np.float32)
    np.minimum.at(drawn, pixels, depth[inside].astype(np.float32))
    drawn[np.isinf(drawn)] = 0
    return drawn.reshape(size)
