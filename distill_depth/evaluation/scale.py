"""The one factor by which a model's depth is off, and how sure that is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distill_depth.errors import UserError

FEWEST_PICTURES, WIDEST = 3, 0.25
# Student's t at 97.5%, by degrees of freedom. A device has no SciPy.
_T = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 7: 2.365, 10: 2.228, 20: 2.086, 60: 2.0, 1e9: 1.96}


class Scale(NamedTuple):
    factor: float
    low: float
    high: float
    """The ends of its 95% interval."""


def fit_scale(ratios: Sequence[np.ndarray], in_order: bool = False) -> Scale:
    """From the true over the predicted depths, in one array for each picture or stretch of video.

    A picture's points share most of their error, so each array counts once. Those `in_order` of
    filming count less, by as much as each errs like the one before.
    """
    if len(ratios) < FEWEST_PICTURES:
        raise UserError(
            f"{len(ratios)} pictures cannot tell the scale, since a model misjudges each picture "
            f"differently. Measure in at least {FEWEST_PICTURES}, and better in 10."
        )
    logs = np.array([np.median(np.log(each)) for each in ratios])
    # A slip of the tape, or a point beside an edge, counts as no more than a large error.
    reach = max(3.7 * np.median(np.abs(logs - np.median(logs))), 0.3)
    logs = logs.clip(np.median(logs) - reach, np.median(logs) + reach)
    count = _independent_count(logs) if in_order else len(logs)
    t = np.interp(-1 / (count - 1), [-1 / freedom for freedom in _T], list(_T.values()))
    half = t * logs.std(ddof=1) / np.sqrt(count)
    scale = Scale(*np.exp(logs.mean() + np.array([0, -half, half])).tolist())
    if half > WIDEST:
        raise UserError(
            f"These points cannot tell the scale: it lies between {scale.low:.2f} and "
            f"{scale.high:.2f}. Measure in more pictures, on flat surfaces away from edges."
        )
    return scale


def _independent_count(series: np.ndarray) -> float:
    """The effective sample size of a first-order autoregression."""
    offsets, count = series - series.mean(), len(series)
    seen = offsets[1:] @ offsets[:-1] / (offsets @ offsets or 1)
    carried = np.clip(seen + (1 + 3 * seen) / count, 0, 1)  # a short series understates it
    return float(max(count * (1 - carried) / (1 + carried), FEWEST_PICTURES))
