"""Decoding and resizing each frame once, into the cache."""

from collections.abc import Sequence

import cv2
import numpy as np

from distill_depth.data.cache.store import Rows, cached_rows
from distill_depth.data.frames import Frame, Sample
from distill_depth.io.threads import in_threads

# Raise this when the rows that a frame gives change, so that old ones are not used.
VERSION = 1


def cache_frames(
    frames: Sequence[Frame], size: tuple[int, int], shard: tuple[int, int] = (0, 1)
) -> Rows:
    """The rows of `fit_sample` for these frames."""

    def fit(position: int) -> dict[str, np.ndarray]:
        return fit_sample(frames[position].read_reduced(2 * max(size)), size)

    def compute(positions: Sequence[int]) -> dict[str, np.ndarray]:
        return stack(list(in_threads(fit, positions)))

    identity = {"size": list(size), "version": VERSION}
    keys = [frame.key for frame in frames]
    return cached_rows("pictures", identity, keys, compute, batch_size=64, shard=shard)


def stack(rows: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def fit_sample(sample: Sample, size: tuple[int, int]) -> dict[str, np.ndarray]:
    """The centre of a sample at `size`, cropped to that aspect and never squashed.

    `rgb` is uint8 (H, W, 3) and `depth` float16 (H, W) true metres. `focal` is that of the
    whole picture, NaN if unknown, and `crop` its width over the width that was kept.
    """
    height, width = sample.rgb.shape[:2]
    zoom = max(size[0] / height, size[1] / width)
    kept = size[0] / zoom / height, size[1] / zoom / width
    centre = _centre(sample.rgb, kept)
    rgb = cv2.resize(
        centre, size[::-1], interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    )
    depth = (
        np.zeros(size) if sample.depth is None else resize_depth(_centre(sample.depth, kept), size)
    )
    return {
        "rgb": rgb,
        "depth": np.where(depth <= np.finfo(np.float16).max, depth, 0).astype(np.float16),
        "focal": np.array(np.nan if sample.focal is None else sample.focal, np.float32),
        "crop": np.array(width / centre.shape[1], np.float32),
    }


def resize_depth(depth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize without blending: each value is a measured one, and no lone point is lost."""
    resized = cv2.resize(depth, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if depth.size > resized.size and not resized.all():
        rows, columns = np.nonzero(depth)
        gathered = np.zeros_like(resized)
        gathered[
            (2 * rows + 1) * size[0] // (2 * depth.shape[0]),
            (2 * columns + 1) * size[1] // (2 * depth.shape[1]),
        ] = depth[rows, columns]
        resized = np.where(resized > 0, resized, gathered)
    return resized


def _centre(pixels: np.ndarray, kept: tuple[float, float]) -> np.ndarray:
    height, width = pixels.shape[:2]
    top = min(round(height * (1 - kept[0]) / 2), (height - 1) // 2)
    left = min(round(width * (1 - kept[1]) / 2), (width - 1) // 2)
    return pixels[top : height - top, left : width - left]
