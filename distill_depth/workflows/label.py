"""A teacher's depth as a data set. A frame's depth file records where it came from."""

import hashlib
import itertools
import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from distill_depth.data.conventions import say_conventions
from distill_depth.data.frames import SPLITS, DataSet, Frame, Sample
from distill_depth.data.layouts.manifest import find_manifest
from distill_depth.data.layouts.names import splits_of
from distill_depth.data.likeness import agreement, signature
from distill_depth.data.opening import open_as_stored
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.data.writing import write_lists
from distill_depth.distill.targets import teach
from distill_depth.errors import UserError, unknown_name
from distill_depth.inference.loading import Model, is_export, load
from distill_depth.inference.predictor import Predictor
from distill_depth.io.depth_files import LARGEST_STORED, encode_png, png_notes, png_scale
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import claim_folder, write_file
from distill_depth.io.pictures import read_picture, write_picture
from distill_depth.io.threads import in_threads
from distill_depth.process import place
from distill_depth.progress import counting, say

LONGEST_SIDE = 1920
"""Larger pictures are shrunk to this, which is still far more than any network here sees."""
_SETTINGS = "label.json"
_RELATIVE_SCALE = 60_000


def label(
    teacher: Model,
    inputs: Any,
    out: PathLike,
    *,
    depth_input: str = "none",
    depth_scale: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Label pictures, videos and folders, or a data set, into the data set `out`.

    With `depth_input="all"` the input is a data set whose holes the teacher fills; measured
    pixels are kept. A second call continues the first, or adds to it. Under torchrun the processes
    share the work. Returns the counts of `frames` and of `new` ones, and what `failed`, by frame.
    """
    if depth_input not in ("none", "all"):
        raise unknown_name("depth input", depth_input, ("none", "all"))
    out = Path(out).expanduser()
    listed = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    for given in filter(_is_path, listed):
        inner, outer = sorted((out.resolve(), Path(given).expanduser().resolve()), reverse=True)
        if inner.is_relative_to(outer):
            raise UserError(
                f"One of --out {out} and the input {given} is inside the other. Keep them apart."
            )
    rank, processes, local = place()
    if device is None and processes > 1 and not is_export(teacher):
        import torch

        device = f"cuda:{local}" if torch.cuda.is_available() else None
    predictor = load(teacher, device, teaching=True)
    if depth_input == "all" and predictor.card.depth_input == "never":
        raise UserError("This teacher takes no depth input, so it cannot complete depth.")
    if depth_input == "none" and predictor.card.depth_input == "required":
        raise UserError("This teacher needs measured depth: give --depth-input all and a data set.")
    source = _open(listed, depth_input == "all", depth_scale)
    if source.relative and depth_input == "all":
        raise UserError(f"{source.name} holds relative depth, and a teacher completes only metres.")
    if predictor.card.relative:
        say("This teacher is relative: the labels are inverse depth from 0 to 1, not metres.")
    return LabelFolder(out, predictor, source, depth_input == "all").fill(rank, processes)


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).expanduser().exists()


def _open(listed: Sequence[Any], needs_depth: bool, depth_scale: float | None) -> DataSet:
    """A data set keeps its splits and cameras. All else is training pictures."""

    def is_data_set(given: Any) -> bool:
        if _is_path(given):
            return needs_depth or find_manifest(Path(given).expanduser()) is not None
        return not isinstance(given, str | os.PathLike) or str(given).startswith("synthetic")

    parts = [given for given in listed if is_data_set(given)]
    if parts:
        say_conventions(stored := open_as_stored(parts, depth_scale), SPLITS)
    if loose := [given for given in listed if not is_data_set(given)]:
        held_out = (
            [f for split in ("val", "test") for f in stored.splits.get(split, ())] if parts else []
        )
        found = find_unlabelled(loose, held_out)
        for reason, count in found.dropped.items():
            say(f"Left out {count} pictures that {reason}.")
        splits: dict[str, list[Frame]] = defaultdict(list)
        for split, frame in zip(
            splits_of([frame.name for frame in found.frames]), found.frames, strict=True
        ):
            splits[split].append(frame)
        parts.append(DataSet(", ".join(map(str, loose)), dict(splits)))
    return open_as_stored(parts, depth_scale)


class _Entry(NamedTuple):
    split: str
    frame: Frame
    stem: str

    @property
    def origin(self) -> str:
        """Stands for the input, without naming its path."""
        own = (*self.frame.files[:1], self.frame.name.rpartition("/")[2].partition("~")[0])
        return hashlib.sha256(repr(own).encode()).hexdigest()[:32]

    @property
    def colour(self) -> str:
        lossless = any(str(file).lower().endswith(".png") for file in self.frame.files[:1])
        return f"rgb/{self.stem}.{'png' if lossless else 'jpg'}"

    @property
    def depth(self) -> str:
        return f"depth/{self.stem}.png"


class LabelFolder:
    def __init__(self, path: Path, teacher: Predictor, source: DataSet, complete: bool) -> None:
        self.path, self.teacher, self.source, self.complete = path, teacher, source, complete
        self._failed: dict[str, str] = {}
        settings = claim_folder(
            path, _SETTINGS, {"teacher": teacher.identity, "depth input": complete}
        )
        self._entries = list(self._name_frames())
        if "depth_scale" not in settings:
            settings["depth_scale"] = (
                _RELATIVE_SCALE if teacher.card.relative else png_scale(self._farthest())
            )
            write_file(path / _SETTINGS, json.dumps(settings))
        self.scale: float = settings["depth_scale"]

    def fill(self, rank: int = 0, processes: int = 1) -> dict[str, Any]:
        """Label this process's share. The first then takes what is left, and writes the lists."""
        queue = self._entries[rank::processes]
        if rank == 0:
            queue += [entry for at, entry in enumerate(self._entries) if at % processes][::-1]
        with counting("Labelling", len(queue)) as advance:

            def leave_out(entry: _Entry, error: UserError) -> None:
                self._failed[entry.frame.name] = str(error)
                say(f"Left out {entry.frame.name}: {error}")

            # Checked only as each comes up, since another process may have finished it by then.
            waiting = (entry for entry in queue if advance(1) or not self._is_finished(entry))
            samples = in_threads(lambda entry: (entry, self._read(entry)), waiting, leave_out)
            labelled = self.teacher.over(samples, self._label, leave_out)
            beyond = list(in_threads(lambda pair: self._write(*pair), labelled))
        new, too_far = len(beyond), sum(beyond)
        if too_far:
            say(f"In {too_far} frames, depth past {LARGEST_STORED / self.scale:g} m became holes.")
        frames = len(self._entries) - len(self._failed)
        if rank == 0:
            frames = self._write_lists()
        return {"out": self.path, "frames": frames, "new": new, "failed": self._failed}

    def _name_frames(self) -> Iterator[_Entry]:
        """Each frame with a name that stays inside the folder, and that no other picture has."""
        taken: set[str] = set()
        attempts: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        for split, frames in self.source.splits.items():
            for frame in frames:
                parts = frame.name.removeprefix("rgb/").strip("/").split("/")
                stem = "/".join(re.sub(r"^\W|[^\w.-]", "_", part) or "_" for part in parts)
                for repeat in attempts[stem.casefold()]:
                    entry = _Entry(split, frame, stem if repeat == 1 else f"{stem}~{repeat}")
                    if entry.stem.casefold() not in taken and self._is_free(entry):
                        break
                taken.add(entry.stem.casefold())
                yield entry

    def _is_free(self, entry: _Entry) -> bool:
        depth, colour = self.path / entry.depth, self.path / entry.colour
        if not os.path.lexists(depth):
            return not os.path.lexists(colour)
        notes = png_notes(depth)
        if notes.get("origin") == entry.origin or "source" not in notes or not colour.exists():
            return notes.get("origin") == entry.origin
        # The input may have been moved since, so the picture itself decides.
        with suppress(UserError):
            own, stored = (
                signature(rgb)[None] for rgb in (entry.frame.read().rgb, read_picture(colour))
            )
            return bool(agreement(own, stored)[0].item() > 0.95)
        return False

    def _farthest(self) -> float:
        """The range that the PNGs must reach, with room for longer lenses."""
        _, farthest = self.teacher.card.depth_range or (0, 0)
        if self.complete or not farthest:
            first = self._label([self._read(self._entries[0])])[0].depth
            farthest = max(farthest, float(np.max(first)))  # type: ignore[arg-type]
        return max(3 * farthest, self.source.max_depth or 0)

    def _is_finished(self, entry: _Entry) -> bool:
        """And its source has not changed since."""
        labelled = png_notes(self.path / entry.depth).get("source") == entry.frame.key
        return labelled and (self.path / entry.colour).is_file()

    def _read(self, entry: _Entry) -> Sample:
        rgb, depth, focal = entry.frame.read()
        if (zoom := LONGEST_SIDE / max(rgb.shape)) < 1:
            rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        return Sample(rgb, depth if self.complete else None, focal)

    def _label(self, samples: Sequence[Sample]) -> list[Sample]:
        labels = []
        for (rgb, measured, own), (depth, focal, *_) in zip(
            samples, teach(self.teacher, samples), strict=True
        ):
            if measured is not None:
                depth, focal = (
                    np.where(measured > 0, measured, cv2.resize(depth, measured.shape[::-1])),
                    own,
                )
            labels.append(Sample(rgb, depth, focal))
        return labels

    def _write(self, entry: _Entry, sample: Sample) -> bool:
        """Returns whether any depth was too far to store."""
        rgb, depth, focal = sample
        assert depth is not None
        notes = {
            "source": entry.frame.key,
            "origin": entry.origin,
            "fx": f"{focal * rgb.shape[1]:.4f}" if focal else "",
        }
        # The depth file claims the name, and the picture's presence says that both are whole.
        (self.path / entry.colour).unlink(missing_ok=True)
        write_file(self.path / entry.depth, encode_png(depth, self.scale, **notes))
        write_picture(self.path / entry.colour, rgb)
        return bool(depth.max() * self.scale > LARGEST_STORED)

    def _write_lists(self) -> int:
        rows: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for entry in self._entries:
            if entry.frame.name not in self._failed:
                fx, scene = png_notes(self.path / entry.depth)["fx"], entry.frame.scene
                unnamed = f"scene-{zlib.crc32(os.fsencode(scene)):08x}" if scene else ""
                rows[entry.split].append((entry.colour, entry.depth, fx, unnamed))
        if not rows:
            raise UserError(f"No frame of {self.source.name} could be labelled.")
        relative = self.teacher.card.relative
        facts = {
            "model_labelled": True,
            "relative": relative,
            "protocol": not relative and self.source.protocol,
        }
        return write_lists(self.path, rows, depth_scale=self.scale, **facts)
