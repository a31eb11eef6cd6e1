"""Compare models on the same frames, and test each student against its control."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distill_depth.data.opening import open_data
from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import assess, select
from distill_depth.evaluation.comparison import Entry, costs, gains
from distill_depth.evaluation.runs import RunRecord
from distill_depth.inference.loading import Model, load
from distill_depth.inference.predictor import Predictor
from distill_depth.recipe_files import load_recipe
from distill_depth.training.run_folder import CONFIG, Run


def compare(
    runs: Model | Sequence[Model],
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    split: str | None = None,
    protocol: str | None = None,
    align: str | None = None,
    depth_scale: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Scores, size and latency under `runs`, and each student's result under `gains`.

    A student's linked control joins by itself. `out` is an HTML file for the full report.
    """
    models = _with_controls([runs] if isinstance(runs, str | os.PathLike | Predictor) else runs)
    if not models:
        raise UserError("Give at least one run to compare.")
    selections = select(open_data(data, depth_scale), split, protocol)
    page = None if out is None else Path(out).expanduser()
    if page:
        if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
            raise UserError(f"--out must name an .html file, not {page}.")
        page.parent.mkdir(parents=True, exist_ok=True)

    # Loading them all first finds a bad one before any time is spent on scoring.
    predictors = {name: load(model, device) for name, model in models.items()}
    entries = [
        Entry(
            name,
            _record(model),
            predictors[name],
            assess(predictors[name], selections, align=align),
        )
        for name, model in models.items()
    ]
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
        if isinstance(model, Predictor):
            found[model] = (f"model {number}", model)
            continue
        found.setdefault(Path(model).expanduser().resolve(), (os.fspath(model), model))
        if (control := Run(model).control) and control.has_weights:
            found.setdefault(control.path.resolve(), (str(control), control))
    names = [name for name, _ in found.values()]
    short = [Path(name).name if not name.startswith("hf:") else name for name in names]
    chosen = short if all(short) and len(set(short)) == len(short) else names
    return {name: model for name, (_, model) in zip(chosen, found.values(), strict=True)}


def _record(model: Model) -> RunRecord | None:
    """None for anything but a run folder."""
    if isinstance(model, Predictor) or not (run := Run(model)).record:
        return None
    settings = load_recipe(run.path / CONFIG).model_dump(mode="json")
    control = run.control.path if run.control else None
    return RunRecord(run.path, run.record, settings, run.history(), control)
