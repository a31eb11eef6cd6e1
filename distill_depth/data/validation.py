"""Taking validation frames out of the training split, the same way in every run."""

from collections.abc import Sequence

import numpy as np

from distill_depth.data.frames import AnyFrame, groups

SHARE = 0.1
MOST_FRAMES = 500
"""Training scores no more than this many of them."""
# Where scenes are long, MOST_FRAMES would be one or two of them, which is too little variety.
WANTED_GROUPS = 8


def carve_validation(frames: Sequence[AnyFrame]) -> tuple[list[AnyFrame], list[AnyFrame]]:
    """Training and validation frames that share no scene or block. Needs two frames or more."""
    group_of = groups(frames)
    sizes = np.bincount(group_of)
    # One very long scene must not take most of the training data with it.
    candidates = np.flatnonzero(sizes <= max(2 * SHARE * len(frames), sizes.min()))
    in_share = SHARE * len(frames) / sizes[candidates].mean()
    in_limit = max(MOST_FRAMES / sizes[candidates].mean(), WANTED_GROUPS)
    count = int(np.clip(round(min(in_share, in_limit)), 1, len(candidates)))
    chosen = set(candidates[(2 * np.arange(count) + 1) * len(candidates) // (2 * count)].tolist())
    train = [frame for frame, group in zip(frames, group_of, strict=True) if group not in chosen]
    held = [frame for frame, group in zip(frames, group_of, strict=True) if group in chosen]
    return train, held
