"""Scoring a Predictor on frames: each picture on its own, then the mean over pictures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from distill_depth.data.cache.pictures import view_of
from distill_depth.data.frames import DataSet, Frame, Sample, map_frames
from distill_depth.data.likeness import signature
from distill_depth.errors import UserError
from distill_depth.evaluation.alignment import aligned, choose_alignment
from distill_depth.evaluation.edges import EDGE_METRICS, edge_metrics
from distill_depth.evaluation.metrics import METRICS, depth_metrics
from distill_depth.evaluation.protocols import PROTOCOLS, Protocol
from distill_depth.evaluation.sensors import DepthInput, given_depth, sensor_fov
from distill_depth.inference.predictor import ERROR_OUTPUTS, Named, Predictor, is_unfamiliar
from distill_depth.io.threads import prefetched

# Stands in for an infinite prediction; its square still fits in float32.
FARTHEST = 1e6


class FrameScore(NamedTuple):
    name: str
    pixels: int
    metrics: dict[str, float]
    bands: tuple["FrameScore | None", ...] = ()
    """The same for each distance band, or None where the frame has no pixel in it."""
    signature: np.ndarray | None = None
    nearest: tuple[float, float] = (math.inf, math.inf)
    """The first percentile of its predicted and of its true depth."""


class ReadFrame(NamedTuple):
    name: str
    sample: Sample


def read_frames(frames: Sequence[Frame]) -> Iterator[ReadFrame]:
    return map_frames(lambda frame: ReadFrame(frame.name, frame.read()), frames)


def protocol_name(dataset: DataSet, asked: str | None = None) -> str:
    return asked or dataset.protocol or "full"


def score_frames(
    predictor: Predictor,
    dataset: DataSet,
    frames: Iterable[Frame],
    *,
    protocol: str | None = None,
    depth_input: DepthInput = "none",
    align: str | None = None,
    mirror: bool = False,
    bands: Sequence[float] = (),
    signed: bool = False,
) -> list[FrameScore]:
    """One score for each frame that has a valid pixel. `bands` are edges in metres."""
    rules = PROTOCOLS[protocol_name(dataset, protocol)]
    align = choose_alignment(align, predictor.card.relative, dataset.relative)
    farthest = rules.max_depth if math.isfinite(rules.max_depth) else dataset.max_depth

    read = (ReadFrame(frame.name, frame.read()) for frame in frames)
    # A live Dataset may draw random numbers, which another thread would make unrepeatable.
    read = (
        each
        for each in (read if dataset.live else prefetched(read, 8))
        if each.sample.depth is not None
    )
    scores = []
    as_estimated = depth_input == align == "none" and not mirror and "errors" in predictor.outputs
    interval = predictor.card.interval if as_estimated else None
    for (name, sample), outputs in predict_truth(
        predictor, read, depth_input, mirror, bool(interval)
    ):
        assert sample.depth is not None
        truth = rules.scored(scored_truth(sample.depth, dataset.relative))
        if (valid := truth > 0).any():
            kinds = predictor.card.relative, dataset.relative
            fitted = aligned(rules.crop(outputs["depth"]), truth, valid, align, *kinds, farthest)
            score = _score_map(name, fitted, rules, sample.depth.shape, truth, bands)
            if interval:
                off = np.abs(np.log(fitted[valid] / truth[valid]))
                inside = np.mean(off <= interval * rules.crop(outputs["spread"])[valid])
                score.metrics.update(coverage=float(inside), unfamiliar=is_unfamiliar(outputs))
            scores.append(score._replace(signature=signature(sample.rgb)) if signed else score)
    return scores


def metrics(prediction: ArrayLike, truth: ArrayLike, protocol: str = "full") -> dict[str, float]:
    """The scores of `evaluate` for a map (H, W) of metres, or their means over a stack of them.

    Truth that is 0 or not finite is a hole. The prediction is resized to the truth.
    """
    predictions, truths = (np.asarray(each, np.float32) for each in (prediction, truth))
    if (
        min(predictions.ndim, truths.ndim) < 2
        or predictions[..., 0, 0].size != truths[..., 0, 0].size
    ):
        raise UserError(
            f"Give (H, W) maps or equal stacks, not {predictions.shape} and {truths.shape}."
        )
    rules, scores = PROTOCOLS[protocol], []
    for own, true in zip(
        *(x.reshape(-1, *x.shape[-2:]) for x in (predictions, truths)), strict=True
    ):
        if (truth := rules.scored(true)).any():
            scores.append(_score_map("", rules.crop(_on_grid(own, true)), rules, true.shape, truth))
    return summarise(scores)


def summarise(scores: Sequence[FrameScore]) -> dict[str, float]:
    if not scores:
        raise UserError("No frame has valid depth inside the protocol's crop and range.")
    values = {
        metric: [score.metrics[metric] for score in scores if metric in score.metrics]
        for metric in (*METRICS, *EDGE_METRICS, "bias", "coverage", "unfamiliar")
    }
    return {metric: fmean(each) for metric, each in values.items() if each}


def scored_truth(depth: np.ndarray, relative: bool) -> np.ndarray:
    """Relative labels have no unit, so each picture's nearest point is made 1."""
    return depth / (depth.max() or 1) if relative else depth


