"""Pulling any model's depth onto measurements, by a Gaussian process on its log error.

Two pixels err alike if they are near, lie at a like depth and look alike to the model. So a
misjudged chair does not move the wall behind it.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from distill_depth.errors import UserError

MOST_ZONES = 16
"""A depth map no larger than this a side is a range sensor's grid, whose cells are wide."""
SHARED, POINT_NOISE, ZONE_NOISE = 0.015, 0.02**2, 0.035**2
"""Variances of log depth: of the whole picture's scale, and of one measurement."""
_MOST_POINTS, _FEW_POINTS, _CELLS = 300, 64, 2400
_USUAL_ERROR = 0.17
_PER_WIDTH, _PER_LOG_DEPTH = 1.2, 0.6
# The density of wild measurements: one in twenty, anywhere within a factor of three.
_WILD = 0.05 / 2.2


def covariance(one: Any, other: Any) -> Any:
    """Of the errors of cells (..., N, C) and (..., M, C), as arrays or tensors.

    A cell's first number is its error's deviation, and the others place it.
    """
    a, b = one[..., 1:], other[..., 1:]
    squares = (a * a).sum(-1)[..., None] + (b * b).sum(-1)[..., None, :] - 2 * a @ b.mT
    apart = 1 + (abs(squares) + 1e-6) ** 0.5
    return one[..., :1] * other[..., :1].mT / (apart * apart) + SHARED


def geometry(x: Any, y: Any, log_depth: Any) -> list[Any]:
    """The part of a cell's place that needs no learning. x and y are in picture widths."""
    return [_PER_WIDTH * x, _PER_WIDTH * y, _PER_LOG_DEPTH * log_depth]


