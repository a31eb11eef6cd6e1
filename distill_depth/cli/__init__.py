"""The command line. Each command is a thin call of one function of the library."""

import io
import sys

import typer

from distill_depth.cli import data, deploy, reproduce, scoring, training
from distill_depth.errors import UserError, not_installed
from distill_depth.process import tune_process

app = typer.Typer(
    help="Distil a large or privileged depth model into a small, fast one that gives metres.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    training.fit,
    training.demo,
    training.train_teacher,
    training.train_student,
    training.adapt,
    deploy.label,
    scoring.evaluate,
    scoring.compare,
    deploy.calibrate,
    deploy.predict,
    deploy.export,
    deploy.benchmark,
    reproduce.reproduce,
):
    app.command()(command)
app.command("list")(training.list_names)
app.add_typer(data.app, name="data")


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe has no δ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="distill-depth")
    except (UserError, OSError, ModuleNotFoundError) as error:
        from distill_depth.progress import say

        say(f"Error: {not_installed(error) if isinstance(error, ModuleNotFoundError) else error}")
        sys.exit(2)
