"""Per-picture results as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path

from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import ScoredFrame
from distill_depth.evaluation.metrics import METRICS
from distill_depth.files import replacing

COLUMNS = ("name", "scene", "data", "split", "protocol", "pixels", *METRICS)


def prepare_table(path: Path) -> None:
    """Fail before the scoring if the table has no place, or would replace a list of frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        with path.open(encoding="utf-8-sig", errors="replace") as existing:
            if not ",".join(COLUMNS).startswith(existing.readline(200).strip()):
                raise UserError(f"{path} exists and is not a table of scores. Choose another name.")


def write_table(path: Path, frames: Sequence[ScoredFrame]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for (dataset, split, protocol, _), frame, score in frames:
            texts = (frame.name, frame.scene or "", dataset.name, split, protocol)
            values = (f"{score.metrics[metric]:.6g}" for metric in METRICS)
            writer.writerow([*map(_inert, texts), score.pixels, *values])


def _inert(text: str) -> str:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
