"""The commands that score models: evaluate and compare."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.shared import (
    AsJson,
    Data,
    DepthScale,
    Device,
    Runtime,
    call,
    print_paragraphs,
    print_table,
)
from distill_depth.evaluation import tables

Split = Annotated[
    str | None,
    Option(metavar="NAME", help="train, val, test or all. Default: test, else val, else all."),
]
Protocol = Annotated[
    str | None,
    Option(metavar="NAME", help="See `list protocols`. Default: the data set's, else full."),
]
Align = Annotated[
    str | None,
    Option(
        metavar="none|median|inverse",
        help="Fit each prediction to its truth. Default: none, or inverse for relative depth.",
    ),
]
StopAt = Annotated[
    float | None, Option(metavar="METRES", help="Count missed and false stops at this distance.")
]


def evaluate(
    data: Data,
    model: Annotated[
        str | None, Argument(help="A run folder, a checkpoint, an .onnx file or hf:NAME.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="DIR", help="Score these files instead of a model.")
    ] = None,
    split: Split = None,
    protocol: Protocol = None,
    depth_input: Annotated[
        str | None,
        Option(
            metavar="none|all|N|tof|line",
            help="Measured depth, N points of it, or a simulated sensor. Default: none if it can.",
        ),
    ] = None,
    align: Align = None,
    stop_at: StopAt = None,
    mirror: Annotated[
        bool, Option("--mirror", help="Average with the mirrored picture's prediction.")
    ] = False,
    bands: Annotated[
        str | None,
        Option(metavar="M,M,...", help="Where distance bands meet. Default: 1,2,4,...,64."),
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write each picture's scores here.")
    ] = None,
    depth_scale: DepthScale = None,
    runtime: Runtime = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a model, or stored predictions, against measured depth."""
    result = call(dd.evaluate, locals())
    print(f"{model or predictions} on {tables.scope(result)}")
    print_table(tables.metric_rows(result))
    print_table(tables.part_rows(result))
    print_table(tables.band_rows(result))
    print_paragraphs([*tables.dangers(result), *(f"Note: {note}" for note in result["notes"])])


def compare(
    runs: Annotated[
        list[str], Argument(help="Run folders or other models. Linked controls join them.")
    ],
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write the full report.")
    ] = None,
    split: Split = None,
    protocol: Protocol = None,
    align: Align = None,
    stop_at: StopAt = None,
    depth_scale: DepthScale = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Compare models, and test whether each student beats its control."""
    print_comparison(call(dd.compare, locals()))


def print_comparison(result: dict[str, Any]) -> None:
    print(tables.scope(result))
    print_table(tables.run_rows(result["runs"]))
    print_paragraphs(f"{tables.pair(gain)}. {gain['summary']}" for gain in result["gains"])
    print_paragraphs(
        f"{run['name']}: {line}" for run in result["runs"] for line in tables.dangers(run)
    )
    print_paragraphs(f"Note: {note}" for note in tables.comparison_notes(result["runs"]))
    if result["report"]:
        print(f"\nReport: {result['report']}")
