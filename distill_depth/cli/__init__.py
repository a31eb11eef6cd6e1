"""The command line. Each command is a thin call of one function of the library."""

import atexit
import gc
import sys

import typer

from distill_depth.cli import data, deploy, reproduce, scoring, training
from distill_depth.errors import UserError

app = typer.Typer(
    help="Distil a large or privileged depth model into a small, fast one that gives metres.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    training.demo,
    training.train_teacher,
    training.train_student,
    training.adapt,
    deploy.label,
    scoring.evaluate,
    scoring.compare,
    deploy.predict,
    deploy.export,
    deploy.benchmark,
    reproduce.reproduce,
):
    app.command()(command)
app.command("list")(training.list_names)
app.add_typer(data.app, name="data")


def main() -> None:
    # torch makes millions of lasting objects, which the collector would walk again and again
    # while they are imported, and once more at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="distill-depth")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
