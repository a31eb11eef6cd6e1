"""TUM RGB-D sequences: rgb.txt and depth.txt, paired by time."""

import re
from pathlib import Path

from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.source import Source, read_text, split_of
from distill_depth.data.pairs import Camera
from distill_depth.data.timestamps import MAX_GAP_SECONDS, pair_by_time
from distill_depth.errors import UserError

SCALE = 5000
CAMERAS = {"1": Camera(517.3, 640), "2": Camera(520.9, 640), "3": Camera(535.4, 640)}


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
        sensor = re.findall(r"(?:freiburg|\bfr)([123])", source.absolute(index))
        camera = CAMERAS[sensor[-1]] if sensor else None
        for c, d in pairs:
            frame = source.pair(folder + colours[c], folder + depths[d], scale=SCALE, camera=camera)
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
