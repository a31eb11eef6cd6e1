"""Validation frames that are no copies of training frames, chosen the same way in every run."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import GAP, SPLITS, AnyFrame, DataSet, Frame, groups, spread
from distill_depth.data.likeness import SAME_PICTURE, SAME_PLACE, agreement, closest

SHARE = 0.1
MOST_FRAMES = 500
"""Training scores no more than this many of them."""
# Where scenes are long, MOST_FRAMES would be one or two of them, which is too little variety.
WANTED_GROUPS = 8
_WIDEST_GAP = 0.15
# The colours of one place's pictures agree at least this well. NYU's rooms have 0.6.
_ONE_PLACE = 0.72


def held_out_groups(frames: Sequence[AnyFrame]) -> tuple[list[AnyFrame], list[AnyFrame]]:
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


def with_validation(dataset: DataSet) -> DataSet:
    """Whatever has no usable validation frames gets some out of its training frames."""
    train, val, test = (list(dataset.splits.get(split, ())) for split in SPLITS)
    if not train:
        return dataset
    tested = {tuple(frame.files) for frame in test if len(frame.files) > 1}
    val = [frame for frame in val if tuple(frame.files) not in tested]
    val, gap, related = _without_copies(train, val)
    if not val and len(train) > 1:
        train, val, carved_gap, related = carve_validation(train)
        gap += carved_gap
    splits = {
        **dataset.splits,
        "train": train,
        "val": val,
        GAP: [*dataset.splits.get(GAP, ()), *gap],
    }
    kept = {split: frames for split, frames in splits.items() if frames}
    return replace(dataset, splits=kept, same_recording=dataset.same_recording or related)


def carve_validation(frames: Sequence[Frame]) -> tuple[list[Frame], list[Frame], list[Frame], bool]:
    """Training, validation and gap frames, and whether the first two are of one recording."""
    one_scene = len({frame.scene for frame in frames}) == 1
    if any(frame.live for frame in frames):
        return *held_out_groups(frames), [], False
    signatures = fingerprints(frames).signatures
    pairs = [signatures[at : at + 2] for at in spread(range(len(frames) - 1), 16)]
    filmed = one_scene and np.median([closest(*pair[:, None])[0] for pair in pairs]) >= SAME_PLACE
    gap: list[Frame] = []
    if filmed:  # its end has neighbours on one side only, so the gap costs least there
        end = first = len(frames) - max(round(SHARE * len(frames)), 1)
        limit = max(first - math.ceil(_WIDEST_GAP * len(frames)), 1)
        while (
            end > limit
            and closest(signatures[end - 1 : end], signatures[first : first + 1])[0] >= SAME_PLACE
        ):
            end -= 1
        train, gap, held = list(frames[:end]), list(frames[end:first]), list(frames[first:])
    else:
        train, held = held_out_groups(frames)
    val, copies, related = _without_copies(train, held)
    if not val:  # every one has a copy, so those leave training instead, if enough remain
        copied = (
            closest(
                fingerprints(train).signatures, fingerprints(spread(held, MOST_FRAMES)).signatures
            )[0]
            >= SAME_PICTURE
        )
        if copied.mean() <= 0.5:
            gap += itertools.compress(train, copied)
            train = list(itertools.compress(train, ~copied))
        val, copies, related = held, [], True
    sample = np.array(spread(signatures, 32))
    one_place = (
        one_scene
        and np.median(agreement(sample, sample)[1][np.triu_indices(len(sample), 1)]) >= _ONE_PLACE
    )
    return train, val, gap + copies, bool(filmed or related or one_place)


def _without_copies(
    train: Sequence[Frame], val: Sequence[Frame]
) -> tuple[list[Frame], list[Frame], bool]:
    """The frames to validate on, the rest, and whether many show the training frames' place."""
    if not val or val[0].live:
        return list(val), [], False
    scored = spread(val, MOST_FRAMES)
    likeness = closest(fingerprints(scored).signatures, fingerprints(train).signatures)[0]
    kept = {id(frame) for frame in itertools.compress(scored, likeness < SAME_PICTURE)}
    rest = [frame for frame in val if id(frame) not in kept]
    return (
        [frame for frame in scored if id(frame) in kept],
        rest,
        bool(np.mean(likeness >= SAME_PLACE) >= 0.3),
    )
