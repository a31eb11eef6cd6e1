"""Score a model, or a folder of predictions, against measured depth."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distill_depth.data.opening import open_data
from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import assess, select
from distill_depth.evaluation.picture_table import prepare_table, write_table
from distill_depth.evaluation.scoring import DepthInput
from distill_depth.inference.loading import Model, load
from distill_depth.inference.stored import StoredPredictions


def evaluate(
    model: Model | None = None,
    data: Any = None,
    *,
    predictions: str | os.PathLike[str] | None = None,
    split: str | None = None,
    protocol: str | None = None,
    depth_input: DepthInput | None = None,
    align: str | None = None,
    mirror: bool = False,
    bands: Sequence[float] | None = None,
    csv: str | os.PathLike[str] | None = None,
    depth_scale: float | None = None,
    device: str | None = None,
    runtime: str | None = None,
) -> dict[str, Any]:
    """The metrics of exactly what `predict` returns, and what they were measured on.

    `split` defaults to test, or else val; "all" is every frame. `depth_input` is "none", "all" or
    a number of points. `align` is "none", "median" or "inverse". `bands` are the metres at which
    the errors by distance are divided. `csv` is a file for each picture's scores. The result's
    `notes` say what a reader must know, such as that the model trained on these frames.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions DIR.")
    if data is None:
        raise UserError("Give the data to score against, with --data.")
    if predictions is not None and (mirror or depth_input not in (None, "none")):
        raise UserError("--mirror and --depth-input need a model, not stored predictions.")
    selections = select(open_data(data, depth_scale), split, protocol)
    table = None if csv is None else Path(csv).expanduser()
    if table:
        prepare_table(table)
    if model is None:
        model = StoredPredictions(Path(predictions or "").expanduser())
    assessment = assess(
        load(model, device, runtime),
        selections,
        depth_input=depth_input,
        align=align,
        mirror=mirror,
        bands=bands,
    )
    if table:
        write_table(table, assessment.frames)
    return assessment.result
