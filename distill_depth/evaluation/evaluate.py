"""Score a model, or a folder of predictions, against measured depth."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distill_depth.data.opening import open_as_stored
from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import ScoredFrame, assess, select
from distill_depth.evaluation.edges import EDGE_METRICS
from distill_depth.evaluation.metrics import METRICS
from distill_depth.evaluation.sensors import DepthInput
from distill_depth.inference.backends.stored import StoredPredictions
from distill_depth.inference.loading import Model, load
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import claim_file, replacing


def evaluate(
    model: Model | None = None,
    data: Any = None,
    *,
    predictions: PathLike | None = None,
    split: str | None = None,
    protocol: str | None = None,
    depth_input: DepthInput | None = None,
    align: str | None = None,
    mirror: bool = False,
    bands: Sequence[float] | None = None,
    stop_at: float | None = None,
    csv: PathLike | None = None,
    depth_scale: float | None = None,
    device: str | None = None,
    runtime: str | None = None,
) -> dict[str, Any]:
    """The metrics of exactly what `predict` returns, and what they were measured on.

    `split` defaults to test, or else val, or else "all" frames. `depth_input` is "none", "all",
    "tof", "line" or a number of points. `stop_at` counts missed and false stops at that many
    metres. `align` is "none", "median" or "inverse". `bands` are the metres at which
    the errors by distance are divided. `csv` is a file for each picture's scores. The result's
    `notes` say what a reader must know, such as that the model trained on these frames.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions DIR.")
    if data is None:
        raise UserError("Give the data to score against, with --data.")
    if predictions is not None and (mirror or depth_input not in (None, "none")):
        raise UserError("--mirror and --depth-input need a model, not stored predictions.")
    selections = select(open_as_stored(data, depth_scale), split, protocol)
    table = claim_file(csv, (".csv", ".txt"), [",".join(COLUMNS[:8]).encode()]) if csv else None
    if model is None:
        model = StoredPredictions(Path(predictions or "").expanduser())
    assessment = assess(
        load(model, device, runtime), selections, depth_input, align, mirror, bands, stop_at
    )
    if table:
        write_table(table, assessment.frames)
    return assessment.result


COLUMNS = ("name", "scene", "data", "split", "protocol", "pixels", *METRICS, *EDGE_METRICS)


def write_table(path: Path, frames: Sequence[ScoredFrame]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for (dataset, split, protocol, _), frame, score, _ in frames:
            texts = (frame.name, frame.scene or "", dataset.name, split, protocol)
            values = (f"{score.metrics[m]:.6g}" if m in score.metrics else "" for m in COLUMNS[6:])
            writer.writerow([*map(_inert, texts), score.pixels, *values])


def _inert(text: str) -> str:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
