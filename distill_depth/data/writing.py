"""Describing the pairs in a folder so that `--data` reads them."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distill_depth.data.frames import SPLITS
from distill_depth.io.folders import read_text
from distill_depth.io.outputs import write_file
from distill_depth.io.yaml_files import format_yaml, parse_yaml


def write_lists(folder: Path, rows: Mapping[str, Sequence[Sequence[Any]]], **facts: Any) -> int:
    """Add (rgb, depth, fx, scene) rows to each split's CSV, and true `facts` to dataset.yaml.

    Earlier rows and keys stay, the user's own among them. Returns how many rows there now are.
    """
    new, total = {row[0] for lines in rows.values() for row in lines}, 0
    for split in SPLITS:
        file, text = folder / f"{split}.csv", io.StringIO()
        earlier = list(csv.reader(read_text(file).splitlines()))[1:] if file.exists() else []
        if lines := [*(row for row in earlier if row and row[0] not in new), *rows.get(split, ())]:
            csv.writer(text).writerows([("rgb", "depth", "fx", "scene"), *lines])
            write_file(file, text.getvalue())
            facts, total = {split: file.name} | facts, total + len(lines)
        elif earlier:  # all of them have moved to another split
            file.unlink()
    manifest = read_text(file) if (file := folder / "dataset.yaml").exists() else ""
    manifest = "".join(
        line for line in manifest.splitlines(True) if not _lists_nothing(line, facts)
    )
    stated = parse_yaml(manifest, file) or {}
    if more := {key: value for key, value in facts.items() if value and key not in stated}:
        manifest = manifest.rstrip("\n") + "\n" * bool(manifest) + format_yaml(more)
    write_file(file, manifest)
    return total


def _lists_nothing(line: str, facts: Mapping[str, Any]) -> bool:
    return any(line.strip() == f"{split}: {split}.csv" and split not in facts for split in SPLITS)
