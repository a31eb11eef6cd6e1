"""Listing a folder as people keep it: nested, linked, and with their system's stray files."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from distill_depth.errors import UserError

PathLike = str | os.PathLike[str]
JOURNAL = "predictions.jsonl"
"""One row for each input: its source, files, camera and units."""

_STRAYS = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"}
_DIGITS = re.compile(r"(?<!\d\.)(?<!\d)\d+")
MAX_TEXT_BYTES = 2**31


def file_end(suffix: str) -> re.Pattern[str]:
    """Finds the end of a file's name in a row, given a pattern for its suffix.

    Names may hold spaces and commas, so what follows one, group 1, tells how cells are separated.
    """
    return re.compile(rf"(?:{suffix})[\"']?(?:[^\S\t]*([,;\t|])|\s|$)", re.IGNORECASE)


def is_stray(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts 2 before 10, so that neighbours in time stay neighbours."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def list_files(folder: Path, with_outputs: bool = False) -> list[str]:
    """Every file below `folder`, as sorted relative paths with forward slashes.

    A folder is listed once, however many links lead to it. What `predict` wrote is left out.
    """
    found: list[str] = []
    pending, visited = deque([(folder, "")]), set()
    while pending:
        current, prefix = pending.popleft()
        if (real := current.resolve()) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(current) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    if is_stray(entry.name):
                        continue
                    if entry.is_dir():  # links wait, so that a folder goes by its own name
                        add = pending.append if entry.is_symlink() else pending.appendleft
                        add((Path(entry), f"{prefix}{entry.name}/"))
                    elif entry.is_file() or not Path(entry).exists():  # a pipe would never end
                        found.append(prefix + entry.name)
        except OSError as error:
            raise UserError(f"Cannot list {current}: {error.strerror}.") from error
    if not with_outputs:
        journals = [folder / file for file in found if file.rpartition("/")[2] == JOURNAL]
        if outputs := predicted_files(folder, journals):
            found = [
                f
                for f in found
                if f not in outputs and f.rpartition("/")[0] not in outputs and "." not in outputs
            ]
    return sorted(found, key=natural_order)


def predicted_files(folder: Path, journals: Sequence[Path] = ()) -> set[str]:
    """The files and folders, from `folder`, that these journals or those around it name."""
    folder = folder.resolve()
    places = {folder, *folder.parents[:4], *(journal.parent.resolve() for journal in journals)}
    files = (
        place / file for place in places for row in read_journal(place) for file in row["files"]
    )
    return {file.relative_to(folder).as_posix() for file in files if file.is_relative_to(folder)}


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    """What `predict` wrote here. Lines cut short by a crash, or another program's, are left."""
    if (journal := folder / JOURNAL).is_file():
        with journal.open("rb") as rows:
            for line in rows:
                with suppress(ValueError, TypeError, KeyError):
                    row = json.loads(line)
                    if (
                        row["source"]
                        and row["units"]
                        and all(isinstance(f, str) for f in row["files"])
                    ):
                        yield row


def without_suffix(file: str) -> str:
    return file.rpartition(".")[0] or file


def as_paths(given: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def file_stamp(file: str) -> tuple[int, int, int]:
    """Size and times; the change time also catches a copy that keeps the modification time."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f"{path} is past the limit of {MAX_TEXT_BYTES // 2**30} GB for a list.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
