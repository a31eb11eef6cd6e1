"""Scoring a Predictor on frames: each picture on its own, then the mean over pictures."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np

from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.errors import UserError
from distill_depth.evaluation.alignment import aligned, choose_alignment
from distill_depth.evaluation.metrics import METRICS, depth_metrics
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.inference.predictor import Predictor
from distill_depth.io.threads import batched_alike, prefetched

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


class _Scorable(NamedTuple):
    name: str
    sample: Sample
    truth: np.ndarray
    valid: np.ndarray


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
) -> list[FrameScore]:
    """One score for each frame that has a valid pixel. `bands` are edges in metres."""
    rules = PROTOCOLS[protocol_name(dataset, protocol)]
    align = choose_alignment(align, predictor.card.relative, dataset.relative)
    farthest = rules.max_depth if math.isfinite(rules.max_depth) else dataset.max_depth

    def scorable() -> Iterator[_Scorable]:
        for frame in frames:
            sample = frame.read()
            if sample.depth is not None:
                truth = rules.crop(scored_truth(sample.depth, dataset.relative))
                valid = (truth > rules.min_depth) & (truth < rules.max_depth)
                if valid.any():
                    yield _Scorable(frame.name, sample, truth, valid)

    most = predictor.best_batch if depth_input == "none" else 1
    batches = batched_alike(scorable(), most, lambda one: (one.sample.rgb.shape, one.sample.focal))
    scores = []
    # A live Dataset may draw random numbers, which another thread would make unrepeatable.
    for batch in batches if dataset.live else prefetched(batches, ahead=1):
        named = [(one.name, one.sample) for one in batch]
        predictions = predict_truth(predictor, named, depth_input, mirror)
        for (name, _, truth, valid), prediction in zip(batch, predictions, strict=True):
            fitted = aligned(
                rules.crop(prediction),
                truth,
                valid,
                align,
                relative_model=predictor.card.relative,
                relative_truth=dataset.relative,
                farthest=farthest,
            )
            clamped = fitted[valid].clip(rules.min_depth, min(rules.max_depth, FARTHEST))
            scores.append(_score(name, clamped, truth[valid], bands))
    return scores


def summarise(scores: Sequence[FrameScore]) -> dict[str, float]:
    if not scores:
        raise UserError("No frame has valid depth inside the protocol's crop and range.")
    return {metric: fmean(score.metrics[metric] for score in scores) for metric in METRICS}


def scored_truth(depth: np.ndarray, relative: bool) -> np.ndarray:
    """Relative labels have no unit, so each picture's nearest point is made 1."""
    return depth / (depth.max() or 1) if relative else depth


def predict_truth(
    predictor: Predictor,
    batch: Sequence[tuple[str, Sample]],
    depth_input: DepthInput = "none",
    mirror: bool = False,
) -> Iterator[np.ndarray]:
    """Each named sample's prediction on the grid of its depth, which is never resized itself.

    Several samples must share a camera, and get no depth input.
    """
    name, first = batch[0]
    given = None if first.depth is None else given_depth(first.depth, depth_input, name)

    def predict(turn: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        if len(batch) > 1:
            return map(turn, predictor.predict_batch([turn(s.rgb) for _, s in batch], first.focal))
        turned = first._replace(rgb=turn(first.rgb))
        prediction = predictor.predict_frame(name, turned, None if given is None else turn(given))
        return map(turn, [prediction])

    predictions = predict(np.asarray)
    if mirror:
        predictions = ((a + b) / 2 for a, b in zip(predictions, predict(np.fliplr), strict=True))
    for (_, (_, truth, _)), prediction in zip(batch, predictions, strict=True):
        if not math.isfinite(prediction.sum()):
            prediction = np.nan_to_num(prediction, nan=0, posinf=FARTHEST, neginf=0)
        yield prediction if truth is None else cv2.resize(prediction, truth.shape[::-1])


def given_depth(truth: np.ndarray, depth_input: DepthInput, name: str) -> np.ndarray | None:
    """A frame's depth input. Its points depend only on its name, so all models get the same."""
    if depth_input == "none":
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
