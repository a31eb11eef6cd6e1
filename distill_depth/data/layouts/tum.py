"""TUM RGB-D sequences: rgb.txt and depth.txt, paired by time."""

import re
from pathlib import Path

from distill_depth.camera import Camera
from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.names import split_of
from distill_depth.data.layouts.source import Source
from distill_depth.data.timestamps import MAX_GAP_SECONDS, pair_by_time
from distill_depth.errors import UserError
from distill_depth.io.folders import read_text

SCALE = 5000
CAMERAS = {
    number: Camera(fx, width=640, origin="TUM's calibration")
    for number, fx in (("1", 517.3), ("2", 520.9), ("3", 535.4))
}


def tum(source: Source) -> DataSet | None:
    frames = []
    for index in (file for file in source.files if f"/{file}".endswith("/rgb.txt")):
        folder = index.removesuffix("rgb.txt")
        if not (source.root / folder / "depth.txt").exists():
            continue
        colour_times, colours = _read_index(source.root / index)
        depth_times, depths = _read_index(source.root / folder / "depth.txt")
        if not (pairs := pair_by_time(colour_times, depth_times)):
            raise UserError(
                f"{source.root / index}: no picture has depth within {MAX_GAP_SECONDS} s."
            )
        # Many people record their own sensor in this layout, in their own unit.
        named = f"{(source.root / folder).name} {read_text(source.root / index)[:200]}"
        sequence = re.search(r"freiburg([123])_[a-z0-9]", named)
        scale, camera = (SCALE, CAMERAS[sequence[1]]) if sequence else (None, None)
        source.left_out["pictures have no depth near them in time"] += len(colours) - len(pairs)
        for c, d in pairs:
            frame = source.pair(folder + colours[c], folder + depths[d], scale=scale, camera=camera)
            frames.append((split_of(index), frame))
    return source.dataset(frames)


def _read_index(path: Path) -> tuple[list[float], list[str]]:
    times, files = [], []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (row := re.fullmatch(r"(\d+\.?\d*)[\s,;]+(.+)", line)):
            raise UserError(f"{path}, line {number}: expected a timestamp and a file: {line[:200]}")
        times.append(float(row[1]))
        files.append(row[2].replace("\\", "/"))
    return times, files
