"""The synthetic rooms' textures, drawn side by side in one picture."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

SIDE = 96


@cache
def texture_atlas() -> tuple[np.ndarray, dict[str, int]]:
    """uint8 (SIDE, n * SIDE, 4) with the bottom in row 0, and each texture's first column."""
    random = np.random.default_rng(0)
    v, u = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE
    edge = np.minimum(np.minimum(u, 1 - u), np.minimum(v, 1 - v))

    def noise(across: int, down: int) -> np.ndarray:
        cells = np.tile(random.uniform(-1, 1, (down, across)), (3, 3))  # tiled, so it has no seam
        smooth = cv2.resize(cells, (3 * SIDE, 3 * SIDE), interpolation=cv2.INTER_CUBIC)
        return smooth[SIDE:-SIDE, SIDE:-SIDE]

    def blocks(across: int, down: int, stagger: float, joint: float, variety: float) -> np.ndarray:
        row = (v * down).astype(int)
        along = u * across + stagger * row
        tone = 1 - variety * random.random((down, across))[row, along.astype(int) % across]
        joints = (v * down % 1 < down / SIDE) | (along % 1 < across / SIDE)
        return np.where(joints, joint, tone)

    def painted(where: np.ndarray, colour: ArrayLike, under: ArrayLike) -> np.ndarray:
        return np.where(where[..., None], np.asarray(colour), np.asarray(under))

    def landscape(sky: ArrayLike, hills: ArrayLike) -> np.ndarray:
        picture = np.asarray(sky) + (1 - v[..., None]) * (1 - np.asarray(sky))
        for level, tone in ((0.5, 1.0), (0.3, 0.7)):
            picture = painted(v < level + 0.1 * noise(4, 1), np.multiply(hills, tone), picture)
        return picture

    shelf, book = (v * 5).astype(int), (u * 16).astype(int)
    spines = random.uniform(0.2, 0.85, (5, 16, 3))[shelf, book]
    books = painted(v * 5 % 1 < random.uniform(0.55, 0.9, (5, 16))[shelf, book], spines, 0.12)
    bars = (edge < 0.05) | (abs(u - 0.5) < 0.015) | (abs(v - 0.62) < 0.015)
    handles = (abs(u - 0.5) < 0.1) & (abs(v * 3 % 1 - 0.55) < 0.05)
    panels = (abs(u - 0.5) < 0.32) & (abs(v * 2 % 1 - 0.5) < 0.36)
    textures = {
        "plain": 0.97 + 0.02 * noise(6, 6),
        "cloth": 0.92 + 0.05 * noise(32, 32),
        "stripes": 0.93 + 0.07 * np.tanh(4 * np.sin(u * 8 * np.pi)),
        "planks": blocks(1, 8, 0.37, 0.55, 0.22) + 0.04 * noise(4, 48),
        "tiles": blocks(4, 4, 0, 0.6, 0.1),
        "bricks": blocks(4, 12, 0.5, 1.0, 0.25) * 0.95,
        "rug": np.where(
            edge < 0.14, 0.8 + 0.2 * np.sign(np.sin(edge * 70)), 0.85 + 0.1 * noise(9, 9)
        ),
        "drawers": np.where(handles, 0.25, blocks(1, 3, 0, 0.4, 0.08) + 0.03 * noise(3, 30)),
        "door": np.where(np.hypot(u - 0.9, 2.3 * (v - 0.5)) < 0.04, 0.2, 0.97 - 0.17 * panels),
        "books": painted(v * 5 % 1 < 0.1, (0.5, 0.36, 0.24), books),
        "window": painted(bars, 0.9, landscape((0.45, 0.7, 1.0), (0.6, 0.8, 0.55))),
    }
    for number, sky in enumerate(((0.95, 0.5, 0.2), (0.2, 0.4, 0.8), (0.8, 0.3, 0.5))):
        art = landscape(sky, random.uniform(0.15, 0.7, 3))
        textures[f"art{number}"] = painted(edge < 0.05, 0.15, painted(edge < 0.12, 0.97, art))
    tiles = [np.broadcast_to(np.atleast_3d(tile), (SIDE, SIDE, 3)) for tile in textures.values()]
    atlas = cv2.GaussianBlur((np.hstack(tiles).clip(0, 1) * 255).astype(np.uint8), (0, 0), 0.6)
    columns = {name: number * SIDE for number, name in enumerate(textures)}
    return cv2.cvtColor(atlas, cv2.COLOR_RGB2RGBA), columns
