"""Turning NYU's raw dumps into a data set."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distill_depth.data.frames import Frame, Sample, room_of
from distill_depth.data.nyu import kinect
from distill_depth.data.nyu.hole_filling import fill_holes
from distill_depth.data.opening import open_as_stored
from distill_depth.data.timestamps import nearest
from distill_depth.data.validation import held_out_groups
from distill_depth.data.writing import write_lists
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike, list_files, read_text
from distill_depth.io.outputs import claim_folder, write_file
from distill_depth.io.pictures import write_picture
from distill_depth.io.threads import in_threads
from distill_depth.progress import counting, say

_SETTINGS = ".prepared"


@dataclass(frozen=True, slots=True)
class RawFrame(Frame):
    colour: Path
    depth: Path
    fill: bool

    def read(self) -> Sample:
        rgb, depth = kinect.read_raw_pair(self.colour, self.depth)
        depth[depth >= kinect.FARTHEST] = 0
        if not depth.any():
            raise UserError(f"{self.depth} has no valid depth.")
        return Sample(rgb, fill_holes(rgb, depth) if self.fill else depth)

    @property
    def outputs(self) -> tuple[str, str]:
        return f"rgb/{self.name}.jpg", f"depth/{self.name}.png"


def prepare_dumps(
    source: Path, out: Path, fps: float, fill: bool, test_scenes: PathLike | None
) -> dict[str, Any]:
    scenes = _scene_names(Path(test_scenes)) if test_scenes else set()
    frames = _sample(source, fps, fill)
    write_file(
        out / _SETTINGS, json.dumps(claim_folder(out, _SETTINGS, {"choice of --fill": fill}))
    )
    waiting = [frame for frame in frames if not all((out / f).exists() for f in frame.outputs)]
    faults: dict[str, str] = {}

    def skip(frame: RawFrame, error: UserError) -> None:
        say(f"Skipped: {error}")
        faults[frame.name] = str(error)

    with counting("Preparing frames", len(waiting)) as advance:
        for _ in in_threads(lambda frame: _write(frame, out), waiting, skip):
            advance(1)
    if not (good := [frame for frame in frames if frame.name not in faults]):
        raise UserError(f"Every frame in {source} is faulty.")
    splits = _split(good, scenes)
    rows = {
        split: [(*f.outputs, "", f.scene) for f in members] for split, members in splits.items()
    }
    write_lists(
        out,
        rows,
        depth_scale=1000,
        protocol="nyu",
        intrinsics={name: getattr(kinect.COLOUR_CAMERA, name) for name in ("fx", "fy", "cx", "cy")},
    )
    if not test_scenes:
        say("Warning: without --test-scenes, the rooms of NYU's official test may be in 'train'.")
    return {
        "out": str(out),
        "splits": {split: len(members) for split, members in splits.items()},
        "already_done": len(frames) - len(waiting),
        "faulty": list(faults.values()),
    }


def _sample(source: Path, fps: float, fill: bool) -> list[RawFrame]:
    """The first depth frame of each 1/fps seconds, with the picture nearest to it in time."""
    streams: dict[str, dict[str, list[tuple[float, Path]]]] = defaultdict(lambda: defaultdict(list))
    for file in list_files(source):
        if found := kinect.DUMP_FILE.fullmatch(file):
            streams[found[1] or source.resolve().name][found[2]].append(
                (float(found[3]), source / file)
            )
    frames = []
    for folder, stream in streams.items():
        colours, depths = stream["r"], sorted(stream["d"])
        if not colours or not depths:
            say(f"Skipped: {source / folder} lacks {'depth' if colours else 'colour'} frames.")
            continue
        times = [time for time, _ in depths]
        partners = nearest(times, [time for time, _ in colours])
        slots = np.floor((np.array(times) - times[0] + 1e-6) * min(fps, 1e6))
        scene = folder.rpartition("/")[2]
        for at in np.unique(slots, return_index=True)[1]:
            depth = depths[at][1]
            name = f"{folder}/{depth.stem.removeprefix('d-')}"
            frames.append(RawFrame(name, scene, colours[partners[at]][1], depth, fill))
    if not frames:
        raise UserError(
            f"{source} is no bag or Stray Scanner folder, and has no NYU raw dumps: "
            "folders of r-*.ppm and d-*.pgm files."
        )
    return frames


def _write(frame: RawFrame, out: Path) -> None:
    rgb, depth, _ = frame.read()
    assert depth is not None
    write_picture(out / frame.outputs[0], rgb)
    write_picture(out / frame.outputs[1], np.rint(depth * 1000).astype(np.uint16))


def _split(frames: Sequence[RawFrame], test_scenes: Collection[str]) -> dict[str, list[RawFrame]]:
    test_rooms = {room_of(scene) for scene in test_scenes}
    by_room = [RawFrame(f.name, room_of(f.scene), f.colour, f.depth, f.fill) for f in frames]
    train = [frame for frame in by_room if frame.scene not in test_rooms]
    train, val = held_out_groups(train) if len(train) > 1 else (train, [])
    test = [frame for frame in by_room if frame.scene in test_rooms]
    return {name: part for name, part in (("train", train), ("val", val), ("test", test)) if part}


def _scene_names(path: Path) -> set[str]:
    if path.suffix.lower() == ".txt":
        names = set(read_text(path).split())
    else:
        names = {frame.scene for frame in open_as_stored(path).split("test") if frame.scene}
    if not names:
        raise UserError(f"{path} names no scenes. Give NYU's labelled .mat, or a list of scenes.")
    return names
