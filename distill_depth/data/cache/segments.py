"""The cache's files. Each writer appends to a segment of its own, so nothing is ever locked.

A segment is two files: `.rows` holds fixed-size records, and `.index` holds one line that
describes a record, then each record's key and checksum. A record is indexed only once it is
written, so a kill or a full disk loses at most the batch in hand.
"""

import json
import time
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

ENTRY = np.dtype([("key", "S16"), ("checksum", "<u4")])


def _record_type(description: bytes) -> np.dtype:
    fields = [(name, kind, tuple(shape)) for name, kind, shape in json.loads(description)]
    return np.dtype(fields, align=True)


def _checksum(key: bytes, record: np.ndarray) -> int:
    return zlib.crc32(record.view(np.uint8).data, zlib.crc32(key))


class Segment:
    """The records of one segment, memory-mapped. Raises OSError or ValueError if it has none."""

    def __init__(self, index: Path) -> None:
        description, _, entries = index.read_bytes().partition(b"\n")
        if not index.stem.endswith(f"{zlib.crc32(description):08x}"):
            raise ValueError(f"{index} is damaged")
        record, rows = _record_type(description), index.with_suffix(".rows")
        count = min(len(entries) // ENTRY.itemsize, rows.stat().st_size // record.itemsize)
        if not count:
            raise ValueError(f"{index} is empty")
        self.entries = np.frombuffer(entries, ENTRY, count)
        self.records = np.asarray(np.memmap(rows, record, "r", shape=(count,)))

    def is_intact(self, row: int) -> bool:
        key, checksum = self.entries[row].item()
        return _checksum(key, self.records[row : row + 1]) == checksum


class SegmentWriter:
    def __init__(self, folder: Path, first: Mapping[str, np.ndarray]) -> None:
        fields = [(name, rows.dtype.str, rows.shape[1:]) for name, rows in first.items()]
        description = json.dumps(fields).encode()
        self.record = _record_type(description)
        # Names sort by age, so a record that was made again takes the place of a damaged one.
        stem = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}-{zlib.crc32(description):08x}"
        self._index, self._rows = folder / f"{stem}.index", folder / f"{stem}.rows"
        folder.mkdir(parents=True, exist_ok=True)
        self._index.write_bytes(description + b"\n")

    def append(self, keys: np.ndarray, batch: Mapping[str, np.ndarray]) -> None:
        records = np.zeros(len(keys), self.record)
        for name, rows in batch.items():
            if rows.shape != records[name].shape:
                raise ValueError(f"'{name}' has shape {rows.shape}, not {records[name].shape}")
            records[name] = rows
        entries = [(key, _checksum(key, records[i : i + 1])) for i, key in enumerate(keys.tolist())]
        with self._rows.open("ab") as file:
            file.write(records.view(np.uint8).data)
        with self._index.open("ab") as file:
            file.write(np.array(entries, ENTRY).tobytes())
