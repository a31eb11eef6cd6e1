"""Telling whether depth shows the same view as colour.

Where depth jumps, colour usually has an edge that runs the same way. Each frame is scored for that
under many flips, zooms and shifts of its depth. A low score proves nothing, since the scene may
be dark or bare. Depth is called unregistered only if another placement fits clearly better.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from distill_depth.data.cache.pictures import resize_depth
from distill_depth.data.frames import Sample

PIXELS = 160 * 120
FLIPS = {(1, 1): "", (-1, 1): "mirrored", (1, -1): "flipped top to bottom", (-1, -1): "upside down"}
ZOOMS = 1.25 ** (np.arange(-7, 10) / 4)
SHIFTS = np.arange(-10, 11, 2)
"""In pixels of the shrunken picture, along both axes."""

STRENGTH = 0.25
"""The least score that means anything. Registered indoor frames reach about 0.65."""
CLARITY = 8.0
"""By how many standard deviations of all placements one must stand out to overrule the data."""

_DIRECTIONS = 4
_EDGE_POINTS = 150
_AS_IT_LIES = np.zeros((len(FLIPS), len(ZOOMS), len(SHIFTS), len(SHIFTS)), bool)
# Sensors are calibrated only so well, and a step either way does training no harm.
_AS_IT_LIES[0, 6:9, 4:7, 4:7] = True


class Registration(NamedTuple):
    verdict: Literal["registered", "unregistered", "unclear"]
    fault: str = ""
    """How depth lies against colour, if it is unregistered."""


def placement_scores(sample: Sample) -> np.ndarray | None:
    """Edge agreement by (flip, zoom, shift down, shift across); None if depth shows no edges."""
    if sample.depth is None:
        return None
    shrink = min(np.sqrt(PIXELS / sample.depth.size), 1)
    height, width = (max(round(side * shrink), 1) for side in sample.depth.shape)
    rows, columns, directions = _strongest(depth_edges(sample.depth, (height, width)))
    if len(rows) < _EDGE_POINTS // 4:
        return None
    # The border is wider than any shift, so whatever is moved off the picture scores 0.
    reach = SHIFTS.max() + 1
    border = ((0, 0), (2 * reach, 2 * reach), (2 * reach, 2 * reach))
    edges = np.pad(_colour_edges(sample.rgb, (height, width)), border)
    shifts = (SHIFTS[:, None] * edges.shape[2] + SHIFTS).ravel()

    def moved(at: np.ndarray, length: int, sign: int) -> np.ndarray:
        placed = (at - (length - 1) / 2) * sign * ZOOMS[:, None] + (length - 1) / 2
        return placed.round().clip(-reach, length - 1 + reach).astype(int) + 2 * reach

    scores = []
    for across, down in FLIPS:
        turned = directions * across * down % _DIRECTIONS
        flat = (turned * edges.shape[1] + moved(rows, height, down)) * edges.shape[2]
        flat += moved(columns, width, across)
        scores.append(edges.take(flat[..., None] + shifts).mean(1))
    return np.reshape(scores, _AS_IT_LIES.shape)


def judge(scores: Sequence[np.ndarray | None]) -> Registration:
    """The verdict on one camera, from the `placement_scores` of some of its frames."""
    usable = [frame for frame in scores if frame is not None]
    if not usable:
        return Registration("unclear")
    mean = np.mean(usable, 0)
    best = np.unravel_index(mean.argmax(), mean.shape)
    lying = np.unravel_index(np.where(_AS_IT_LIES, mean, -np.inf).argmax(), mean.shape)
    # Frames of one still view count as one: chance is measured on the mean, over all placements.
    clarity = (mean[best] - np.median(mean)) / (mean.std() + 1e-6)
    if mean[lying] > max(0.75 * mean[best], STRENGTH):
        return Registration("registered")
    wins = np.mean([frame[best] > frame[lying] for frame in usable])
    if clarity < CLARITY or mean[best] < max(2 * mean[lying], STRENGTH) or wins < 0.75:
        return Registration("unclear")
    return Registration("unregistered", _describe(*map(int, best)))


def depth_edges(depth: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The steps in log depth down and across at `size`, 0 wherever there is no real edge."""
    small = resize_depth(depth, size)
    known = small > 0
    if known.mean() < 0.2:  # scattered points, whose gaps would look like edges
        return np.zeros(size, np.float32), np.zeros(size, np.float32)
    # Sensors leave a shadow along the very edges that we want, so narrow holes are closed.
    gap, nearest = cv2.distanceTransformWithLabels(
        (~known).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    filled = cv2.medianBlur(np.log(small[known])[nearest - 1], 3)
    down, across = (cv2.Sobel(filled, -1, x, 1 - x, scale=0.25) for x in (0, 1))
    step = cv2.magnitude(down, across)
    # A floor that runs into the distance is steep everywhere, which is no edge.
    edge = (step > 0.04) & (step > 1.5 * cv2.blur(step, (7, 7))) & (gap < 2)
    return down * edge, across * edge


def _strongest(steps: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    down, across = steps
    strength = np.hypot(down, across).ravel()
    order = np.argsort(-strength, kind="stable")[
        : min(np.count_nonzero(strength), 4 * _EDGE_POINTS)
    ]
    chosen = np.sort(order)[:: len(order) // (_EDGE_POINTS + 1) + 1]
    rows, columns = np.unravel_index(chosen, down.shape)
    angles = np.arctan2(down[rows, columns], across[rows, columns])
    return rows, columns, np.round(angles / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS


def _colour_edges(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(directions, h, w): how far each edge stands out from its surroundings; 0 on average."""
    small = cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA)
    down, across = (cv2.Sobel(small, cv2.CV_32F, x, 1 - x, scale=0.25) for x in (0, 1))
    maps = []
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        along = np.abs(cv2.addWeighted(across, np.cos(angle), down, np.sin(angle), 0))
        strength = np.log1p(cv2.transform(along, np.full((1, 3), 1 / 12)))
        maps.append(cv2.GaussianBlur(strength, (3, 3), 0.6) - cv2.blur(strength, (11, 11)))
    return np.array(maps)


def _describe(flip: int, zoom: int, down: int, across: int) -> str:
    faults = [list(FLIPS.values())[flip]]
    if not _AS_IT_LIES[0, zoom].any():
        factor = max(ZOOMS[zoom], 1 / ZOOMS[zoom])
        faults.append(f"zoomed {'out' if ZOOMS[zoom] > 1 else 'in'} by about {factor:.2f}")
    if not _AS_IT_LIES[0, :, down, across].any():
        faults.append("shifted")
    return " and ".join(filter(None, faults))


def is_mirrored(scores: np.ndarray) -> bool:
    """Whether one frame's depth clearly fits only mirrored, as some drivers' first does."""
    lying, mirrored = (scores[flip][_AS_IT_LIES[0]].max() for flip in (0, 1))
    return bool(mirrored >= scores.max() and mirrored > max(2.5 * lying, 0.45))
