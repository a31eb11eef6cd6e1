"""How well a prediction's depth edges match the true ones, at a width of 320 pixels."""

import cv2
import numpy as np

EDGE_METRICS = ("edge_contrast", "boundary_f1")
WIDTH, GAP, STEP, FEWEST_PAIRS = 320, 8, 1.3, 50
_RATIOS = np.linspace(1.05, 1.25, 10)
_LIMITS = np.log(_RATIOS)


def edge_metrics(prediction: np.ndarray, truth: np.ndarray, share: float = 1) -> dict[str, float]:
    """Those of EDGE_METRICS that the truth has edges for. 0 is a hole.

    The maps are (H, W), and show this `share` of the picture's width.
    """
    width = max(round(WIDTH * share), 1)
    size = width, max(round(width * truth.shape[0] / truth.shape[1]), 1)
    truth = cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    own = np.log(cv2.resize(prediction, size).clip(1e-6))
    true = np.log(np.where(truth > 0, truth, np.nan))
    found = {}
    predicted, measured = (np.concatenate(_steps(each, GAP)) for each in (own, true))
    if np.count_nonzero(steep := np.abs(measured) > np.log(STEP)) >= FEWEST_PAIRS:
        found["edge_contrast"] = float(np.median(predicted[steep] / measured[steep]))

    # Boundary F1, after Depth Pro (Bochkovskii et al., 2024).
    counts = []
    for predicted, measured in zip(_steps(own, 1), _steps(true, 1), strict=True):
        steps = np.isfinite(measured) & (np.maximum(abs(predicted), abs(measured)) > _LIMITS[0])
        for sign in (1, -1):
            mine, theirs = sign * predicted[steps], sign * measured[steps]
            counts.append([_above(each) for each in (np.minimum(mine, theirs), mine, theirs)])
    both, claimed, real = np.moveaxis(np.array(counts), 1, 0)
    if real.any():
        precision, recall = ((both / total.clip(1)).mean(0) for total in (claimed, real))
        f1 = 2 * precision * recall / (precision + recall).clip(1e-12)
        found["boundary_f1"] = float(np.average(f1, weights=_RATIOS))
    return found


def _steps(values: np.ndarray, gap: int) -> list[np.ndarray]:
    return [(values[:, gap:] - values[:, :-gap]).ravel(), (values[gap:] - values[:-gap]).ravel()]


def _above(steps: np.ndarray) -> np.ndarray:
    return len(steps) - np.searchsorted(np.sort(steps), _LIMITS, "right")
