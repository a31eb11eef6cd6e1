"""A run's folder: claiming it, its record, and whether two runs are a fair pair."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from filelock import FileLock, Timeout

from distill_depth.config.recipes import flatten, load_recipe
from distill_depth.config.schema import Recipe
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import write_file
from distill_depth.io.yaml_files import format_yaml

FORMAT_VERSION = 2
BEST, LAST = "best.safetensors", "last.safetensors"
CONFIG, RECORD, METRICS = "config.yaml", "run.json", "metrics.jsonl"


# These change nothing that the run learns.
_FREE_SETTINGS = ("checkpoint_seconds", "tracking", "compile", "workers")
_INPUTS = {
    "kind": "the kind of run",
    "split": "the data",
    "teacher_digest": "the teacher",
    "unlabelled_digest": "the set of unlabelled or new pictures",
    "init_digest": "the model given to --init",
    "processes": "the number of processes",
}
# A gain is the teacher's only if student and control agree on all of these.
_PAIRED_FACTS = ("split", "seed", "steps", "init_digest", "processes")
_PAIRED_SETTINGS = {
    "model",
    "loss",
    "loss_stride",
    "sky",
    "augment",
    "optimiser",
    "batch_size",
    "fixed_norms",
    "accumulate",
}
_DIGESTS = {"split": "the data or its split differs", "init_digest": "the starting weights differ"}


RunKind = Literal["teacher", "student", "plain", "adapted"]


class Record(TypedDict, total=False):
    """The contents of run.json. A digest stands for an input, to notice when it changes."""

    format: int
    kind: RunKind
    finished: bool
    steps: int
    skipped: int
    seconds: float
    seed: int
    processes: int
    data: str
    split: str
    relative: bool
    agreement: bool
    """Validation depth is the teacher's, since nothing was measured."""
    teacher: str
    teacher_digest: str
    teacher_scale: float
    unlabelled: int
    unlabelled_used: int
    """As many as the teacher had time to label."""
    unlabelled_digest: str
    measure_next: list[str]
    """Names of the unlabelled pictures whose measured depth would add most."""
    init: str
    init_digest: str
    control: str
    control_of: str
    best: dict[str, float]
    trained_names: list[str]
    """Of a run begun in format 1, whose split was made by another rule."""


class Run(os.PathLike[str]):
    """A run folder. Pass it wherever a model or a teacher is expected."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def record(self) -> Record:
        """Empty before the run starts."""
        file = self.path / RECORD
        try:
            record = json.loads(file.read_bytes()) if file.is_file() else {}
            return record if isinstance(record, dict) else {}  # type: ignore[return-value]
        except ValueError as error:
            raise UserError(f"{file} is damaged: {error}") from None

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.path / CONFIG)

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

    def check_same(self, recipe: Recipe, record: Record) -> None:
        """Refuse to continue with anything that would make it another run."""
        stored = self.record
        if stored["format"] > FORMAT_VERSION:
            raise UserError(f"A newer release wrote {self.path}. Upgrade distill-depth.")
        old, new = (flatten(each.model_dump(mode="json")) for each in (self.recipe, recipe))
        changed = [key for key in _differing(old, new) if key not in _FREE_SETTINGS]
        differences = [f"{key} was {old.get(key)} and is now {new.get(key)}" for key in changed]
        differences += [
            f"{_INPUTS[key]} is not the same"
            for key in _differing(stored, record)
            # Format 1 knew pictures by their names, so its digests cannot be made again.
            if key in _INPUTS
            and not (stored["format"] == 1 and key in ("split", "unlabelled_digest"))
        ]
        if differences:
            advice = " With no --recipe, it takes the run's own settings." if changed else ""
            raise UserError(f"Cannot resume {self.path}: {'; '.join(differences[:12])}.{advice}")

    def differences(self, other: "Run") -> list[str]:
        """Why the two runs are no fair pair; empty if they are."""
        ours, theirs = (
            {key: run.record.get(key) for key in _PAIRED_FACTS}
            | flatten(run.recipe.model_dump(mode="json", include=_PAIRED_SETTINGS))
            for run in (self, other)
        )
        return [
            f"{r.path.name} is unfinished" for r in (self, other) if not r.record["finished"]
        ] + [
            _DIGESTS.get(key, f"{key} is {ours.get(key)} against {theirs.get(key)}")
            for key in _differing(ours, theirs)
        ]

    def begin(self, recipe: Recipe, record: Record, step: int) -> None:
        """Start, or go back to `step`."""
        rows = [row for row in self.history() if row["step"] <= step > 0]
        write_file(self.path / RECORD, json.dumps({"format": FORMAT_VERSION, **record}, indent=2))
        write_file(self.path / CONFIG, format_yaml(recipe.model_dump(mode="json")))
        write_file(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows))

    def update(self, **changes: Unpack[Record]) -> None:
        write_file(self.path / RECORD, json.dumps(self.record | changes, indent=2))

    def history(self) -> list[dict[str, float]]:
        file = self.path / METRICS
        # A crash may leave a line without its newline, or a power cut one of zeros.
        rows = []
        for line in file.read_bytes().split(b"\n")[:-1] if file.is_file() else []:
            with suppress(ValueError):
                rows.append(json.loads(line.strip(b"\0")))
        return rows

    def append(self, row: Mapping[str, float]) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return [key for key in {**one, **other} if one.get(key) != other.get(key)]
