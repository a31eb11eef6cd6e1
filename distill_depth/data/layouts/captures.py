"""What capture programs write: nerfstudio's transforms.json, and RealSense Viewer's snapshots."""

import json
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.frames import SPLITS, DataSet
from distill_depth.data.layouts.names import split_of
from distill_depth.data.layouts.source import Source
from distill_depth.data.pairs import PairFrame
from distill_depth.io.camera_files import read_calibration
from distill_depth.io.depth_files import reading
from distill_depth.io.folders import read_text, without_suffix


def nerfstudio(source: Source) -> DataSet | None:
    frames = []
    for index in (file for file in source.files if f"/{file}".endswith("/transforms.json")):
        read_calibration(source.root / index)  # which names what is wrong with it
        folder = index.removesuffix("transforms.json")
        scene = json.loads(read_text(source.root / index))
        splits = {
            posixpath.normpath(file): split
            for split in SPLITS
            for file in scene.get(f"{split}_filenames", ())
        }
        for row in scene.get("frames", ()):
            if "depth_file_path" not in row:
                source.left_out["pictures have no depth file"] += 1
                continue
            colour, depth = (
                posixpath.normpath(row[key]) for key in ("file_path", "depth_file_path")
            )
            frames.append(
                (
                    splits.get(colour) or split_of(index),
                    source.pair(folder + colour, folder + depth),
                )
            )
    return source.dataset(frames)


@dataclass(frozen=True, slots=True)
class SnapshotFrame(PairFrame):
    """Its depth is bare 16-bit values, whose size a CSV beside them states."""

    def read_stored(self, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
        notes = read_text(Path(f"{without_suffix(self.depth)}_metadata.csv"))
        with reading(self.depth):
            width, height = map(int, re.findall(r"Resolution [xy],(\d+)", notes))
            return np.fromfile(self.depth, "<u2").reshape(height, width), False


def realsense_snapshots(source: Source) -> DataSet | None:
    frames, unpaired = [], []
    for depth in (file for file in source.files if file.endswith("_Depth.raw")):
        if not Path(source.absolute(colour := depth.replace("_Depth.raw", "_Color.png"))).exists():
            unpaired.append(depth)
            continue
        # Depth must be aligned to be of use, and then both streams have the colour camera.
        notes = [
            Path(source.absolute(f"{without_suffix(file)}_metadata.csv"))
            for file in (colour, depth)
        ]
        file = next((file for file in notes if file.exists()), notes[1])
        fx, width = (
            re.search(rf"{key},([\d.]+)", read_text(file)) for key in ("Fx", "Resolution x")
        )
        camera = (
            Camera(float(fx[1]), width=float(width[1]), origin=str(file)) if fx and width else None
        )
        frames.append(
            (split_of(depth), source.pair(colour, depth, camera=camera, frame_type=SnapshotFrame))
        )
    return source.dataset(frames, unpaired=unpaired)
