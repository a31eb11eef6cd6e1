"""The on-disk, memory-mapped cache of pictures, frozen features and teacher outputs."""

import contextlib
import hashlib
import json
import math
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import platformdirs

from distill_depth.data.cache.segments import Segment, SegmentWriter
from distill_depth.errors import UserError
from distill_depth.progress import counting

Arrays = dict[str, np.ndarray]

_ADVICE = (
    "Free some space, run `distill-depth data cache --clear`, "
    "or set DISTILL_DEPTH_CACHE to another folder."
)


def cache_root() -> Path:
    chosen = os.environ.get("DISTILL_DEPTH_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("distill-depth")


def cache_files() -> list[Path]:
    """Only what the store wrote, since the root may be a folder that holds other things."""
    found = cache_root().glob("rows/*/*")
    return [file for file in found if re.fullmatch(r"\d{20}-[0-9a-f-]+\.(rows|index)", file.name)]


class Rows:
    """One row of arrays for each key. `fill` computes those that the cache lacks.

    `identity` is all that the rows depend on besides their keys. `compute` takes positions in
    `keys`; it is called again later if a row turns out to be damaged.
    """

    def __init__(
        self,
        name: str,
        identity: Mapping[str, object],
        keys: Sequence[str],
        compute: Callable[[Sequence[int]], Arrays],
        batch_size: int = 1,
    ) -> None:
        described = json.dumps(dict(identity), sort_keys=True, default=str).encode()
        label = f"{name.replace(' ', '-')}-{hashlib.sha256(described).hexdigest()[:20]}"
        self.name, self.folder = name, cache_root() / "rows" / label
        self._compute, self._batch_size = compute, batch_size
        digests = (hashlib.sha256(os.fsencode(key)).digest()[:16] for key in keys)
        self._keys = np.fromiter(digests, "S16", len(keys))
        self._slowest_batch = 0.0
        self._writer: SegmentWriter | None = None
        self._scan()

    def __len__(self) -> int:
        return len(self._keys)

    def take(self, indices: Sequence[int] | np.ndarray) -> Arrays:
        """Copies of these rows, stacked. A row's checksum is tested the first time it is taken."""
        positions = np.asarray(indices, np.int64)
        if not self.present[positions].all():
            raise IndexError(f"Some of these {self.name} were not computed before the deadline.")
        if damaged := self._damaged(positions):
            self._writer = None  # a new segment outranks every old one
            self._write(np.array(damaged), math.inf)
            if self._damaged(positions):
                raise UserError(f"The cache in {self.folder} does not keep what is written to it.")
        if not self._segments:
            return {}
        like = self._segments[0].records
        taken = {
            name: np.empty((len(positions), *like[name].shape[1:]), like[name].dtype)
            for name in like.dtype.names or ()
        }
        for name, stacked in taken.items():
            for slot, (segment, row) in enumerate(self._places[positions].tolist()):
                stacked[slot] = self._segments[segment].records[name][row]
        return taken

    def fill(self, shard: tuple[int, int] = (0, 1), deadline: float = math.inf) -> Self:
        """`shard` = (rank, n) divides the work. It stops at `deadline`, a `time.monotonic()`."""
        rank, processes = shard
        missing = np.flatnonzero(~self.present)
        self._write(missing[missing // self._batch_size % processes == rank], deadline)
        if processes > 1:
            self._wait_for_others(deadline)
        if time.monotonic() < deadline or not self.present.any():
            self._write(np.flatnonzero(~self.present), deadline)
        if time.monotonic() < deadline and not self.present.all():
            raise UserError(f"The cache in {self.folder} was cleared while in use. Run again.")
        return self

    def _wait_for_others(self, deadline: float) -> None:
        """Wait while rows keep arriving. They do not if the others died or have another disk."""
        patience = 2 + 3 * self._slowest_batch
        arrived = time.monotonic()
        while not self.present.all() and time.monotonic() < min(arrived + patience, deadline):
            before = self.present.sum()
            time.sleep(0.1)
            self._scan()
            if self.present.sum() > before:
                arrived = time.monotonic()

    def _scan(self) -> None:
        """Find each key's newest record."""
        segments = []
        for index in sorted(self.folder.glob("*.index"), reverse=True):
            with contextlib.suppress(OSError, ValueError):
                segments.append(Segment(index))
        self._segments: list[Segment] = []
        self._places = np.zeros((len(self), 2), np.int64)  # segment, row
        self.present = np.zeros(len(self), bool)
        self._verified = np.zeros(len(self), bool)
        for segment in segments:
            wanted = np.flatnonzero(~self.present)
            stored = segment.entries["key"]
            order = np.argsort(stored, kind="stable")
            rows = order[np.searchsorted(stored[order], self._keys[wanted], side="right") - 1]
            found = stored[rows] == self._keys[wanted]
            if found.any() and segment.records.dtype == segments[0].records.dtype:
                self._places[wanted[found], 0] = len(self._segments)
                self._places[wanted[found], 1] = rows[found]
                self.present[wanted[found]] = True
                self._segments.append(segment)

    def _damaged(self, positions: np.ndarray) -> list[int]:
        for position in positions[~self._verified[positions] & self.present[positions]]:
            segment, row = self._places[position]
            self._verified[position] = self._segments[segment].is_intact(row)
        return sorted(set((positions[~self._verified[positions]] % max(len(self), 1)).tolist()))

    def _write(self, positions: np.ndarray, deadline: float) -> None:
        if not len(positions):
            return
        with counting(f"Caching {self.name}", len(positions)) as advance:
            for start in range(0, len(positions), self._batch_size):
                batch = positions[start : start + self._batch_size]
                began = time.monotonic()
                arrays = self._compute(batch.tolist())
                seconds = max(time.monotonic() - began, 1e-6)
                self._slowest_batch = max(self._slowest_batch, seconds)
                try:
                    self._writer = self._writer or SegmentWriter(self.folder, arrays)
                    if start == 0:
                        in_time = len(batch) * (deadline - began) / seconds
                        self._check_space(
                            self._writer.record.itemsize * min(len(positions), in_time)
                        )
                    self._writer.append(self._keys[batch], arrays)
                except OSError as error:
                    self._writer = None  # its two files may now be out of step
                    raise UserError(
                        f"Cannot write to the cache in {cache_root()}: {error.strerror}. {_ADVICE}"
                    ) from error
                advance(len(batch))
                if time.monotonic() >= deadline:
                    break
        self._scan()

    def _check_space(self, needed: float) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise UserError(
                f"Caching {self.name} needs {needed / 1e6:,.1f} MB in {cache_root()}, "
                f"but the disk has {free / 1e6:,.1f} MB free. {_ADVICE}"
            )


def data_cache(clear: bool = False) -> dict[str, Any]:
    """The cache's `path`, and its size before any clearing: in `bytes`, and by `kinds`."""
    kinds: Counter[str] = Counter()
    for file in cache_files():
        kinds[file.parent.name.rpartition("-")[0]] += file.stat().st_size
        if clear:
            file.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # until it is empty
                file.parent.rmdir()
    for folder in cache_root().glob("recordings/recording-*/"):
        kinds["recordings"] += sum(file.stat().st_size for file in folder.rglob("*.*"))
        if clear:
            shutil.rmtree(folder)
    return {
        "path": str(cache_root()),
        "bytes": kinds.total(),
        "kinds": dict(kinds),
        "cleared": clear,
    }
