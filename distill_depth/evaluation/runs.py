"""How a model was trained, as far as a fair comparison depends on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distill_depth.recipe_files import flatten

# A gain is the teacher's only if student and control agree on all of these.
_MATCHED_FACTS = ("split", "seed", "steps", "init_digest", "processes")
_MATCHED_SETTINGS = (
    "model",
    "loss",
    "loss_stride",
    "augment",
    "optimiser",
    "batch_size",
    "accumulate",
)
_DIGESTS = {"split": "the data or its split differs", "init_digest": "the starting weights differ"}


@dataclass(frozen=True)
class RunRecord:
    folder: Path
    facts: dict[str, Any]
    settings: dict[str, Any]
    history: list[dict[str, float]]
    control: Path | None

    def differences(self, other: "RunRecord") -> list[str]:
        """Why the two runs are no fair pair; empty if they are."""
        unfinished = [run for run in (self, other) if not run.facts.get("finished")]
        ours, theirs = self._matched(), other._matched()
        return [f"{run.folder.name} is unfinished" for run in unfinished] + [
            _DIGESTS.get(key, f"{key} is {ours.get(key)} against {theirs.get(key)}")
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ]

    def _matched(self) -> dict[str, Any]:
        facts = {key: self.facts.get(key) for key in _MATCHED_FACTS}
        return facts | flatten({key: self.settings[key] for key in _MATCHED_SETTINGS})
