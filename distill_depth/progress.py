"""Progress and notes, all on standard error so that standard output holds only results."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Messages hold users' file names, which must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 60


def say(message: str) -> None:
    console.print(printable(message))


def printable(text: str) -> str:
    """A file's name may hold a terminal's control codes, or bytes that are no text."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


@contextmanager
def counting(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a bar while the block runs; the block calls the result with each amount done.

    A log file gets a line a minute instead.
    """
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        reported = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal reported
            bar.advance(task, amount)
            if bar.disable and time.monotonic() - reported > _LOG_SECONDS:
                reported, done = time.monotonic(), int(bar.tasks[0].completed)
                say(f"{description}: {done}" + (f" of {total}" if total else ""))

        yield advance


@contextmanager
def hushing(logger: str) -> Iterator[None]:
    """Keep another library's remarks about its own insides from the user, for a while."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)
