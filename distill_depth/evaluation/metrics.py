"""The standard depth metrics (Eigen et al., 2014), for the valid pixels of one picture."""

import math

import numpy as np

METRICS = (
    "delta1",
    "delta2",
    "delta3",
    "abs_rel",
    "sq_rel",
    "rmse",
    "rmse_log",
    "log10",
    "silog",
    "mae",
)


def higher_is_better(metric: str) -> bool:
    return metric.startswith(("delta", "edge", "boundary"))


def depth_metrics(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """METRICS, and the `bias` by which depth is too far, for two flat arrays of positive depths."""
    ratio = prediction / truth
    worse_ratio = np.maximum(ratio, truth / prediction)
    error = np.abs(prediction - truth)
    relative_error = error / truth
    log_error = np.log(ratio)
    return {
        **{f"delta{k}": np.count_nonzero(worse_ratio < 1.25**k) / truth.size for k in (1, 2, 3)},
        "abs_rel": float(relative_error.mean()),
        "sq_rel": float((relative_error * error).mean()),
        "rmse": math.sqrt(np.square(error).mean()),
        "rmse_log": math.sqrt(np.square(log_error).mean()),
        "log10": float(np.abs(log_error).mean()) / math.log(10),
        "silog": 100 * float(log_error.std()),
        "mae": float(error.mean()),
        "bias": float(ratio.mean()) - 1,
    }
