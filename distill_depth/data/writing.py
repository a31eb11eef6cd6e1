"""Describing the pairs in a folder so that `--data` reads them."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distill_depth.config.yaml_files import format_yaml
from distill_depth.io.outputs import write_file


def write_lists(folder: Path, rows: Mapping[str, Sequence[Sequence[object]]], **facts: Any) -> None:
    """A CSV of (rgb, depth, fx, scene) for each split, and a dataset.yaml with the true `facts`."""
    for split, lines in rows.items():
        text = io.StringIO()
        csv.writer(text).writerows([("rgb", "depth", "fx", "scene"), *lines])
        write_file(folder / f"{split}.csv", text.getvalue())
    manifest = {split: f"{split}.csv" for split in rows} | {k: v for k, v in facts.items() if v}
    write_file(folder / "dataset.yaml", format_yaml(manifest))
