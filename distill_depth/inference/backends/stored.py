"""A folder of depth files as a Predictor."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from distill_depth.card import ModelCard
from distill_depth.data.frames import Sample
from distill_depth.data.pairs import same_aspect
from distill_depth.errors import UserError
from distill_depth.inference.predictor import Predictor
from distill_depth.io.depth_files import PLAUSIBLE_METRES, Units, png_notes, read_stored
from distill_depth.io.folders import file_stamp, list_files, read_journal, without_suffix

_SUFFIXES = (".npy", ".png")


class StoredPredictions(Predictor):
    """A folder of .npy metres or .png millimetres, from `predict` or from another program.

    A frame gets the file whose path, or whose source's path, ends most like the frame's name.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        files = [
            file for file in list_files(self.folder, with_outputs=True) if file.endswith(_SUFFIXES)
        ]
        if not files:
            raise UserError(f"{folder} holds no .png or .npy predictions.")
        # Of two files for one picture the later one wins, and else the exact .npy.
        self._by_stem = {without_suffix(file): file for file in sorted(files, reverse=True)}
        by_source, relative = {}, {}
        for row in read_journal(self.folder):
            if written := sorted(file for file in row["files"] if file.endswith(_SUFFIXES)):
                self._by_stem[without_suffix(written[0])] = written[0]
                by_source[row["source"]] = written[0]
                relative[row["source"]] = row["units"] != "metres"
        if len(set(relative.values())) > 1:
            raise UserError(f"{folder} mixes metric and relative predictions.")
        self.card = ModelCard(size=(1, 1), relative=any(relative.values()))
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        for path, file in (*by_source.items(), *((file, file) for file in self._by_stem.values())):
            for ending in _endings(without_suffix(path)):
                self._by_ending[ending].add(file)
        self._answered: dict[str, str] = {}

    @property
    def identity(self) -> str:
        stamps = [(file, file_stamp(str(self.folder / file))) for file in self._by_stem.values()]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()[:32]

    def over(self, items: Iterable[tuple[Any, Sample]], *_: Any, **__: Any) -> Iterator[Any]:
        """It answers only for keys that have a frame's `name`."""
        for key, sample in items:
            path = self.folder / self._find(key.name)
            stored = read_stored(path)[0]
            if stored.dtype.kind != "f" and stored.itemsize == 1:
                raise UserError(f"{path} has only 8 bits, so it is a preview and holds no metres.")
            if (
                not same_aspect(sample.rgb.shape, stored.shape)
                and stored.shape[0] != stored.shape[1]
            ):
                raise UserError(
                    f"{path} is {stored.shape[1]}x{stored.shape[0]}, unlike its picture's shape."
                )
            scale = (
                float(png_notes(path).get("depth_scale", 1000)) if path.suffix == ".png" else None
            )
            depth = Units(scale, max_depth=math.inf).metres(stored, path)
            if np.mean(~np.isfinite(stored)) > 0.5:
                raise UserError(f"Most of {path} is not a number.")
            if not self.card.relative and np.median(depth[::4, ::4]) > 2 * PLAUSIBLE_METRES[1]:
                raise UserError(
                    f"{path} has a median of {np.median(depth):.0f}. It must hold metres."
                )
            yield key, {"depth": depth}

    def _find(self, name: str) -> str:
        files = sorted(self._by_ending.get(name, ()))
        if len(files) > 1 and name not in self._by_stem:
            raise UserError(f"In {self.folder}, {files[0]} and {files[1]} both fit '{name}'.")
        if len(files) != 1:
            files = [self._by_stem[end] for end in _endings(name) if end in self._by_stem]
        if not files:
            raise UserError(f"{self.folder} has no prediction for the frame '{name}'.")
        if (other := self._answered.setdefault(files[0], name)) != name:
            raise UserError(f"In {self.folder}, {files[0]} fits both '{other}' and '{name}'.")
        return files[0]


def _endings(path: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = PurePath(path).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
