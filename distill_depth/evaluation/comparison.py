"""Several models on the same frames: scores, costs, and each student's gain over its control."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distill_depth.data.frames import groups
from distill_depth.data.opening import open_as_stored
from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import Assessment, ScoredFrame, assess, select
from distill_depth.evaluation.gain import paired_gain, verdict, worse_in
from distill_depth.evaluation.sensors import given_depth
from distill_depth.evaluation.timing import time_side_by_side
from distill_depth.inference.loading import Model, load
from distill_depth.inference.predictor import Predictor
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import MARK, claim_file
from distill_depth.runs import Run

TIMING_SECONDS = 0.3


@dataclass
class Entry:
    name: str
    run: Run | None
    predictor: Predictor
    assessment: Assessment

    @property
    def kind(self) -> str | None:
        return self.run.record.get("kind") if self.run else None


def costs(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Size, and the median time from one scored picture to its depth."""
    frame = entries[0].assessment.frames[0].frame
    sample = frame.read()
    calls = {}
    for entry in entries:
        depth = given_depth(frame.name, sample, entry.assessment.result["depth_input"])
        calls[entry.name] = partial(entry.predictor.run, [sample._replace(depth=depth)])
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
                f"its control {run.control.path.name} is missing"
                if run.control
                else "it has no control; train it with --with-control"
            )
            yield row | {"verdict": "no-control", "summary": f"No gain is claimed: {reason}."}
            continue
        linked = run.control and run.control.path.resolve()
        control, record = min(
            plain,
            key=lambda pair: (pair[1].path.resolve() != linked, len(run.differences(pair[1]))),
        )
        row["control"] = control.name
        if differences := run.differences(record):
            summary = f"No gain is claimed, as the runs do not match: {'; '.join(differences)}."
            yield row | {"differences": differences, "verdict": "unmatched", "summary": summary}
            continue
        pairs = list(zip(student.assessment.frames, control.assessment.frames, strict=True))
        unseen = [
            pair
            for pair in pairs
            if not {each.seen for each in pair} & {"trained", "teacher", "init"}
        ]
        if not unseen:
            summary = "No gain is claimed: they, or the teacher, learnt from all these frames."
            yield row | {"verdict": "seen", "summary": summary}
            continue
        ours, theirs = zip(*unseen, strict=True)
        members = _groups(ours)
        measured = paired_gain([f.score for f in ours], [f.score for f in theirs], members)
        word, summary = verdict(measured["rmse"])
        if behind := worse_in(measured):
            word, summary = (
                "mixed"
                if word == "gain" and any((each["high"] or 0) < 0 for each in measured.values())
                else word,
                f"{summary} {behind}",
            )
        if seen := len(pairs) - len(unseen):
            summary += f" Frames left out because they or the teacher learnt from them: {seen}."
        yield row | measured | {"groups": len(set(members)), "verdict": word, "summary": summary}


def _groups(frames: Sequence[ScoredFrame]) -> list[int]:
    """Scenes or blocks, none of which spans two data sets."""
    members: list[int] = []
    for selection in {id(entry.selection): entry.selection for entry in frames}.values():
        first = max(members, default=-1) + 1
        inside = [entry.frame for entry in frames if entry.selection is selection]
        members += [first + group for group in groups(inside)]
    return members


def compare(
    runs: Any,
    data: Any,
    *,
    out: PathLike | None = None,
    split: str | None = None,
    protocol: str | None = None,
    align: str | None = None,
    stop_at: float | None = None,
    depth_scale: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Scores, size and latency under `runs`, and each student's result under `gains`.

    A student's linked control joins by itself. `out` is an HTML file for the full report.
    """
    models = _with_controls(list(runs) if type(runs) in (list, tuple) else [runs])
    if not models:
        raise UserError("Give at least one run to compare.")
    stored = open_as_stored(data, depth_scale)
    page = claim_file(out, (".html", ".htm"), [MARK, b"<title>Depth models on "]) if out else None
    trained = {
        Run(model).record.get("data")
        for model in models.values()
        if isinstance(model, str | os.PathLike)
    }
    # On the very data that they trained on, only its validation frames can show a gain.
    held_out = "val" if trained == {stored.name} and stored.splits.keys() == {"train"} else None
    selections = select(stored, split or held_out, protocol)

    # Loading them all first finds a bad one before any time is spent on scoring.
    predictors = [load(model, device) for model in models.values()]
    entries = []
    for (name, model), predictor in zip(models.items(), predictors, strict=True):
        run = Run(model) if isinstance(model, str | os.PathLike) and Run(model).record else None
        entries.append(
            Entry(name, run, predictor, assess(predictor, selections, align=align, stop_at=stop_at))
        )
    first = entries[0].assessment.result
    result = {key: first[key] for key in ("data", "split", "protocol", "images")} | {
        "runs": [
            {"name": entry.name, "kind": entry.kind, **entry.assessment.result, **cost}
            for entry, cost in zip(entries, costs(entries), strict=True)
        ],
        "gains": list(gains(entries)),
        "report": page and str(page),
    }
    if page:
        from distill_depth.evaluation.report import write_report

        write_report(page, result, entries)
    return result


def _with_controls(models: Sequence[Model]) -> dict[str, Model]:
    """The models by name, each once, and after each student the control that it links to."""
    found: dict[object, tuple[str, Model]] = {}
    for number, model in enumerate(models, 1):
        if not isinstance(model, str | os.PathLike):
            found[id(model)] = (f"model {number}", model)
            continue
        found.setdefault(Path(model).expanduser().resolve(), (os.fspath(model), model))
        if (control := Run(model).control) and control.has_weights:
            found.setdefault(control.path.resolve(), (str(control), control))
    names = [name for name, _ in found.values()]
    short = [
        f"hf:{Path(name[3:]).name}" if name.startswith("hf:") else Path(name).resolve().name
        for name in names
    ]
    within = [
        f"{Path(name).resolve().parent.name}/{each}"
        for name, each in zip(names, short, strict=True)
    ]
    numbered = [f"{each} ({number})" for number, each in enumerate(short, 1)]
    chosen = next(each for each in (short, within, numbered) if len(set(each)) == len(names))
    return {name: model for name, (_, model) in zip(chosen, found.values(), strict=True)}
