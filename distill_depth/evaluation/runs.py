"""What a run folder says about how its model was made."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from distill_depth.errors import UserError
from distill_depth.inference.loading import Model
from distill_depth.inference.predictor import Predictor
from distill_depth.recipe_files import flatten

# A gain is the teacher's only if student and control agree on all of these.
_MATCHED_FACTS = ("split", "seed", "steps", "init")
_MATCHED_SETTINGS = (
    "model",
    "loss",
    "loss_stride",
    "augment",
    "optimiser",
    "batch_size",
    "accumulate",
)


@dataclass(frozen=True)
class RunRecord:
    folder: Path
    facts: dict[str, Any]
    """run.json"""
    settings: dict[str, Any]
    """config.yaml"""

    @property
    def control(self) -> Path | None:
        link = self.facts.get("control")
        return Path(os.path.normpath(self.folder / link)) if link else None

    def history(self) -> list[dict[str, Any]]:
        rows = []
        with suppress(FileNotFoundError), (self.folder / "metrics.jsonl").open() as lines:
            for line in lines:
                with suppress(json.JSONDecodeError):  # A killed run leaves half a line.
                    rows.append(json.loads(line))
        return rows

    def differences(self, other: "RunRecord") -> list[str]:
        """Why the two runs are no fair pair; empty if they are."""
        found = [
            f"{run.folder.name} is unfinished" for run in (self, other) if not run.facts["finished"]
        ]
        ours, theirs = self._matched(), other._matched()
        for key in ours | theirs:
            if (mine := ours.get(key)) != (others := theirs.get(key)):
                found.append(
                    "split differs" if key == "split" else f"{key} is {mine} against {others}"
                )
        return found

    def _matched(self) -> dict[str, Any]:
        facts = {key: self.facts.get(key) for key in _MATCHED_FACTS}
        return facts | flatten({key: self.settings.get(key) for key in _MATCHED_SETTINGS})


def read_run(model: Model) -> RunRecord | None:
    """None for anything but a run folder."""
    if isinstance(model, Predictor) or not (Path(model).expanduser() / "run.json").is_file():
        return None
    folder = Path(model).expanduser()
    try:
        facts = json.loads((folder / "run.json").read_bytes())
        settings = yaml.safe_load((folder / "config.yaml").read_bytes())
        return RunRecord(folder, {"finished": False, **facts}, {**settings})
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise UserError(f"run.json or config.yaml in {folder} is damaged: {error}") from error
