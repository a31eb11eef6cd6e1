"""The command that reruns a paper's comparisons."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.deploy import AsJson, Device
from distill_depth.cli.scoring import DepthScale, print_paragraphs, print_table
from distill_depth.cli.training import DATA_HELP
from distill_depth.evaluation import tables

HEADINGS = tables.HEADINGS | {"parameters": "M params", "latency_ms": "ms"}


def reproduce(
    paper: Annotated[str, Argument(help="morera or shaffer-lassen")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to every row's recipe.")
    ] = None,
    data: Annotated[list[str] | None, Option(help=DATA_HELP)] = None,
    out: Annotated[
        Path | None, Option(help="A folder for the runs. Give it again to continue.")
    ] = None,
    comparison: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this table. Repeatable.")
    ] = None,
    row: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this row. Repeatable.")
    ] = None,
    steps: Annotated[int | None, Option(help="Train each row for this many steps.")] = None,
    epochs: Annotated[float | None, Option(help="Or this many passes over the frames.")] = None,
    minutes: Annotated[float | None, Option(help="Or this long. Scoring comes on top.")] = None,
    seed: Annotated[
        list[int] | None, Option(help="The random seed. Repeat it to measure seed noise.")
    ] = None,
    depth_scale: DepthScale = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Run a paper's comparisons, and print them beside its figures."""
    try:
        result = dd.reproduce(
            paper,
            data or None,
            out,
            comparisons=comparison or (),
            rows=row or (),
            steps=steps,
            epochs=epochs,
            minutes=minutes,
            seeds=seed or (),
            overrides=overrides or (),
            depth_scale=depth_scale,
            device=device,
        )
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print(json.dumps(result))
        return
    print(f"{paper} on {tables.scope(result)}" if "data" in result else paper)
    for table in result["tables"]:
        print(f"\n{table['name']} ({table['source']})", end="")
        print_table(_cells(table))
        for line in table["rows"]:
            if line["skipped"]:
                print(f"Skipped {line['name']}: {line['skipped']}.")
    print_paragraphs(f"Note: {note}" for note in result["notes"])


def _cells(table: dict[str, Any]) -> tables.Rows:
    rows = [["row", "steps"]]
    for metric in table["metrics"]:
        rows[0] += [HEADINGS[metric], "paper"]
    for line in table["rows"]:
        rows.append([line["name"], str(line["steps"] or "-")])
        for metric in table["metrics"]:
            ours = _number(metric, line["ours"].get(metric))
            if metric in line["range"]:
                ours += f" ±{_number(metric, line['range'][metric] / 2)}"
            rows[-1] += [ours, _number(metric, line["published"].get(metric))]
    return rows


def _number(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric == "parameters":
        return f"{value / 1e6:.2f}"
    return f"{value:.{1 if metric == 'latency_ms' else 3}f}"
