"""Several models on the same frames: scores, costs, and each student's gain over its control."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from distill_depth.data.frames import groups
from distill_depth.evaluation.assessment import Assessment, ScoredFrame
from distill_depth.evaluation.gain import paired_gain, verdict
from distill_depth.evaluation.runs import RunRecord
from distill_depth.evaluation.scoring import given_depth
from distill_depth.inference.predictor import Predictor
from distill_depth.inference.timing import time_side_by_side

TIMING_SECONDS = 0.3


@dataclass
class Entry:
    name: str
    run: RunRecord | None
    predictor: Predictor
    assessment: Assessment

    @property
    def kind(self) -> str | None:
        return self.run.facts.get("kind") if self.run else None


def costs(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Size, and the median time from one scored picture to its depth."""
    frame = entries[0].assessment.frames[0].frame
    sample = frame.read()
    assert sample.depth is not None
    calls = {}
    for entry in entries:
        depth = given_depth(sample.depth, entry.assessment.result["depth_input"], frame.name)
        calls[entry.name] = partial(entry.predictor.predict_frame, frame.name, sample, depth)
    times = time_side_by_side(calls, TIMING_SECONDS)
    unknown = {"parameters": None, "macs": None}
    return [
        unknown | entry.predictor.cost() | {"latency_ms": times[entry.name]["median_ms"]}
        for entry in entries
    ]


def gains(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    plain = [(entry, entry.run) for entry in entries if entry.run and entry.kind == "plain"]
    for student in entries:
        if (run := student.run) is None or student.kind != "student":
            continue
        row: dict[str, Any] = {"student": student.name, "control": None, "differences": []}
        if not plain:
            reason = (
                f"its control {run.control} is missing"
                if run.control
                else "it has no control; train it with --with-control"
            )
            yield row | {"verdict": "no-control", "summary": f"No gain is claimed: {reason}."}
            continue
        linked = run.control and run.control.resolve()
        control, record = min(
            plain,
            key=lambda pair: (pair[1].folder.resolve() != linked, len(run.differences(pair[1]))),
        )
        row["control"] = control.name
        if differences := run.differences(record):
            summary = f"No gain is claimed, as the runs do not match: {'; '.join(differences)}."
            yield row | {"differences": differences, "verdict": "unmatched", "summary": summary}
            continue
        ours, theirs = student.assessment.frames, control.assessment.frames
        members = _groups(ours)
        measured = paired_gain([f.score for f in ours], [f.score for f in theirs], members)
        word, summary = verdict(measured["rmse"])
        yield row | measured | {"groups": len(set(members)), "verdict": word, "summary": summary}


def _groups(frames: Sequence[ScoredFrame]) -> list[int]:
    """Scenes or blocks, none of which spans two data sets."""
    members: list[int] = []
    for selection in {id(entry.selection): entry.selection for entry in frames}.values():
        first = max(members, default=-1) + 1
        inside = [entry.frame for entry in frames if entry.selection is selection]
        members += [first + group for group in groups(inside)]
    return members
