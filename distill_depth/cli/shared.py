"""The options that several commands have, and printing."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

from distill_depth.errors import UserError

DATA_HELP = "A data set's folder or file, or 'synthetic'. Repeat it to mix several."
Data = Annotated[list[str], Option(metavar="SET", help=DATA_HELP)]
Model = Annotated[str, Argument(help="A run folder, a checkpoint, an .onnx file or hf:NAME.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: the best.")]
Runtime = Annotated[
    str | None, Option(help="For an .onnx file: onnxruntime (default) or openvino.")
]
DepthScale = Annotated[float | None, Option(help="Stored value per metre: 1000 for millimetres.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe.")
]
Steps = Annotated[int | None, Option(help="Train for this many steps.")]
Epochs = Annotated[float | None, Option(help="Or this many passes over the frames.")]


def call(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Call a library function with the options that were given. With --json, print and leave."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        if "bands" in given:
            given["bands"] = [float(part) for part in given["bands"].replace(",", " ").split()]
    except ValueError:
        raise UserError(f"--bands is metres such as 2,5,10, not '{given['bands']}'.") from None
    as_json = given.pop("as_json", False)
    result = function(**given)
    if as_json:
        print(json.dumps(result, default=str))
        raise typer.Exit
    return result


def print_table(rows: Sequence[Sequence[str]]) -> None:
    if len(rows) < 2:
        return
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    print()
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def print_paragraphs(paragraphs: Iterable[str]) -> None:
    for paragraph in paragraphs:
        print(f"\n{paragraph}")
