"""One model on a split of one or more data sets, with all that a reader must know of the score."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from distill_depth.data.checks.preflight import sampled_units
from distill_depth.data.conventions import say_conventions
from distill_depth.data.frames import DataSet, Frame, spread
from distill_depth.data.memory import ROLES, recall
from distill_depth.data.validation import with_validation
from distill_depth.errors import UserError
from distill_depth.evaluation.alignment import choose_alignment
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.evaluation.scoring import (
    FrameScore,
    protocol_name,
    score_frames,
    summarise,
)
from distill_depth.evaluation.sensors import SENSORS, DepthInput
from distill_depth.inference.predictor import Predictor
from distill_depth.progress import counting

DEFAULT_BANDS = (1, 2, 4, 8, 16, 32, 64)


class Selection(NamedTuple):
    """The frames of one data set that are scored, and by which rules."""

    dataset: DataSet
    split: str
    protocol: str
    frames: Sequence[Frame]


class ScoredFrame(NamedTuple):
    selection: Selection
    frame: Frame
    score: FrameScore
    seen: str | None = None
    """What the model remembers of it, as `recall` says."""


def select(stored: DataSet, split: str | None, protocol: str | None) -> list[Selection]:
    """Each data set of a mix keeps its own protocol. With no held-out split, all is scored."""
    selections = []
    for part in stored.parts or [stored]:
        name = split or next((s for s in ("test", "val") if part.splits.get(s)), "all")
        rules = protocol_name(part, protocol)
        PROTOCOLS[rules]  # A misspelt name fails here, before any model is loaded.
        if name in ("train", "val") and not part.splits.get("val"):
            part = with_validation(part)
        every = [frame for frames in part.splits.values() for frame in frames]
        frames = every if name == "all" else part.split(name)
        sampled = spread(frames, 5)
        if problems := sampled_units(part, sampled, [frame.read() for frame in sampled]):
            raise UserError(problems[0])
        say_conventions(part, part.splits if name == "all" else [name])
        selections.append(Selection(part, name, rules, frames))
    return selections


@dataclass
class Assessment:
    result: dict[str, Any]
    frames: list[ScoredFrame]


def assess(
    predictor: Predictor,
    selections: Sequence[Selection],
    depth_input: DepthInput | None = None,
    align: str | None = None,
    mirror: bool = False,
    bands: Sequence[float] | None = None,
    stop_at: float | None = None,
) -> Assessment:
    if stop_at is not None and not 0 < stop_at < math.inf:
        raise UserError(f"--stop-at is a distance in metres, not {stop_at}.")
    relative_truth = selections[0].dataset.relative
    align = choose_alignment(align, predictor.card.relative, relative_truth)
    depth_input = _choose_depth_input(depth_input, predictor, relative_truth)
    edges = [] if relative_truth else _band_edges(DEFAULT_BANDS if bands is None else bands)
    scored, parts = [], []
    with counting("Scoring", sum(len(selection.frames) for selection in selections)) as advance:
        for selection in selections:
            scores = score_frames(
                predictor,
                selection.dataset,
                _counted(selection.frames, advance),
                protocol=selection.protocol,
                depth_input=depth_input,
                align=align,
                mirror=mirror,
                bands=edges,
                signed=bool(predictor.card.memory),
            )
            if not scores:
                raise UserError(
                    f"No '{selection.split}' frame of {selection.dataset.name} has valid depth "
                    f"under the protocol '{selection.protocol}'."
                )
            by_name = {frame.name: frame for frame in selection.frames}
            scored += [ScoredFrame(selection, by_name[score.name], score) for score in scores]
            parts.append(_headline([selection], scores))

    scores = [entry.score for entry in scored]
    scored = [
        entry._replace(seen=seen)
        for entry, seen in zip(scored, _recalled(predictor, scores), strict=True)
    ]
    seen = Counter(
        e.seen
        for e in scored
        if e.seen and not (e.seen == "validated" and e.selection.split == "val")
    )
    same_recording = any(s.split == "val" and s.dataset.same_recording for s in selections)
    result = _headline(selections, scores) | {
        "depth_input": depth_input,
        "align": align,
        "mirror": mirror,
        "relative_model": predictor.card.relative,
        "relative_truth": relative_truth,
        "model_labelled": any(selection.dataset.model_labelled for selection in selections),
        "trained_on": seen["trained"] + seen["teacher"] + seen["init"],
        "seen": dict(seen),
        "same_recording": same_recording,
        "skipped": sum(len(selection.frames) for selection in selections) - len(scores),
        "bands": list(_by_band(scores, edges)),
        "stops": None if stop_at is None or relative_truth else _stops(scores, stop_at),
        "parts": parts if len(parts) > 1 else [],
    }
    return Assessment(result | {"notes": list(_caveats(result))}, scored)


def _recalled(predictor: Predictor, scores: Sequence[FrameScore]) -> list[str | None]:
    if predictor.card.memory:
        return recall(predictor.card.memory, np.array([score.signature for score in scores]))
    # Format 1 stored names, with a number before those that clash in a mix.
    names = {*predictor.trained_on, *(re.sub(r"^\d+/", "", name) for name in predictor.trained_on)}
    return ["trained" if score.name in names else None for score in scores]


def _headline(selections: Sequence[Selection], scores: Sequence[FrameScore]) -> dict[str, Any]:
    return summarise(scores) | {
        "images": len(scores),
        "data": " + ".join(selection.dataset.name for selection in selections),
        "split": " + ".join(dict.fromkeys(selection.split for selection in selections)),
        "protocol": " + ".join(dict.fromkeys(selection.protocol for selection in selections)),
    }


def _by_band(scores: Sequence[FrameScore], edges: Sequence[float]) -> Iterator[dict[str, Any]]:
    pixels = sum(score.pixels for score in scores)
    for position, (near, far) in enumerate(pairwise(edges)):
        if inside := [band for score in scores if (band := score.bands[position])]:
            yield {
                "near": near,
                "far": far if far < math.inf else None,
                "images": len(inside),
                "share": sum(band.pixels for band in inside) / pixels,
                **summarise(inside),
            }


def _stops(scores: Sequence[FrameScore], limit: float) -> dict[str, float]:
    """Frames in which a hundredth of the measured pixels is nearer than `limit`, or seems to be."""
    called, needed = (np.array([score.nearest for score in scores]) < limit).T
    counts = {
        "needed": needed,
        "missed": needed & ~called,
        "clear": ~needed,
        "false": called & ~needed,
    }
    return {"at": limit} | {name: int(frames.sum()) for name, frames in counts.items()}


def _caveats(result: dict[str, Any]) -> Iterator[str]:
    """Whatever makes the score differ from plain metres, on unseen frames, from the picture."""
    if (given := result["depth_input"]) != "none":
        amount = "all the measured depth" if given == "all" else f"{given} measured points a frame"
        yield f"Scored with depth input: the model was given {SENSORS.get(given, amount)}."
    if count := round(result.get("unfamiliar", 0) * result["images"]):
        yield f"The model flags {count} of these frames as unlike any that it learnt from."
    if result["model_labelled"]:
        yield "The truth is model-labelled, so this is agreement with that model, not accuracy."
    if result["relative_truth"]:
        yield "The truth is relative inverse depth, scaled to at most 1. No figure is in metres."
    if result["align"] != "none":
        fit = "median scale" if result["align"] == "median" else "scale and shift in inverse depth"
        yield f"Each prediction was fitted to its truth ({fit}), so this does not test metres."
    if result["mirror"]:
        yield "Each prediction was averaged with that of the mirrored picture."
    for role, who in ROLES.items():
        if count := result["seen"].get(role):
            yield f"{who} {count} of these {result['images']} frames: not a held-out score."
    if count := result["seen"].get("nearby"):
        yield f"{count} of these frames are other views of a place that the model learnt from."
    if result["same_recording"]:
        yield "These validation frames come from the training recording, so the score flatters."
    if result["skipped"]:
        yield f"Frames left out for having no valid depth: {result['skipped']}."


def _choose_depth_input(
    asked: DepthInput | None, predictor: Predictor, relative_truth: bool
) -> DepthInput:
    takes = predictor.card.depth_input
    text = ("all" if takes == "required" else "none") if asked is None else str(asked)
    if not re.fullmatch(r"none|all|tof|line|[1-9]\d*", text):
        raise UserError(
            f"--depth-input is none, all, tof, line or a positive number of points, not '{text}'."
        )
    if text == "none" and takes == "required":
        raise UserError("This model needs measured depth: use --depth-input all, or a number.")
    if text != "none" and relative_truth:
        raise UserError("Relative depth cannot be a model's depth input, which is in metres.")
    return int(text) if text.isdecimal() else text


def _band_edges(limits: Sequence[float]) -> list[float]:
    edges = [0.0, *map(float, limits), math.inf]
    edges = edges[1:] if edges[1] == 0 else edges
    if not all(near < far for near, far in pairwise(edges)):
        raise UserError(f"--bands must be rising distances in metres, not {list(limits)}.")
    return edges if len(edges) > 2 else []


def _counted(frames: Sequence[Frame], advance: Callable[[int], None]) -> Iterator[Frame]:
    for frame in frames:
        yield frame
        advance(1)
