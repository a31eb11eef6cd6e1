"""From a recording to a folder of pairs, one frame at a time, keeping those that show new views."""

import hashlib
import io
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from distill_depth.data.cache.store import cache_root
from distill_depth.data.likeness import agreement, signature
from distill_depth.data.recordings.bags import open_bag
from distill_depth.data.recordings.containers import bag_files
from distill_depth.data.recordings.shots import Recording, Shot
from distill_depth.data.recordings.stray import is_scan, open_scan
from distill_depth.data.writing import write_lists
from distill_depth.errors import UserError
from distill_depth.io.depth_files import LARGEST_STORED
from distill_depth.io.folders import file_stamp, list_files
from distill_depth.io.outputs import claim_folder, write_file
from distill_depth.io.pictures import write_picture
from distill_depth.io.threads import in_threads
from distill_depth.progress import counting, say

# Unless told a rate, it looks at every frame until it has this many, and then at ten a second.
_FIRST_FRAMES, _USUAL_RATE = 100, 10.0
_RECORD = ".prepared"
_SAME_VIEW = 0.9


def is_recording(path: Path) -> bool:
    return is_scan(path) or bool(bag_files(path))


def unpacked(path: Path, with_depth: bool = True, depth_scale: float | None = None) -> Path:
    """Its folder in the cache, which is filled the first time."""
    key = hashlib.sha256(repr((_stamp(path), with_depth, depth_scale)).encode()).hexdigest()[:20]
    folder = cache_root() / "recordings" / f"recording-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # processes of one run all come here
        unpack(path, folder, with_depth, depth_scale=depth_scale)
    return folder


def unpack(
    path: Path,
    out: Path,
    with_depth: bool = True,
    fps: float | None = None,
    colour_topic: str | None = None,
    depth_topic: str | None = None,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Returns the number of `frames`, with `notes` on what was read and left out."""
    choices = [fps, colour_topic, depth_topic, depth_scale]
    record = claim_folder(out, _RECORD, {"recording": _stamp(path), "choice of options": choices})
    if "frames" not in record or not (out / "dataset.yaml").exists():
        if is_scan(path):
            recording = open_scan(path, with_depth, depth_scale)
        else:
            recording = open_bag(path, with_depth, colour_topic, depth_topic, depth_scale)
        write_file(out / _RECORD, json.dumps(record))
        record["frames"] = _write(recording, path, out, fps)
        counts = (f"Left out: {count} {why}." for why, count in recording.left_out.items())
        record["notes"] = [*recording.notes, *counts]
        write_file(out / _RECORD, json.dumps(record))
    say(f"{path}: {record['frames']} frames. {' '.join(record['notes'])}")
    return record


def _stamp(path: Path) -> str:
    files = bag_files(path) or [path / file for file in list_files(path)]
    stamps = [(file.name, file_stamp(str(file))) for file in files]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]


def _write(recording: Recording, path: Path, out: Path, fps: float | None) -> int:
    def write(kept: tuple[int, np.ndarray, Shot]) -> list[str]:
        number, rgb, shot = kept
        files = [f"rgb/{number:06d}.jpg"]
        if recording.camera:
            recording.camera.at(rgb.shape, f"the pictures of {path}")
        write_picture(out / files[0], rgb)
        if shot.depth is not None:
            files.append(_write_depth(out, f"depth/{number:06d}", 1000 * shot.depth()))
        return files

    rows = []
    with counting(f"Reading {path.name}", None) as advance:
        for files in in_threads(write, _new_views(recording.shots, fps, recording.left_out)):
            rows.append((*files, "", ""))
            advance(1)
    if not rows:
        reasons = [*recording.notes, *(f"{n} {why}." for why, n in recording.left_out.items())]
        raise UserError(f"{path} has no usable frame. {' '.join(reasons)}")
    camera = recording.camera and {
        key: list(value) if key == "distortion" else value
        for key, value in asdict(recording.camera).items()
        if value and key != "origin"
    }
    paired = rows if rows[0][1] else []
    write_lists(out, {"train": paired}, depth_scale=1000, intrinsics=camera)
    return len(rows)


def _write_depth(out: Path, stem: str, millimetres: np.ndarray) -> str:
    if millimetres.max() <= LARGEST_STORED:
        write_picture(out / f"{stem}.png", np.rint(millimetres).astype(np.uint16))
        return f"{stem}.png"
    np.save(buffer := io.BytesIO(), millimetres)
    write_file(out / f"{stem}.npy", buffer.getvalue())
    return f"{stem}.npy"


def _new_views(
    shots: Iterator[Shot], fps: float | None, left_out: Counter[str]
) -> Iterator[tuple[int, np.ndarray, Shot]]:
    looked, last, kept = -math.inf, None, 0
    for number, shot in enumerate(shots):
        is_due = abs(shot.seconds - looked) * (fps or _USUAL_RATE) >= 0.95
        if is_due or (fps is None and kept < _FIRST_FRAMES):
            looked, rgb = shot.seconds, shot.colour()
            own = signature(rgb)[None]
            if last is None or (own.any() and agreement(own, last)[0].max() < _SAME_VIEW):
                last, kept = own, kept + 1
                yield number, rgb, shot
                continue
        left_out["frames nearly repeat the one before"] += 1
