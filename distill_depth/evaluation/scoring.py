"""Scoring a Predictor on frames: each picture on its own, then the mean over pictures."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from distill_depth.data.cache.pictures import view_of
from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.likeness import signature
from distill_depth.errors import UserError
from distill_depth.evaluation.alignment import aligned, choose_alignment
from distill_depth.evaluation.metrics import METRICS, depth_metrics
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.inference.predictor import Named, Predictor
from distill_depth.io.threads import prefetched

DepthInput = str | int
"""The measured depth that a model is given: "none", "all", or a number of random points."""

# Stands in for an infinite prediction; its square still fits in float32.
FARTHEST = 1e6


class FrameScore(NamedTuple):
    name: str
    pixels: int
    metrics: dict[str, float]
    bands: tuple["FrameScore | None", ...] = ()
    """The same for each distance band, or None where the frame has no pixel in it."""
    signature: np.ndarray | None = None


class ReadFrame(NamedTuple):
    name: str
    sample: Sample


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
    for (name, sample), prediction in predict_truth(predictor, read, depth_input, mirror):
        assert sample.depth is not None
        truth = rules.crop(scored_truth(sample.depth, dataset.relative))
        if (valid := (truth > rules.min_depth) & (truth < rules.max_depth)).any():
            kinds = predictor.card.relative, dataset.relative
            fitted = aligned(rules.crop(prediction), truth, valid, align, *kinds, farthest)
            clamped = fitted[valid].clip(rules.min_depth, min(rules.max_depth, FARTHEST))
            score = _score(name, clamped, truth[valid], bands)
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
        own, true = rules.crop(_on_grid(own, true)), rules.crop(true)
        if (valid := (true > rules.min_depth) & (true < rules.max_depth)).any():
            scores.append(
                _score(
                    "",
                    own[valid].clip(rules.min_depth, min(rules.max_depth, FARTHEST)),
                    true[valid],
                )
            )
    return summarise(scores)


def summarise(scores: Sequence[FrameScore]) -> dict[str, float]:
    if not scores:
        raise UserError("No frame has valid depth inside the protocol's crop and range.")
    return {metric: fmean(score.metrics[metric] for score in scores) for metric in METRICS}


def scored_truth(depth: np.ndarray, relative: bool) -> np.ndarray:
    """Relative labels have no unit, so each picture's nearest point is made 1."""
    return depth / (depth.max() or 1) if relative else depth


def predict_truth(
    predictor: Predictor,
    frames: Iterable[ReadFrame],
    depth_input: DepthInput = "none",
    mirror: bool = False,
) -> Iterator[tuple[ReadFrame, np.ndarray]]:
    """Each frame's prediction on the grid of its depth, which is never resized itself."""

    def both_ways(samples: Sequence[Sample]) -> list[Named]:
        mirrored = predictor.run([view_of(sample, 1, 0, 0, mirrored=True) for sample in samples])
        pairs = zip(predictor.run(samples), mirrored, strict=True)
        return [{"depth": (one["depth"] + other["depth"][:, ::-1]) / 2} for one, other in pairs]

    inputs = (
        (frame, frame.sample._replace(depth=given_depth(frame, depth_input))) for frame in frames
    )
    for frame, outputs in predictor.over(inputs, both_ways if mirror else None):
        yield frame, _on_grid(outputs["depth"], frame.sample.depth)


def _on_grid(prediction: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
    if not math.isfinite(prediction.sum()):
        prediction = np.nan_to_num(prediction, nan=0, posinf=FARTHEST, neginf=0)
    return prediction if truth is None else cv2.resize(prediction, truth.shape[::-1])


def given_depth(frame: ReadFrame, depth_input: DepthInput) -> np.ndarray | None:
    """A frame's depth input. Its points depend only on its name, so all models get the same."""
    name, (_, truth, _) = frame
    if depth_input == "none" or truth is None:
        return None
    if depth_input == "all":
        return truth
    measured = np.flatnonzero(truth > 0)
    random = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    points = random.choice(measured, min(int(depth_input), measured.size), replace=False)
    sparse = np.zeros(truth.shape, np.float32)
    sparse.flat[points] = truth.flat[points]
    return sparse


def _score(
    name: str, prediction: np.ndarray, truth: np.ndarray, bands: Sequence[float] = ()
) -> FrameScore:
    masks = ((truth >= near) & (truth < far) for near, far in pairwise(bands))
    parts = tuple(_score(name, prediction[m], truth[m]) if m.any() else None for m in masks)
    return FrameScore(name, truth.size, depth_metrics(prediction, truth), parts)
