"""The commands that train."""

import functools
import inspect
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.shared import DATA_HELP, Data, DepthScale, Device, Epochs, Overrides, Steps
from distill_depth.process import place

Out = Annotated[Path, Option(help="A new folder for the run.")]
Unlabelled = Annotated[
    list[Path] | None, Option(help="Pictures, videos or recordings with no depth. Repeatable.")
]
Base = Annotated[
    str | None,
    Option(metavar="hf:NAME|none", help="A published depth model for the teacher to start from."),
]


def _shared_options(
    overrides: Overrides = None,
    recipe: Annotated[str | None, Option(help="A name from `list recipes`, or a file.")] = None,
    steps: Steps = None,
    epochs: Epochs = None,
    minutes: Annotated[float | None, Option(help="Or fit the whole command in this time.")] = None,
    seed: Annotated[int | None, Option(help="The random seed.")] = None,
    init: Annotated[Path | None, Option(help="Start from this model's weights.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    device: Device = None,
    depth_scale: DepthScale = None,
) -> None:
    """The options of every training command."""


def _trains(command: Callable[..., Any]) -> Callable[..., None]:
    """Give a command the shared options, and report how its run ended."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from distill_depth.progress import printable

        arguments["overrides"] = arguments["overrides"] or ()
        rank, processes, _ = place()
        leads = rank == 0
        try:
            finished = command(**arguments, started=time.monotonic())
        except KeyboardInterrupt as stop:
            if leads:
                again = [*sys.argv[1:], *([] if arguments["resume"] else ["--resume"])]
                launcher = " under the same launcher" if processes > 1 else ""
                print(f"{str(stop) or 'Stopped.'} To continue{launcher}:", file=sys.stderr)
                print(f"  distill-depth {shlex.join(again)}", file=sys.stderr)
            raise typer.Exit(130) from None
        if isinstance(finished, dict):
            print(*map(printable, finished["summary"]), sep="\n")
        elif leads:
            print(*map(_summary, filter(None, (finished, finished.control))), sep="\n")

    own = list(inspect.signature(command).parameters.values())[:-1]
    shared = inspect.signature(_shared_options).parameters.values()
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | _shared_options.__annotations__
    return run


def _summary(run: Any) -> str:
    from distill_depth.card import scored_on

    record, best = run.record, run.best
    against = "agreement with the teacher" if record["agreement"] else "validation"
    unit = " (relative depth, aligned)" if record["relative"] else " m"
    return (
        f"{run}: {against} δ1 {best['delta1']:.3f}, RMSE {best['rmse']:.3f}{unit}, "
        f"{scored_on(best)}, at step {best['step']} of {record['steps']}"
    )


@_trains
def fit(
    data: Data,
    out: Out,
    unlabelled: Unlabelled = None,
    base: Base = None,
    teacher_recipe: Annotated[str | None, Option(help="--recipe is the student's.")] = None,
    **options: Any,
) -> Any:
    """From RGB-D frames and plain pictures to an exported student, with a report."""
    options |= {"unlabelled": unlabelled or (), "base": base, "teacher_recipe": teacher_recipe}
    return dd.fit(data, out, **options)


@_trains
def train_teacher(data: Data, out: Out, base: Base = None, **options: Any) -> Any:
    """Train a teacher on RGB-D frames."""
    return dd.train_teacher(data, out, base=base, **options)


@_trains
def train_student(
    out: Out,
    data: Annotated[list[str] | None, Option(help=DATA_HELP)] = None,
    teacher: Annotated[str | None, Option(help="A model, or hf:NAME_OR_FOLDER.")] = None,
    unlabelled: Unlabelled = None,
    with_control: Annotated[
        bool, Option("--with-control", help="Also train the same network with no teacher.")
    ] = False,
    **options: Any,
) -> Any:
    """Train a small model, with a teacher or without."""
    options |= {"teacher": teacher, "unlabelled": unlabelled or (), "with_control": with_control}
    return dd.train_student(data or None, out, **options)


@_trains
def adapt(
    teacher: Annotated[str, Option(help="The run or checkpoint to adapt.")],
    data: Data,
    out: Out,
    new_images: Annotated[
        Path | None, Option(help="The same views from another camera, matched by file stem.")
    ] = None,
    **options: Any,
) -> Any:
    """Fit a model to another camera, or replace its depth encoder with a colour one."""
    views = data[0] if len(data) == 1 else data
    return dd.adapt(teacher, views, out, new_images=new_images, **options)


def demo(
    out: Annotated[Path | None, Option(help="A new folder; by default runs/demo.")] = None,
) -> None:
    """Train a teacher, a student and its control on synthetic rooms, with no download."""
    print(*dd.demo(out)["summary"], sep="\n")


def list_names(
    kind: Annotated[str, Argument(help="recipes, encoders, decoders, losses, hints or protocols")],
) -> None:
    """Show the names that recipes and options accept."""
    lines = dd.list_names(kind)
    for name, line in lines.items():
        print(f"{name:<{max(map(len, lines))}}  {line}")
