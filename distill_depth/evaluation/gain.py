"""Whether a student beats its control: a paired bootstrap over scenes or blocks of frames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from distill_depth.evaluation.metrics import higher_is_better
from distill_depth.evaluation.scoring import FrameScore
from distill_depth.evaluation.tables import HEADINGS

GAIN_METRICS = ("rmse", "abs_rel", "delta1", "edge_contrast")
RESAMPLES = 10_000
FEWEST_GROUPS = 5


def paired_gain(
    student: Sequence[FrameScore], control: Sequence[FrameScore], groups: Sequence[int]
) -> dict[str, dict[str, Any]]:
    """For each of GAIN_METRICS, the `gain` and the `low` and `high` ends of its 95% interval.

    An error's gain is the share by which it is below the control's; the others' is the difference.
    Frames of one scene err together, so whole groups are resampled, for both models at once.
    With too few groups the ends are None.
    """
    pairs = list(zip(student, control, strict=True))
    rows = [[value for metric in GAIN_METRICS for value in _paired(pair, metric)] for pair in pairs]
    _, members = np.unique(groups, return_inverse=True)
    count = int(members.max()) + 1
    totals = np.zeros((count, len(rows[0])))
    np.add.at(totals, members, rows)

    ends: list[Any] = [[None] * len(GAIN_METRICS)] * 2
    if count >= FEWEST_GROUPS:
        random = np.random.default_rng(0)
        resampled = [totals[random.integers(count, size=count)].sum(0) for _ in range(RESAMPLES)]
        # Plain percentiles are too narrow for few groups; these are widened to match Student's t.
        tail = ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
        ends = np.quantile(_gains(np.array(resampled)), (tail, 1 - tail), axis=0).tolist()
    gains = _gains(totals.sum(0, keepdims=True))[0].tolist()
    return {
        metric: {"gain": gain, "low": low, "high": high}
        for metric, gain, low, high in zip(GAIN_METRICS, gains, *ends, strict=True)
        if any(metric in score.metrics for score in student)
    }


def _paired(pair: Sequence[FrameScore], metric: str) -> list[float]:
    """Whether the frame has this metric, and its two values."""
    return [metric in pair[0].metrics, *(score.metrics.get(metric, 0.0) for score in pair)]


def _gains(totals: np.ndarray) -> np.ndarray:
    """From rows of (frames, student's sum, control's sum) for each metric to rows of gains."""
    frames, student, control = totals[:, ::3].clip(1), totals[:, 1::3], totals[:, 2::3]
    return np.where(
        [higher_is_better(metric) for metric in GAIN_METRICS],
        (student - control) / frames,
        (control - student) / np.maximum(control, 1e-12),
    )


def verdict(rmse: dict[str, Any]) -> tuple[str, str]:
    """One word for programs, and a sentence for people."""
    gain, low, high = rmse["gain"], rmse["low"], rmse["high"]
    change = f"RMSE is {abs(gain):.1%} {'lower' if gain >= 0 else 'higher'} than the control's"
    if low is None:
        reason = f"an interval needs at least {FEWEST_GROUPS} scenes or blocks"
        return "too-few-groups", f"No gain is claimed: {change}, but {reason}."
    if low > 0:
        return "gain", f"A gain: {change} (95% interval {low:.1%} to {high:.1%})."
    if high < 0:
        return "worse", f"No gain: {change} (95% interval {-high:.1%} to {-low:.1%} higher)."
    span = f"{-low + 0:.1%} higher to {high:.1%} lower"
    return "none", f"No gain: {change}, and the 95% interval ({span}) includes zero."


def worse_in(gains: dict[str, dict[str, Any]]) -> str:
    """A sentence on the headline metrics besides RMSE in which the student is behind, if any."""
    behind = [
        HEADINGS[metric] + " (within noise)" * (each["high"] is None or each["high"] >= 0)
        for metric, each in gains.items()
        if metric != "rmse" and each["gain"] < 0
    ]
    return f"The student is worse than the control in {', '.join(behind)}." if behind else ""
