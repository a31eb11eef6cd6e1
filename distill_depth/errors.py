"""The one exception for a user's mistake, and the messages that many places share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UserError(ValueError):
    """Bad input or settings. The command line prints the message and exits with status 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error for a misspelt name that offers the nearest right one, or all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return UserError(f"Unknown {kind} '{name}'. Did you mean '{nearest[0]}'?")
    return UserError(f"Unknown {kind} '{name}'. Choose from: {', '.join(names[:40])}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module}, from the '{extra}' extra. "
            f'In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error


def not_installed(error: ModuleNotFoundError) -> UserError:
    return UserError(
        f"This needs {error.name}, which a light install leaves out. Video needs only `pip install "
        "av`. For everything, run `pip install .` in the project's folder."
    )
