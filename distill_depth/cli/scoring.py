"""The commands that score models: evaluate and compare."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import distill_depth as dd
from distill_depth.cli.deploy import AsJson, Device
from distill_depth.errors import UserError
from distill_depth.evaluation import tables

Data = Annotated[
    list[str],
    typer.Option(metavar="SET", help="A data set's folder or file, or synthetic. May be repeated."),
]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="train, val, test or all. Default: test, else val."),
]
Protocol = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="See `list protocols`. Default: the data set's, else full."),
]
Align = Annotated[
    str | None,
    typer.Option(
        metavar="none|median|inverse",
        help="Fit each prediction to its truth. Default: none, or inverse for relative depth.",
    ),
]
DepthScale = Annotated[
    float | None, typer.Option(metavar="S", help="The data's stored value per metre, such as 1000.")
]


def evaluate(
    data: Data,
    model: Annotated[
        str | None, typer.Argument(help="A run folder, a checkpoint, an .onnx file or hf:NAME.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Score these files instead of a model.")
    ] = None,
    split: Split = None,
    protocol: Protocol = None,
    depth_input: Annotated[
        str | None,
        typer.Option(
            metavar="none|all|N",
            help="Measured depth for the model, or N points of it. Default: none if it can.",
        ),
    ] = None,
    align: Align = None,
    mirror: Annotated[
        bool, typer.Option("--mirror", help="Average with the mirrored picture's prediction.")
    ] = False,
    bands: Annotated[
        str | None,
        typer.Option(metavar="M,M,...", help="Where distance bands meet. Default: 1,2,4,...,64."),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each picture's scores here.")
    ] = None,
    depth_scale: DepthScale = None,
    runtime: Annotated[
        str | None, typer.Option(help="For an .onnx file: onnxruntime (default) or openvino.")
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Score a model, or stored predictions, against measured depth."""
    result = dd.evaluate(
        model,
        data,
        predictions=predictions,
        split=split,
        protocol=protocol,
        depth_input=depth_input,
        align=align,
        mirror=mirror,
        bands=None if bands is None else _distances(bands),
        csv=csv,
        depth_scale=depth_scale,
        runtime=runtime,
        device=device,
    )
    if as_json:
        print(json.dumps(result))
        return
    print(f"{model or predictions} on {tables.scope(result)}")
    print_table(tables.metric_rows(result))
    print_table(tables.part_rows(result))
    print_table(tables.band_rows(result))
    print_paragraphs(f"Note: {note}" for note in result["notes"])


def compare(
    runs: Annotated[
        list[str], typer.Argument(help="Run folders or other models. Linked controls join them.")
    ],
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the full report.")
    ] = None,
    split: Split = None,
    protocol: Protocol = None,
    align: Align = None,
    depth_scale: DepthScale = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Compare models, and test whether each student beats its control."""
    result = dd.compare(
        runs,
        data,
        out=out,
        split=split,
        protocol=protocol,
        align=align,
        depth_scale=depth_scale,
        device=device,
    )
    if as_json:
        print(json.dumps(result))
    else:
        print_comparison(result)


def print_comparison(result: dict[str, Any]) -> None:
    print(tables.scope(result))
    print_table(tables.run_rows(result["runs"]))
    print_paragraphs(f"{tables.pair(gain)}. {gain['summary']}" for gain in result["gains"])
    print_paragraphs(f"Note: {note}" for note in tables.comparison_notes(result["runs"]))
    if result["report"]:
        print(f"\nReport: {result['report']}")


def print_table(rows: tables.Rows) -> None:
    if len(rows) < 2:
        return
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    print()
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def print_paragraphs(paragraphs: Iterable[str]) -> None:
    for paragraph in paragraphs:
        print(f"\n{paragraph}")


def _distances(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise UserError(f"--bands is a list of metres such as 2,5,10, not '{text}'.") from None
