"""Decoding and resizing each frame once, into the cache."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from distill_depth.data.cache.store import Arrays, Rows
from distill_depth.data.frames import Frame, Sample, map_frames

# Raise this when the rows that a frame gives change, so that old ones are not used.
VERSION = 2


def frame_rows(
    name: str,
    identity: Mapping[str, object],
    frames: Sequence[Frame],
    row_of: Callable[[Frame], Arrays],
    shard: tuple[int, int] = (0, 1),
) -> Rows:
    """A cached row for each frame, made again when its files change."""

    def compute(positions: Sequence[int]) -> Arrays:
        return stack(list(map_frames(row_of, [frames[position] for position in positions])))

    return Rows(name, identity, [frame.key for frame in frames], compute, 64).fill(shard)


def cache_frames(
    frames: Sequence[Frame], size: tuple[int, int], shard: tuple[int, int] = (0, 1)
) -> Rows:
    """The rows of `fit_sample` for these frames."""

    def fit(frame: Frame) -> Arrays:
        return fit_sample(frame.read_reduced(2 * max(size)), size)

    return frame_rows("pictures", {"size": size, "version": VERSION}, frames, fit, shard)


def stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def fit_sample(sample: Sample, size: tuple[int, int]) -> Arrays:
    """The centre of a sample at `size`, cropped to that aspect and never squashed.

    `image` is uint8 (H, W, 3), and `crop` the picture's width over the width that was kept.
    """
    shown = centre(sample.rgb, size[1] / size[0])
    method = cv2.INTER_AREA if len(shown) > size[0] else cv2.INTER_LINEAR
    return {
        "image": cv2.resize(shown, size[::-1], interpolation=method),
        "crop": np.array(sample.rgb.shape[1] / shown.shape[1], np.float32),
        **fit_depth("depth", sample, size),
    }


def fit_depth(name: str, sample: Sample, size: tuple[int, int]) -> Arrays:
    """Float16 metres of that centre, and the focal of the whole picture that they are right for."""
    rgb, depth, focal = sample
    if depth is None:
        depth = np.zeros(size)
    else:
        depth = resize_depth(centre(depth, size[1] / size[0], rgb.shape), size)
    return {
        name: np.where(depth <= np.finfo(np.float16).max, depth, 0).astype(np.float16),
        f"{name}/focal": np.array(np.nan if focal is None else focal, np.float32),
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


def centre(pixels: np.ndarray, aspect: float, picture: Sequence[int] | None = None) -> np.ndarray:
    """The middle of a map at this aspect. It shows a picture of its own shape, or of `picture`."""
    (height, width), shape = pixels.shape[:2], picture or pixels.shape
    wider = shape[1] / shape[0] / aspect
    top = min(round(height * max(1 - wider, 0) / 2), (height - 1) // 2)
    left = min(round(width * max(1 - 1 / wider, 0) / 2), (width - 1) // 2)
    return pixels[top : height - top, left : width - left]


def view_of(
    sample: Sample, zoom: float, top: float, left: float, mirrored: bool, rescale: bool = True
) -> Sample:
    """A crop, as the same camera would see a scene that is `zoom` times nearer."""

    def cropped(pixels: np.ndarray) -> np.ndarray:
        rows, columns = (max(round(side / zoom), 1) for side in pixels.shape[:2])
        y, x = round(top * (len(pixels) - rows)), round(left * (pixels.shape[1] - columns))
        return np.ascontiguousarray(
            pixels[y : y + rows, x : x + columns][:, :: -1 if mirrored else 1]
        )

    depth = None if sample.depth is None else cropped(sample.depth) / (zoom if rescale else 1)
    return Sample(cropped(sample.rgb), depth, sample.focal)
