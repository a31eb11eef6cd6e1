"""A sheet of pictures with their depth edges drawn over them, to judge registration by eye."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from distill_depth.data.cache.pictures import resize_depth
from distill_depth.data.checks.registration import depth_edges
from distill_depth.data.frames import Frame, Sample, spread
from distill_depth.io.colours import colourise
from distill_depth.io.pictures import write_figure
from distill_depth.progress import printable

ROWS, COLUMNS = 4, 2
TILE_WIDTH = 400


def save_contact_sheet(path: Path, frames: Sequence[Frame]) -> None:
    shown = [(frame.name, frame.read()) for frame in spread(frames, ROWS * COLUMNS)]
    aspect = np.median([sample.rgb.shape[0] / sample.rgb.shape[1] for _, sample in shown])
    height = int(np.clip(TILE_WIDTH * aspect, 60, 600))
    tiles = [_tile(name, sample, height) for name, sample in shown]
    columns = min(COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)]
    write_figure(path, np.vstack(rows))


def _tile(name: str, sample: Sample, height: int) -> np.ndarray:
    """Colour with green depth edges, then depth (near is red, holes are black), under a caption."""
    zoom = min(height / sample.rgb.shape[0], TILE_WIDTH / sample.rgb.shape[1])
    rows, columns = (max(int(side * zoom), 2) for side in sample.rgb.shape[:2])
    tile = np.full((height + 24, 2 * TILE_WIDTH + 8, 3), 32, np.uint8)
    colour = tile[20 : 20 + rows, :columns]
    colour[:] = cv2.resize(sample.rgb, (columns, rows), interpolation=cv2.INTER_AREA)
    if sample.depth is not None and sample.depth.any():
        down, across = depth_edges(sample.depth, (rows, columns))
        colour[np.hypot(down, across) > 0] = 0, 255, 0
        depth = resize_depth(sample.depth, (rows, columns))
        near, far = np.percentile(sample.depth[sample.depth > 0], (1, 99))
        tile[20 : 20 + rows, columns : 2 * columns] = colourise(depth, near, far)
        name = f"{name[-70:]}   {near:.3g} to {far:.3g}"
    cv2.putText(
        tile,
        printable(name),
        (4, 15),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.45,
        (255, 255, 255),
        1,
        cv2.LINE_AA,
    )
    return tile