def anchor(
    depth: np.ndarray,
    measured: np.ndarray,
    errors: np.ndarray | None = None,
    extent: Sequence[float] | None = None,
) -> np.ndarray:
    """`depth` (H, W), corrected by a map of metres of any size in which 0 is unknown.

    `errors` is the model's output of that name. A sensor's grid covers the middle `extent` of the
    picture's height and width, by default all of it.
    """
    zones = extent is not None or max(measured.shape) <= MOST_ZONES
    if zones:
        x, y, misses = _zone_misses(depth, measured, extent or (1, 1))
    else:
        x, y, misses = _point_misses(depth, measured)
    if not len(misses):
        return depth
    detail = math.sqrt(_CELLS * (1 if len(misses) <= _FEW_POINTS else 4) / depth.size)
    grid = [max(round(side * min(detail, 1)), 1) for side in depth.shape[::-1]]
    across, down = ((np.arange(n, dtype=np.float32) + 0.5) / n for n in grid)
    cells = _describe(depth, errors, *np.meshgrid(across, down))
    used = np.linspace(0, len(misses) - 1, min(len(misses), _MOST_POINTS)).astype(int)
    points = _describe(depth, errors, x[used, None], y[used, None])
    # However far off the model's scale is, that alone must make no point look wild.
    scale = float(np.median(misses)) * (len(misses) > 2)
    weights = _weigh(
        points.astype(float), misses[used] - scale, ZONE_NOISE if zones else POINT_NOISE
    )
    # Larger products would wake BLAS's threads, which then spin on the network's cores.
    blocks = np.array_split(cells, cells.size * len(points) // 200_000 + 1)
    parts = [np.einsum("ij,j", covariance(each, points), weights) for each in blocks]
    correction = scale + np.concatenate(parts).reshape(grid[::-1])
    factors = cv2.resize(np.exp(correction.clip(-8, 8)), depth.shape[::-1])
    depth = np.multiply(depth, factors, out=factors)
    return depth if zones or len(used) == len(misses) else _meet(depth, measured)


def sensor_extent(
    fov: float, grid: Sequence[int], size: Sequence[int], focal: float | None
) -> tuple[float, float]:
    """The share of a picture's height and width under a grid that is `fov` degrees wide."""
    if not 0 < fov < 150:
        raise UserError(f"The range sensor's field of view is in degrees, under 150, not {fov}.")
    if focal is None:
        raise UserError(
            "To place a range sensor's view in the picture, give the camera's, with --fov or "
            "--intrinsics."
        )
    across = 2 * focal * math.tan(math.radians(fov) / 2)
    return across * grid[0] / grid[1] * size[1] / size[0], across


def zone_edges(side: int, count: int, extent: float) -> np.ndarray:
    """Pixel bounds of a grid's zones along one axis, which may lie outside the picture."""
    return (side * (0.5 + extent * np.linspace(-0.5, 0.5, count + 1))).round().astype(int)


def _point_misses(depth: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, ...]:
    found = np.flatnonzero(measured > 0)
    # Past the most that are used, only the fact that there are more matters.
    found = found[:: max(len(found) // (2 * _MOST_POINTS), 1)]
    if not len(found):
        return found, found, found
    rows, columns = np.divmod(found, measured.shape[1])
    y, x = ((at + 0.5) / n for at, n in zip((rows, columns), measured.shape, strict=True))
    return (
        x,
        y,
        np.log(measured.ravel()[found] / _at(depth, x[:, None], y[:, None]).ravel().clip(1e-6)),
    )


def _zone_misses(
    depth: np.ndarray, zones: np.ndarray, extent: Sequence[float]
) -> tuple[np.ndarray, ...]:
    """A zone gives the median of what it sees, so it speaks for the pixel that has that depth."""
    small = depth[:: max(len(depth) // 100, 1), :: max(len(depth) // 100, 1)]
    down, across = map(zone_edges, small.shape, zones.shape, extent)
    found = []
    for row, column in zip(*np.nonzero(zones), strict=True):
        top, left = max(down[row], 0), max(across[column], 0)
        seen = small[top : max(down[row + 1], 0), left : max(across[column + 1], 0)]
        if 2 * seen.size > (down[row + 1] - down[row]) * (across[column + 1] - across[column]):
            at = np.argpartition(seen, seen.size // 2, None)[seen.size // 2]
            y, x = divmod(at, seen.shape[1])
            found.append(
                (left + x + 0.5, top + y + 0.5, zones[row, column] / max(seen[y, x], 1e-6))
            )
    x, y, ratios = np.reshape(found, (-1, 3)).T
    return x / small.shape[1], y / small.shape[0], np.log(ratios)


def _at(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A map's values at places that run from 0 to 1."""
    height, width = values.shape[:2]
    columns, rows = ((at * n - 0.5).astype(np.float32) for at, n in ((x, width), (y, height)))
    return cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _describe(
    depth: np.ndarray, errors: np.ndarray | None, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    log_depth = np.log(_at(depth, x, y).clip(1e-6))
    place = geometry(x, y * depth.shape[0] / depth.shape[1], log_depth)
    learnt = np.full((*x.shape, 1), _USUAL_ERROR) if errors is None else _at(errors, x, y)[..., 1:]
    return np.dstack([learnt, *place]).astype(np.float32).reshape(x.size, -1)


def _weigh(points: np.ndarray, misses: np.ndarray, noise: float) -> np.ndarray:
    """Each point's weight. One that the others and the model all contradict counts for little."""
    prior, noises = covariance(points, points), np.full(len(points), noise)
    for _ in range(3):
        inverse = np.linalg.inv(prior + np.diag(noises))
        weights, precision = inverse @ misses, inverse.diagonal()
        variance = (1 / precision - noises).clip(0) + noise  # of a point, given the others
        surprise = (weights / precision) ** 2 / variance
        tame = 0.375 * (1 + surprise / 4) ** -2.5 / np.sqrt(variance)  # Student's t
        noises = noise + variance * (_WILD / tame) ** 2 * (len(points) > 2)
    return np.linalg.solve(prior + np.diag(noises), misses).astype(np.float32)


def _meet(depth: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """With many measurements, spread what error is left from each to the pixels around it."""
    size = min(measured.shape, depth.shape, key=math.prod)[::-1]
    known = cv2.resize((measured > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    metres = cv2.resize(measured, size, interpolation=cv2.INTER_AREA) / known.clip(1e-9)
    misses = np.log(metres.clip(1e-6) / cv2.resize(depth, size).clip(1e-6))
    known = np.sign(known)
    alone = cv2.boxFilter(known, -1, (3, 3), normalize=False) < 3
    known[alone & (np.abs(misses) > 0.4)] = 0
    pyramid = [np.dstack([misses * known, known])]
    while min(pyramid[-1].shape[:2]) > 4:
        pyramid.append(4 * cv2.pyrDown(pyramid[-1]))
    spread = np.zeros((1, 1), np.float32)
    for level in reversed(pyramid):
        coarser = cv2.resize(spread, level.shape[1::-1])
        spread = (level[..., 0] + 0.05 * coarser) / (level[..., 1] + 0.05)
    return depth * cv2.resize(np.exp(spread), depth.shape[::-1])
