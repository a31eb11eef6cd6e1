"""Setting the width of a model's intervals on held-out frames."""

from collections.abc import Sequence

import numpy as np

from distill_depth.data.frames import DataSet, Frame
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.evaluation.scoring import predict_truth, protocol_name, read_frames
from distill_depth.inference.predictor import Predictor

LEVEL = 0.9
# Each frame gives these quantiles. Sorting finds them far sooner than partitioning for each.
_RANKS = np.linspace(0.001, 0.999, 500)


def interval_factor(
    predictor: Predictor, dataset: DataSet, frames: Sequence[Frame], scale: float = 1
) -> float:
    """How many expected errors to each side hold LEVEL of a new frame's pixels, on average.

    A frame's pixels err together, so each frame is one sample, and few frames give wider bounds.
    The depth is first multiplied by `scale`.
    """
    rules, ratios = PROTOCOLS[protocol_name(dataset)], []
    for (_, sample), outputs in predict_truth(predictor, read_frames(frames), with_errors=True):
        assert sample.depth is not None
        truth = rules.scored(sample.depth)
        own, expected = rules.crop(outputs["depth"]), rules.crop(outputs["spread"])
        if (valid := truth > 0).any():
            errors = np.abs(np.log(scale * own[valid] / truth[valid])) / expected[valid]
            ratios.append(np.sort(errors)[(_RANKS * len(errors)).astype(int)])
    return float(np.quantile(ratios, min(LEVEL * (1 + 1 / len(ratios)), 0.995)))
