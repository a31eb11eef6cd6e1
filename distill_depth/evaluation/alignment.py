"""Fitting a prediction to its truth, picture by picture, for models that give no metres."""

import numpy as np

from distill_depth.errors import UserError, unknown_name

ALIGNMENTS = ("none", "median", "inverse")
TINY = 1e-6


def choose_alignment(align: str | None, relative_model: bool, relative_truth: bool) -> str:
    """The alignment asked for, or else none unless one side has no metres."""
    if align is None:
        return "inverse" if relative_model or relative_truth else "none"
    if align not in ALIGNMENTS:
        raise unknown_name("alignment", align, ALIGNMENTS)
    if align != "inverse" and relative_model != relative_truth:
        side = "model gives" if relative_model else "data set holds"
        raise UserError(f"The {side} relative inverse depth, so only --align inverse can score it.")
    return align


def aligned(
    prediction: np.ndarray,
    truth: np.ndarray,
    valid: np.ndarray,
    align: str,
    relative_model: bool,
    relative_truth: bool,
    farthest: float | None = None,
) -> np.ndarray:
    """The whole prediction in the truth's units, after a fit on the valid pixels.

    An inverse-depth fit can cross zero, so it stops at `farthest` or else the farthest truth.
    """
    if align == "none":
        return prediction
    known = truth[valid]
    if align == "median":
        return prediction * (np.median(known) / max(np.median(prediction[valid]), TINY))
    inverse = prediction if relative_model else 1 / np.maximum(prediction, TINY)
    scale, shift = _line_fit(inverse[valid], known if relative_truth else 1 / known)
    fitted = scale * inverse + shift
    return fitted if relative_truth else 1 / np.maximum(fitted, 1 / (farthest or known.max()))


def _line_fit(source: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """Least-squares scale and shift. A constant or reversed source gets the mean."""
    mean = source.mean(dtype=np.float64)
    centred = source - mean
    spread = np.square(centred).sum()
    scale = max((centred * target).sum() / spread, 0) if spread > 0 else 0.0
    return float(scale), float(target.mean(dtype=np.float64) - scale * mean)
