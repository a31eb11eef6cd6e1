"""SUN RGB-D: one folder for each frame, with depth in bit-rotated millimetres."""

from dataclasses import dataclass, replace

import numpy as np

from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.names import split_of
from distill_depth.data.layouts.source import Source
from distill_depth.data.pairs import PairFrame
from distill_depth.io.depth_files import read_stored


@dataclass(frozen=True, slots=True)
class SunFrame(PairFrame):
    def read_stored(self, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
        stored = read_stored(self.depth)[0].astype(np.uint16)
        return (stored >> 3) | (stored << 13), False


def sun_rgbd(source: Source) -> DataSet | None:
    if not any("depth_bfx/" in file for file in source.files):
        return None
    pictures = (file for file in source.files if file.lower().endswith((".jpg", ".png")))
    in_folder = {file.rpartition("/")[0]: file for file in pictures}
    frames, unpaired = [], []
    for sample in (
        name.removesuffix("depth_bfx") for name in in_folder if name.endswith("depth_bfx")
    ):
        colour, depth = in_folder.get(f"{sample}image"), in_folder.get(f"{sample}depth")
        if not colour or not depth:
            unpaired.append(in_folder[f"{sample}depth_bfx"])
            continue
        if "nyudata" in sample.lower():
            source.left_out["frames are NYU's, with its test frames among them"] += 1
            continue
        # The authors' own reader stops at 8 m.
        frame = source.pair(
            colour, depth, scale=1000, frame_type=SunFrame, max_depth=source.units.max_depth or 8
        )
        # Its folder is not a scene: neighbouring folders often show the same room.
        frames.append((split_of(colour), replace(frame, scene=None)))
    return source.dataset(frames, unpaired=unpaired)
