"""Sets that store something else than depth along the axis: Middlebury and Hypersim."""

import re

from distill_depth.camera import Camera
from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.names import split_of
from distill_depth.data.layouts.source import Source
from distill_depth.errors import UserError
from distill_depth.io.folders import read_text

_DISPARITY = re.compile(r"(.*/)?disp0(GT)?\.pfm")
_DISTANCE = re.compile(r"(.*)_geometry_hdf5/(frame\.\d+)\.depth_meters\.hdf5")


def middlebury(source: Source) -> DataSet | None:
    frames = []
    for found in filter(None, map(_DISPARITY.fullmatch, source.files)):
        folder = found[1] or ""
        file = source.root / folder / "calib.txt"
        stated = dict(line.strip().partition("=")[::2] for line in read_text(file).splitlines())
        try:
            camera = Camera.from_matrix(
                re.findall(r"[\d.]+", stated["cam0"]),
                width=float(stated["width"]),
                origin=str(file),
            )
            stereo = {
                "baseline": float(stated["baseline"]) / 1000,
                "disparity_offset": float(stated["doffs"]),
            }
        except (KeyError, ValueError) as error:
            raise UserError(f"{file} must state cam0, doffs, baseline and width.") from error
        frame = source.pair(f"{folder}im0.png", found[0], camera=camera, kind="disparity", **stereo)  # type: ignore[arg-type]
        frames.append((split_of(found[0]), frame))
    return source.dataset(frames)


def hypersim(source: Source) -> DataSet | None:
    frames, unpaired = [], []
    distances = list(filter(None, map(_DISTANCE.fullmatch, source.files)))
    present = set(source.files) if distances else set()
    for found in distances:
        pictures = (
            f"{found[1]}_final_preview/{found[2]}.{kind}.jpg" for kind in ("tonemap", "color")
        )
        if colour := next((picture for picture in pictures if picture in present), None):
            frames.append(
                (
                    split_of(colour),
                    source.pair(
                        colour, found[0], scene=found[1].partition("/images")[0], kind="ray"
                    ),
                )
            )
        else:
            unpaired.append(found[0])
    return source.dataset(frames, unpaired=unpaired)
