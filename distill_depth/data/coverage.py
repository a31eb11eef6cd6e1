"""What measured frames leave out: places that plain pictures show, and the test's distances."""

from collections.abc import Sequence

import numpy as np

from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import Frame, map_frames, spread
from distill_depth.data.likeness import SAME_PLACE, agreement, closest

_LOOKED_AT, _NAMED, _READ = 400, 5, 100


def unmeasured_places(
    measured: Sequence[Frame], plain: Sequence[Frame]
) -> tuple[float, list[Frame]]:
    """The share of plain pictures whose view no measured frame has, and those best to measure.

    Each of those is the most typical of what the measured frames and the ones before it leave.
    """
    plain = spread(plain, _LOOKED_AT)
    own, known = fingerprints(plain).signatures, fingerprints(spread(measured, 2000)).signatures
    if not len(new := np.flatnonzero(closest(own, known)[0] < SAME_PLACE)):
        return 0.0, []
    among = np.add(*agreement(own[new], own[new]))
    served, chosen = np.add(*agreement(own[new], known)).max(1), []
    for _ in range(min(_NAMED, len(new))):
        chosen.append(best := (among - served).clip(0).sum(1).argmax())
        served = np.maximum(served, among[best])
    return len(new) / len(plain), [plain[new[at]] for at in dict.fromkeys(chosen)]


def unmeasured_distances(train: Sequence[Frame], test: Sequence[Frame]) -> str | None:
    """A sentence, if much of the test depth is nearer or farther than nearly all training depth."""

    def sampled(frames: Sequence[Frame]) -> np.ndarray:
        depths = map_frames(lambda frame: frame.read_reduced(64).depth, spread(frames, _READ))
        known = (depth[depth > 0] for depth in depths if depth is not None)
        return np.concatenate([each[:: len(each) // 2000 + 1] for each in known])

    if not (known := sampled(train)).size or not (asked := sampled(test)).size:
        return None
    near, far = np.percentile(known, (0.2, 99.8))
    if (outside := np.mean((asked < near / 1.1) | (asked > far * 1.1))) < 0.02:
        return None
    low, high = np.percentile(asked, (0.2, 99.8))
    return (
        f"Training depth runs from {near:.1f} to {far:.1f} m, and test depth from {low:.1f} to "
        f"{high:.1f} m. No measured frame teaches the distances of {outside:.0%} of its pixels."
    )