def predict_truth(
    predictor: Predictor,
    frames: Iterable[ReadFrame],
    depth_input: DepthInput = "none",
    mirror: bool = False,
    with_errors: bool = False,
) -> Iterator[tuple[ReadFrame, Named]]:
    """Each frame's `depth` on the grid of its truth, which is never resized itself.

    `with_errors` adds the expected log error there as `spread`, and the `strangeness`.
    """
    names = ["depth", *ERROR_OUTPUTS * with_errors]

    def run(samples: Sequence[Sample]) -> list[Named]:
        found = predictor.run(samples, names, sensor_fov(depth_input))
        if not mirror:
            return found
        mirrored = [view_of(sample, 1, 0, 0, mirrored=True) for sample in samples]
        pairs = zip(found, predictor.run(mirrored, depth_fov=sensor_fov(depth_input)), strict=True)
        return [one | {"depth": (one["depth"] + two["depth"][:, ::-1]) / 2} for one, two in pairs]

    inputs = (
        (frame, frame.sample._replace(depth=given_depth(*frame, depth_input))) for frame in frames
    )
    for frame, outputs in predictor.over(inputs, run):
        if with_errors:
            outputs["spread"] = _on_grid(outputs["errors"][..., 0], frame.sample.depth)
        yield frame, outputs | {"depth": _on_grid(outputs["depth"], frame.sample.depth)}


def _on_grid(prediction: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
    if not math.isfinite(prediction.sum()):
        prediction = np.nan_to_num(prediction, nan=0, posinf=FARTHEST, neginf=0)
    return prediction if truth is None else cv2.resize(prediction, truth.shape[::-1])


def _score_map(
    name: str,
    prediction: np.ndarray,
    rules: Protocol,
    whole: Sequence[int],
    truth: np.ndarray,
    bands: Sequence[float] = (),
) -> FrameScore:
    """Of the protocol's crop from maps of the `whole` size. A truth of 0 is not scored."""
    prediction, valid = prediction.clip(rules.min_depth, min(rules.max_depth, FARTHEST)), truth > 0
    own, true = prediction[valid], truth[valid]
    score = _score(name, own, true, bands)
    _, _, left, right = rules.window(*whole)
    score.metrics.update(edge_metrics(prediction, truth, (right - left) / whole[1]))
    return score._replace(nearest=(_first_percentile(own), _first_percentile(true)))


def _first_percentile(values: np.ndarray) -> float:
    """NumPy's own asks for several ranks at once, which loses its vectorised partition."""
    rank = (len(values) - 1) / 100
    lowest = np.sort(np.partition(values, math.ceil(rank))[: math.ceil(rank) + 1])
    return float(np.interp(rank, np.arange(len(lowest)), lowest))


def _score(
    name: str, prediction: np.ndarray, truth: np.ndarray, bands: Sequence[float] = ()
) -> FrameScore:
    masks = ((truth >= near) & (truth < far) for near, far in pairwise(bands))
    parts = tuple(_score(name, prediction[m], truth[m]) if m.any() else None for m in masks)
    return FrameScore(name, truth.size, depth_metrics(prediction, truth), parts)
