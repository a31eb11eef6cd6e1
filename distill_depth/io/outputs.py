"""Writing files: only over what this product wrote itself, and never leaving half of one."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike, list_files

MARK = b"Written by distill-depth"
"""Near the start of each picture and page that is an output, so that none is taken for an input."""


def claim_file(path: PathLike, suffixes: Sequence[str], marks: Sequence[bytes] = (MARK,)) -> Path:
    """Refuse, before any work, a place that holds anything but an earlier output of this kind."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise UserError(f"The output must be a {' or '.join(suffixes)} file, unlike {path}.")
    if os.path.lexists(file) and not is_marked(file, marks):
        raise UserError(f"{file} exists, and distill-depth did not write it. Choose another name.")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def is_marked(path: Path, marks: Sequence[bytes] = (MARK,)) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return any(mark in start for mark in marks)


def claim_folder(folder: Path, record: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Take a new folder, or one that was begun with these settings. Returns its whole `record`."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. --out names a folder.")
    stored = None
    with suppress(OSError, ValueError):
        stored = json.loads((folder / record).read_bytes())
    if not isinstance(stored, dict) or not stored.keys() >= settings.keys():
        if folder.exists() and (found := list_files(folder, with_outputs=True)):
            raise UserError(f"{folder} holds other files, such as {found[0]}. Choose a new --out.")
        return settings
    for key, value in settings.items():
        if stored[key] != value:
            raise UserError(f"{folder} was begun with another {key}. Choose a new --out.")
    return stored


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path beside `path`, which takes its place only if the block succeeds."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        for pause in (0.1, 0.5, 2) if os.name == "nt" else ():  # a reader may hold it for a moment
            with suppress(PermissionError):
                scratch.replace(path)
                return
            time.sleep(pause)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
