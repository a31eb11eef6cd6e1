"""A run's folder: claiming it, and the records in it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from distill_depth.config.recipes import flatten
from distill_depth.config.schema import Recipe
from distill_depth.errors import UserError
from distill_depth.io.outputs import replacing

FORMAT_VERSION = 1
BEST, LAST = "best.safetensors", "last.safetensors"
CONFIG, RECORD, METRICS = "config.yaml", "run.json", "metrics.jsonl"
# These change nothing that the run learns.
_FREE_SETTINGS = ("checkpoint_seconds", "tracking", "compile")
_INPUTS = {
    "kind": "the kind of run",
    "split": "the data",
    "teacher_digest": "the teacher",
    "unlabelled_digest": "the set of unlabelled or new pictures",
    "init_digest": "the model given to --init",
    "processes": "the number of processes",
}


class Run(os.PathLike[str]):
    """A run folder. Pass it wherever a model or a teacher is expected."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def record(self) -> dict[str, Any]:
        """The contents of run.json; empty before the run starts."""
        file = self.path / RECORD
        try:
            return json.loads(file.read_bytes()) if file.is_file() else {}
        except ValueError as error:
            raise UserError(f"{file} is damaged: {error}") from None

    @property
    def best(self) -> dict[str, float]:
        """The step and validation metrics of the kept weights."""
        return self.record["best"]

    @property
    def control(self) -> "Run | None":
        link = self.record.get("control")
        return Run(os.path.normpath(self.path / link)) if link else None

    @property
    def has_weights(self) -> bool:
        return (self.path / LAST).exists() or (self.path / BEST).exists()

    def check_free(self, resume: bool) -> None:
        """A folder that holds only the records of a run that never saved has nothing to lose."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. --out names a new folder.")
        ours = self.record.keys() >= {"format", "kind", "split"}
        if ours and self.has_weights and not resume:
            raise UserError(
                f"{self.path} already holds a run. Continue it with --resume, or choose another "
                "--out."
            )
        found = [file.name for file in self.path.glob("[!.]*")]
        if found and not ours:
            raise UserError(
                f"{self.path} holds other files, such as {found[0]}. Choose a new --out."
            )

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder against other runs. The lock dies with its process."""
        self.check_free(resume)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another run is using {self.path} right now.") from None
        try:
            self.check_free(resume)
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def check_same(self, recipe: Recipe, record: Mapping[str, Any]) -> None:
        """Refuse to continue with anything that would make it another run."""
        stored = self.record
        if stored["format"] > FORMAT_VERSION:
            raise UserError(f"A newer release wrote {self.path}. Upgrade distill-depth.")
        before = Recipe.model_validate(yaml.safe_load((self.path / CONFIG).read_bytes()))
        old, new = (flatten(each.model_dump(mode="json")) for each in (before, recipe))
        differences = [
            f"{key} was {old.get(key)} and is now {new.get(key)}"
            for key in old | new
            if old.get(key) != new.get(key) and key not in _FREE_SETTINGS
        ]
        differences += [
            f"{what} is not the same" for key, what in _INPUTS.items() if stored[key] != record[key]
        ]
        if differences:
            advice = " With no --recipe, it takes the run's own settings." if old != new else ""
            raise UserError(f"Cannot resume {self.path}: {'; '.join(differences[:12])}.{advice}")

    def begin(self, recipe: Recipe, record: Mapping[str, Any]) -> None:
        self.write(RECORD, json.dumps({"format": FORMAT_VERSION, **record}, indent=2))
        settings = recipe.model_dump(mode="json")
        self.write(CONFIG, yaml.safe_dump(settings, sort_keys=False, default_flow_style=None))

    def update(self, **changes: Any) -> None:
        self.write(RECORD, json.dumps(self.record | changes, indent=2))

    def history(self) -> list[dict[str, float]]:
        file = self.path / METRICS
        # A line without its newline was cut short by a crash.
        lines = file.read_text("utf-8").split("\n")[:-1] if file.is_file() else []
        return [json.loads(line) for line in lines]

    def rewind(self, rows: Sequence[Mapping[str, float]]) -> None:
        self.write(METRICS, "".join(json.dumps(row) + "\n" for row in rows))

    def append(self, row: Mapping[str, float]) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)

    def write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as scratch:
            scratch.write_text(text, "utf-8")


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
