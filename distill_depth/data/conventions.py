"""Saying which unit and camera a data set was read with, and where each came from."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from distill_depth.camera import fov_from_focal
from distill_depth.data.frames import DataSet, Frame, spread
from distill_depth.data.pairs import PairFrame
from distill_depth.errors import UserError
from distill_depth.io.pictures import read_header
from distill_depth.process import place
from distill_depth.progress import say

_KINDS = {"ray": ", along the ray", "disparity": ", as disparity"}


def conventions(dataset: DataSet) -> dict[str, list[str]]:
    """The distinct `units` and `cameras` among a sample of its frames."""
    units: dict[str, None] = {}
    cameras: dict[str, list[Any]] = {}
    for frame in (frame for frames in dataset.splits.values() for frame in spread(frames, 4)):
        stated, camera = getattr(frame, "units", None), getattr(frame, "camera", None)
        try:
            focal = frame.read().focal
        except UserError:  # which its own reading will report
            continue
        scale = stated and (stated.scale or (not _is_float(frame) and stated.integer_scale))
        unit = (
            f"{scale:g} a metre, from {stated.origin}" if stated and scale else "metres, as stored"
        )
        units[unit + _KINDS.get(getattr(stated, "kind", ""), "")] = None
        lens = ", undistorted" if camera and camera.distortion else ""
        origin = (
            camera.origin if camera else "EXIF" if isinstance(frame, PairFrame) else "the frames"
        )
        cameras.setdefault(f"{lens}, from {origin}" if focal else "unknown", []).append(focal)
    described = [
        how
        if how == "unknown"
        else f"{_span([fov_from_focal(focal) for focal in focals])} degrees wide{how}"
        for how, focals in cameras.items()
    ]
    return {"units": list(units), "cameras": described[:3]}


def say_conventions(dataset: DataSet, splits: Collection[str]) -> None:
    if place().rank:
        return
    for part in dataset.parts or [dataset]:
        read = {split: frames for split, frames in part.splits.items() if split in splits}
        if not part.live:
            units, cameras = map("; ".join, conventions(replace(part, splits=read)).values())
            say(f"{part.name}: depth is {units}. The camera is {cameras}.")
        for reason, count in (+part.left_out).items():
            say(f"Left out: {count} {reason}.")


def _is_float(frame: Frame) -> bool:
    return (
        not isinstance(frame, PairFrame)
        or frame.read_stored(read_header(frame.colour).size)[0].dtype.kind == "f"
    )


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.1f}" for value in (min(values), max(values))))
