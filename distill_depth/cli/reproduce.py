"""The command that reruns a paper's comparisons."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.shared import (
    DATA_HELP,
    AsJson,
    DepthScale,
    Device,
    Epochs,
    Overrides,
    Steps,
    call,
    print_paragraphs,
    print_table,
)
from distill_depth.evaluation import tables

HEADINGS = tables.HEADINGS | {"parameters": "M params", "latency_ms": "ms"}


def reproduce(
    paper: Annotated[str, Argument(help="morera or shaffer-lassen")],
    overrides: Overrides = None,
    data: Annotated[list[str] | None, Option(help=DATA_HELP)] = None,
    out: Annotated[Path | None, Option(help="A folder for the runs. Use it to continue.")] = None,
    comparisons: Annotated[
        list[str] | None, Option("--comparison", help="Only this table.")
    ] = None,
    rows: Annotated[list[str] | None, Option("--row", help="Only this row. Repeatable.")] = None,
    steps: Steps = None,
    epochs: Epochs = None,
    minutes: Annotated[float | None, Option(help="Or this long. Scoring comes on top.")] = None,
    seeds: Annotated[
        list[int] | None, Option("--seed", help="Repeat it to see seed noise.")
    ] = None,
    depth_scale: DepthScale = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Run a paper's comparisons, and print them beside its figures."""
    try:
        result = call(dd.reproduce, locals())
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(f"{paper} on {tables.scope(result)}" if "data" in result else paper)
    for table in result["tables"]:
        print(f"\n{table['name']} ({table['source']})", end="")
        print_table(_cells(table))
        for line in table["rows"]:
            if line["skipped"]:
                print(f"Skipped {line['name']}: {line['skipped']}.")
    print_paragraphs(f"Note: {note}" for note in result["notes"])


def _cells(table: dict[str, Any]) -> tables.Cells:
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
