"""Checking, preparing and downloading data, and looking after the cache."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Any

from distill_depth.data.contact_sheet import save_contact_sheet
from distill_depth.data.download import download
from distill_depth.data.folders import PathLike
from distill_depth.data.layouts.source import read_text
from distill_depth.data.opening import open_as_stored
from distill_depth.data.store import cache_files, cache_root
from distill_depth.data.survey import survey
from distill_depth.errors import UserError
from distill_depth.progress import say


def check_data(
    data: Any, depth_scale: float | None = None, sheet: PathLike | None = None
) -> dict[str, Any]:
    """Read every frame. Returns figures under `splits`, and all that is wrong under `problems`.

    With `sheet`, a .jpg or .png path, also draws depth edges over a few of the pictures.
    """
    if sheet and Path(sheet).suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UserError(f"The contact sheet must be a .jpg or .png file, unlike {sheet}.")
    report, readable = survey(open_as_stored(data, depth_scale))
    report["sheet"] = None
    if sheet and readable:
        try:
            save_contact_sheet(Path(sheet), readable)
            report["sheet"] = str(sheet)
        except OSError as error:
            say(f"Warning: cannot write {sheet}: {error.strerror}. Choose a place with --sheet.")
    return report


def prepare_data(
    source: PathLike,
    out: PathLike,
    fps: float = 2.0,
    fill: bool = True,
    test_scenes: PathLike | None = None,
) -> dict[str, Any]:
    """Make a data set of NYU raw dumps, or continue making it. Returns counts and faulty frames.

    `test_scenes` is the labelled NYU set, or a text file of scene names. Those rooms become the
    test split, so that a model trained here can be scored on the official test frames.
    """
    from distill_depth.data.prepare import prepare_raw

    scenes = _scene_names(Path(test_scenes)) if test_scenes else set()
    result = prepare_raw(Path(source), Path(out), fps, fill, scenes)
    if not test_scenes:
        say("Warning: without --test-scenes, the rooms of NYU's official test may be in 'train'.")
    return result


def download_data(name: str, out: PathLike, mirror: str | None = None) -> Path:
    """Fetch a public data set, or continue fetching it, into a folder that `data=` accepts."""
    download(name, Path(out), mirror)
    return Path(out)


def data_cache(clear: bool = False) -> dict[str, Any]:
    """The cache's `path`, and its size before any clearing: in `bytes`, and by `kinds`."""
    kinds: Counter[str] = Counter()
    for file in cache_files():
        kinds[file.parent.name.rpartition("-")[0]] += file.stat().st_size
        if clear:
            file.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # until it is empty
                file.parent.rmdir()
    return {
        "path": str(cache_root()),
        "bytes": kinds.total(),
        "kinds": dict(kinds),
        "cleared": clear,
    }


def _scene_names(path: Path) -> set[str]:
    if path.suffix.lower() == ".txt":
        names = set(read_text(path).split())
    else:
        names = {frame.scene for frame in open_as_stored(path).split("test") if frame.scene}
    if not names:
        raise UserError(f"{path} names no scenes. Give NYU's labelled .mat, or a list of scenes.")
    return names
