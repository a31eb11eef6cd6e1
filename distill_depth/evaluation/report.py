"""The comparison as one HTML page that needs no other file and no network."""

import base64
import io
import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from distill_depth.card import scored_on
from distill_depth.evaluation import figures, tables
from distill_depth.evaluation.comparison import Entry
from distill_depth.evaluation.gain import GAIN_METRICS
from distill_depth.io.outputs import MARK, write_file
from distill_depth.io.pictures import encode_picture

SHOWN_FRAMES = 4


def write_report(path: Path, result: dict[str, Any], entries: Sequence[Entry]) -> None:
    # The worst frames are those of the model that would be shipped.
    subject = next((entry for entry in entries if entry.kind == "student"), entries[0])
    scored = subject.assessment.frames
    by_error = sorted(range(len(scored)), key=lambda at: -scored[at].score.metrics["abs_rel"])
    evenly = range(0, len(scored), math.ceil(len(scored) / SHOWN_FRAMES))
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        # A report is for sharing, so it names no folder.
        result=result
        | {"data": " + ".join(Path(name).name for name in result["data"].split(" + "))},
        mark=MARK.decode(),
        validation={
            e.name: scored_on(e.run.best) for e in entries if e.run and e.run.record.get("best")
        },
        tables=tables,
        gain_metrics=GAIN_METRICS,
        runs=tables.run_rows(result["runs"], list(tables.HEADINGS)),
        curves=_curves(entries),
        subject=subject.name,
        brightest=figures.BRIGHTEST_ERROR,
        typical=[_strip(entries, at) for at in evenly],
        worst=[_strip(entries, at) for at in by_error[:SHOWN_FRAMES]],
    )
    write_file(path, page)


def _strip(entries: Sequence[Entry], position: int) -> dict[str, Any]:
    """One frame as every model sees it."""
    columns = []
    for entry in entries:
        _, frame, score, _ = entry.assessment.frames[position]
        result = entry.assessment.result
        tiles = figures.frame_tiles(
            entry.predictor, frame, result["depth_input"], result["relative_truth"], result["align"]
        )
        pictures = {"prediction": _picture(tiles.prediction), "error": _picture(tiles.error)}
        columns.append({"name": entry.name, **pictures, **score.metrics})
    shared = {"colour": _picture(tiles.colour), "truth": _picture(tiles.truth)}
    return {
        "name": frame.name.rpartition("/")[2],
        "scale": tiles.scale,
        "columns": columns,
        **shared,
    }


def _curves(entries: Sequence[Entry]) -> str | None:
    histories = {entry.name: entry.run.history() for entry in entries if entry.run}
    if not any(histories.values()):
        return None
    picture = io.BytesIO()
    figures.plot(figures.validation_panels(histories)).savefig(picture, format="png", dpi=150)
    return _embedded("png", picture.getvalue())


def _picture(rgb: np.ndarray) -> str:
    return _embedded("jpeg", encode_picture(rgb, ".jpg"))


def _embedded(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
