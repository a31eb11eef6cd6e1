"""Listing a folder as people keep it: nested, linked, and with their system's stray files."""

import os
import re
from pathlib import Path

from distill_depth.errors import UserError

PathLike = str | os.PathLike[str]

_STRAYS = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"}
_DIGITS = re.compile(r"(?<!\d\.)(?<!\d)\d+")


def is_stray(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts 2 before 10, so that neighbours in time stay neighbours."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def list_files(folder: Path) -> list[str]:
    """Every file below `folder`, as sorted relative paths with forward slashes."""
    found: list[str] = []
    pending: list[tuple[Path, str, frozenset[Path]]] = [(folder, "", frozenset())]
    while pending:
        current, prefix, above = pending.pop()
        if (real := current.resolve()) in above:  # a link back up the tree
            continue
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if is_stray(entry.name):
                        continue
                    if entry.is_dir():
                        pending.append((Path(entry), f"{prefix}{entry.name}/", above | {real}))
                    else:
                        found.append(prefix + entry.name)
        except OSError as error:
            raise UserError(f"Cannot list {current}: {error.strerror}.") from error
    return sorted(found, key=natural_order)


def without_suffix(file: str) -> str:
    return file.rpartition(".")[0] or file


def file_stamp(file: str) -> tuple[int, int, int]:
    """Size and times; the change time also catches a copy that keeps the modification time."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
