"""Recognising a picture again after resizing, cropping, mirroring or a change of exposure."""

import functools

import cv2
import numpy as np

SAME_PICTURE = 0.7
"""The likeness from which two pictures count as one, or as the next moment of a video."""
SAME_PLACE = 0.58
"""From here they are views of one place. Of unrelated rooms, under one in a hundred reach it."""

_SIDE, _BINS = 24, (4, 6, 6)
LENGTH = _SIDE * _SIDE + int(np.prod(_BINS))
_BY_PATTERN, _BY_COLOUR = 1, 3
_MOST_RANKED = 6000
_SMALLEST_CROP, _STEP = 0.7, 0.03


def signature(rgb: np.ndarray) -> np.ndarray:
    """int8: a coarse pattern of light and dark, then a histogram of colours. Zeros if blank."""
    small = cv2.resize(rgb, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_AREA)
    colours = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
    grey = colours[..., 0].astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 5)
    if detail.std() < 0.3:
        return np.zeros(LENGTH, np.int8)
    # Each region counts alike, or a window or a white frame would outweigh the rest.
    detail /= np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 6) + 0.05 * detail.var())
    pattern = cv2.resize(detail, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    pattern[[0, -1]] = pattern[:, [0, -1]] = 0
    inner = colours[4:-4, 4:-4].clip((0, 104, 104), (255, 151, 151)).astype(np.uint8)
    counts = cv2.calcHist([inner], [0, 1, 2], None, _BINS, [0, 256, 104, 152, 104, 152]).ravel()
    return (
        np.r_[(2 * pattern).clip(-3, 3).ravel(), 100 * np.sqrt(counts / counts.sum())]
        .round()
        .astype(np.int8)
    )


def closest(signatures: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each signature, its greatest likeness (up to 1) to one of `among`, and to which."""
    likeness, position = np.zeros(len(signatures), np.float32), np.zeros(len(signatures), int)
    if not len(among):
        return likeness, position
    patterns, colours = _parts(among)
    flat = patterns.reshape(len(among), -1)
    step = int(np.clip(2**22 // len(among), 1, 256))
    for start in range(0, len(signatures), step):
        own, own_colours = _parts(signatures[start : start + step])
        whole = np.maximum(*(each.reshape(len(own), -1) @ flat.T for each in (own, own[..., ::-1])))
        # Trying every crop is slow, so it is done only for those that look or are coloured alike.
        coloured = own_colours @ colours.T
        tried = np.c_[_best(whole, _BY_PATTERN), _best(coloured, _BY_COLOUR)]
        for at in np.flatnonzero((whole.max(1) > 0.35) | (coloured.max(1) > 0.85)):
            scores = _overlap(own[at], patterns[tried[at]])
            # Two bare rooms can share their lines, so a fair match must also share its colours.
            scores[(scores < 0.85) & (coloured[at, tried[at]] < 0.85)] *= 0.65
            likeness[start + at], position[start + at] = scores.max(), tried[at, scores.argmax()]
    return likeness, position


def agreement(signatures: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tables of how alike their patterns are as they lie, and their colours, up to 1."""
    (own, own_colours), (patterns, colours) = _parts(signatures), _parts(others)
    return np.tensordot(own, patterns, ((1, 2), (1, 2))), own_colours @ colours.T


def by_variety(signatures: np.ndarray) -> np.ndarray:
    """An order whose every beginning shows much: next comes the one least like any before.

    Ever longer stretches are sorted again, so that a video is still read forwards.
    """
    order = np.random.default_rng(len(signatures)).permutation(len(signatures))
    patterns, colours = _parts(signatures[order[:_MOST_RANKED]])
    table = np.c_[patterns.reshape(len(patterns), -1), colours]
    table = table @ table.T
    nearest, ranked = np.zeros(len(table), np.float32), []
    for _ in table:
        ranked.append(at := nearest.argmin())
        nearest = np.maximum(nearest, table[at])
        nearest[at] = np.inf
    order[: len(ranked)] = order[ranked]
    cuts = np.unique((16 * 1.5 ** np.arange(60)).astype(int))
    return np.concatenate([np.sort(part) for part in np.split(order, cuts[cuts < len(order)])])


def _overlap(pattern: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation with each of the others, at the best crop, shift and mirroring."""
    windows, covered, inside, allowed = _windows()
    count = len(windows)
    both = np.stack([pattern, pattern[:, ::-1]])
    placed = (others.mT[:, None, None] @ (windows @ both[:, None])).reshape(-1, _SIDE * _SIDE)
    products = (placed @ windows.reshape(count, -1).T).reshape(len(others), 2, count, count)
    rows = windows @ both[:, None]
    own = (rows.mT @ rows).reshape(2, count, -1) @ inside.T
    theirs = covered @ np.square(others) @ covered.T
    return (products / np.sqrt(own * theirs[:, None] + 1e-4) * allowed).max((1, 2, 3))


@functools.cache
def _windows() -> tuple[np.ndarray, ...]:
    """Matrices that resample one axis of a pattern as a crop of another, or the reverse."""
    placings = [(1.0, shift * _STEP) for shift in range(-4, 5)]
    for size in np.linspace(_SMALLEST_CROP, 1, 6)[:-1]:
        for left in np.linspace(0, 1 - size, round((1 - size) / _STEP) + 1):
            placings += [(size, left), (1 / size, -left / size)]
    sizes, lefts = np.array(placings).T[..., None]
    cells = np.arange(_SIDE)
    source = (lefts + sizes * (cells + 0.5) / _SIDE) * _SIDE - 0.5
    covered = (source >= 1) & (source <= _SIDE - 2) & (cells > 0) & (cells < _SIDE - 1)
    windows = (1 - np.abs(source[..., None] - cells)).clip(0) * covered[..., None]
    allowed = (sizes - 1) * (sizes.T - 1) >= 0
    inside = (windows.mT @ windows).reshape(len(windows), -1)
    return tuple(each.astype(np.float32) for each in (windows, covered, inside, allowed))


def _parts(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patterns, colours = np.split(signatures.astype(np.float32), [_SIDE * _SIDE], 1)
    patterns = patterns / (np.linalg.norm(patterns, axis=1, keepdims=True) + 1e-6)
    return patterns.reshape(-1, _SIDE, _SIDE), colours / (
        np.linalg.norm(colours, axis=1, keepdims=True) + 1e-6
    )


def _best(table: np.ndarray, count: int) -> np.ndarray:
    count = min(count, table.shape[1])
    return np.argpartition(-table, count - 1, 1)[:, :count]
