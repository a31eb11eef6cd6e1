"""Run a paper's comparisons at a chosen budget, and set the results beside its own."""

import functools
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from distill_depth.config.recipes import Overrides, load_recipe
from distill_depth.data.frames import DataSet
from distill_depth.data.opening import open_data
from distill_depth.errors import UserError, unknown_name
from distill_depth.io.folders import PathLike
from distill_depth.papers.runs import PaperRuns, costs
from distill_depth.papers.tables import PAPERS, Comparison, Paper
from distill_depth.training.seeding import own_generators


@own_generators()
def reproduce(
    paper: str,
    data: Any = None,
    out: PathLike | None = None,
    *,
    comparisons: Sequence[str] = (),
    rows: Sequence[str] = (),
    steps: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    seeds: Sequence[int] = (0,),
    overrides: Overrides = (),
    depth_scale: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Train and score each row in `out`, and return the `tables` with their `notes`.

    The budget and `overrides` apply to every row. By default it runs every comparison that suits
    the data. Calling it again continues where it stopped. A row whose pretrained weights cannot
    be had is marked `skipped`.
    """
    _check_names("paper", [paper], PAPERS)
    thesis = PAPERS[paper]
    budget = {"steps": steps, "epochs": epochs, "minutes": minutes}
    budget = {name: amount for name, amount in budget.items() if amount is not None}
    if len(budget) > 1:
        raise UserError("Give only one of --steps, --epochs and --minutes.")
    seeds = list(dict.fromkeys(seeds)) or [0]
    # A row's own settings come last, since they are what its table compares.
    recipes = {
        name: load_recipe(load_recipe(load_recipe(row.recipe, overrides), budget), row.overrides)
        for name, row in thesis.rows.items()
    }
    dataset = None if data is None else open_data(data, depth_scale)
    chosen = _choose(thesis, comparisons, rows, dataset)
    if out is None and any(table.needs != "nothing" for table in chosen.values()):
        raise UserError("Give --out, a folder for the runs.")
    folder = Path(out or "").expanduser()
    runs = None if dataset is None else PaperRuns(thesis, recipes, dataset, folder, device)
    scored: list[dict[str, Any]] = []

    @functools.cache
    def measure(name: str) -> str | list[dict[str, Any]]:
        assert runs is not None
        if reason := runs.obstacle(name):
            return reason
        results = [runs.scores(name, seed) for seed in seeds]
        scored.extend({"row": name, **result} for result in results)
        return results

    tables = []
    for name, table in chosen.items():
        results: Iterable[str | list[dict[str, Any]]] = map(measure, table.published)
        if table.needs == "nothing":
            results = ([cost] for cost in costs({r: recipes[r] for r in table.published}, device))
        lines = [_line(table, *pair) for pair in zip(table.published, results, strict=True)]
        tables.append(
            {"name": name, "source": table.source, "metrics": list(table.metrics), "rows": lines}
        )
    scope = {key: scored[0][key] for key in ("data", "split", "protocol", "images") if scored}
    notes = _notes(thesis, scored, len(seeds))
    return {"paper": paper, **scope, "seeds": seeds, "tables": tables, "notes": notes}


def _check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)


def _choose(
    paper: Paper, names: Sequence[str], rows: Sequence[str], dataset: DataSet | None
) -> dict[str, Comparison]:
    """The comparisons to run, each cut down to the rows asked for."""
    _check_names("comparison", names, paper.comparisons)
    has = dataset and ("relative" if dataset.relative else "metres")
    suitable = [name for name, t in paper.comparisons.items() if t.needs in ("nothing", has)]
    for name in names or ([] if has and suitable else paper.comparisons):
        if name not in suitable:
            relative = paper.comparisons[name].needs == "relative"
            wanted = "that `label` made with a relative teacher" if relative else "in metres"
            raise UserError(f"The comparison '{name}' needs --data with depth {wanted}.")
    tables = {name: paper.comparisons[name] for name in names or suitable}
    _check_names("row", rows, {row for table in tables.values() for row in table.published})
    chosen = {}
    for name, table in tables.items():
        if kept := {row: v for row, v in table.published.items() if row in rows or not rows}:
            chosen[name] = table._replace(published=kept)
    return chosen


def _line(table: Comparison, name: str, results: str | Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One row: the mean over seeds, their range, and the published figures."""
    line = {
        "name": name,
        "published": dict(zip(table.metrics, table.published[name], strict=False)),
    }
    if isinstance(results, str):
        return line | {"skipped": results, "ours": {}, "range": {}, "steps": None, "runs": []}
    values = {metric: [result[metric] for result in results] for metric in table.metrics}
    runs = [result["run"] for result in results if "run" in result]
    return line | {
        "skipped": None,
        "ours": {metric: fmean(each) for metric, each in values.items()},
        "range": {metric: max(each) - min(each) for metric, each in values.items() if each[1:]},
        "steps": round(fmean(result["steps"] for result in results)) if runs else None,
        "runs": runs,
    }


def _notes(paper: Paper, scored: Sequence[dict[str, Any]], seeds: int) -> list[str]:
    notes = [f"{paper.setting} Labels, budget, protocol and hardware differ here."]
    if scored:
        notes.append(
            "With one seed, a small difference between rows may be noise. Repeat --seed to see it."
            if seeds == 1
            else f"Figures are means of {seeds} seeds, ± half their range. Differences within "
            "that are noise."
        )
    caveats = (f"{result['row']}: {note}" for result in scored for note in result["notes"])
    return notes + list(dict.fromkeys(caveats))
