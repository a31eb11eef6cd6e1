"""KITTI: annotated depth maps, and Velodyne scans of the raw and object releases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from distill_depth.camera import Camera, nearest_wins
from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.names import name_of, scene_of, split_of
from distill_depth.data.layouts.source import Source
from distill_depth.data.pairs import PairFrame
from distill_depth.errors import UserError
from distill_depth.io.depth_files import reading
from distill_depth.io.folders import file_stamp, read_text

_RAW_COLOUR = re.compile(r"([^/]+_sync)/image_0([23])/data/(\d+)\.(?:png|jpg)$")
_OBJECT_COLOUR = re.compile(r"(^|/)image_2/(\d+)\.(?:png|jpg)$")
_ANNOTATED = re.compile(r"([^/]+_sync)/proj_depth/groundtruth/image_0([23])/(\d+)\.png$")


@dataclass(frozen=True, slots=True)
class VelodyneFrame(PairFrame):
    calibration: tuple[str, ...]
    eye: int
    """2 for the left colour camera, 3 for the right."""

    @property
    def files(self) -> Sequence[str]:
        return self.colour, self.depth, *self.calibration

    def read_stored(self, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
        with reading(self.depth):
            points = np.fromfile(self.depth, "<f4").reshape(-1, 4)  # forward, left, up, reflectance
        projection = _projection(self.calibration, self.eye)
        u, v, z = (points[points[:, 0] >= 0, :3] @ projection[:, :3].T + projection[:, 3]).T
        ahead = z > 0
        # The development kit's pixels count from 1.
        columns, rows = np.round(u[ahead] / z[ahead]) - 1, np.round(v[ahead] / z[ahead]) - 1
        return nearest_wins(rows, columns, z[ahead], size), True


def kitti(source: Source) -> DataSet | None:
    files = [file for file in source.files if "image_" in file]
    colours = {found.groups(): file for file in files if (found := _RAW_COLOUR.search(file))}
    annotated = {found.groups(): file for file in files if (found := _ANNOTATED.search(file))}
    if annotated:
        if not annotated.keys() & colours.keys():
            raise UserError(
                f"{source.path} has KITTI's depth maps but not their pictures. "
                "Put the raw drives under the same folder."
            )
        frames = []
        source.left_out["depth maps lack their drive's pictures"] += len(
            annotated.keys() - colours.keys()
        )
        source.left_out["pictures have no annotated depth"] += len(
            colours.keys() - annotated.keys()
        )
        for key in (key for key in annotated if key in colours):
            calibration = Path(source.absolute(f"{colours[key]}/../../../../calib_cam_to_cam.txt"))
            camera = _camera([str(calibration)], int(key[1])) if calibration.exists() else None
            frame = source.pair(colours[key], annotated[key], scene=key[0], camera=camera)
            frames.append((split_of(annotated[key]), frame))
        return source.dataset(frames, "kitti")
    scans = {
        **{f: _RAW_COLOUR.sub(r"\1/velodyne_points/data/\3.bin", f) for f in colours.values()},
        **{
            f: _OBJECT_COLOUR.sub(r"\1velodyne/\2.bin", f)
            for f in files
            if _OBJECT_COLOUR.search(f)
        },
    }
    present = set(source.files) if scans else set()
    if lacking := sum(scan not in present for scan in scans.values()):
        source.left_out["pictures have no scan"] += lacking
    return source.dataset(
        (
            (split_of(f), velodyne_frame(source, f, scan))
            for f, scan in scans.items()
            if scan in present
        ),
        "kitti",
    )


def velodyne_frame(source: Source, colour: str, scan: str) -> VelodyneFrame:
    if raw := _RAW_COLOUR.search(colour):
        scene, eye = raw[1], int(raw[2])
        names = [f"{colour}/../../../../calib_{kind}_to_cam.txt" for kind in ("cam", "velo")]
    else:
        scene, eye = None, 2
        names = [f"{scan}/../../calib/{Path(scan).stem}.txt"]
        if Path(source.absolute(odometry := f"{scan}/../../calib.txt")).exists():
            scene, names = scene_of(colour.rpartition("/image_2")[0]), [odometry]
    calibration = tuple(map(source.absolute, names))
    camera = source.camera or _camera(calibration, eye)
    paths = source.absolute(colour), source.absolute(scan)
    return VelodyneFrame(name_of(colour), scene, *paths, source.units, camera, calibration, eye)


def _camera(calibration: Sequence[str], eye: int) -> Camera:
    return Camera(
        float(_matrix(calibration, f"P_rect_0{eye}", f"P{eye}")[0, 0]), origin=calibration[0]
    )


def _projection(calibration: Sequence[str], eye: int) -> np.ndarray:
    """The 3x4 matrix from the scanner's coordinates to the rectified picture's."""
    rectify, to_camera = np.eye(4), np.eye(4)
    if "Tr" not in _entries(calibration[0], file_stamp(calibration[0])):  # odometry's is rectified
        rectify[:3, :3] = _matrix(calibration, "R_rect_00", "R0_rect")
    if len(calibration) == 1:
        to_camera[:3] = _matrix(calibration, "Tr_velo_to_cam", "Tr")
    else:
        to_camera[:3] = np.hstack([_matrix(calibration[1:], name) for name in ("R", "T")])
    return _matrix(calibration, f"P_rect_0{eye}", f"P{eye}") @ rectify @ to_camera


def _matrix(calibration: Sequence[str], *names: str) -> np.ndarray:
    """The three-row matrix that the first calibration file holds under one of these names."""
    file = calibration[0]
    entries = _entries(file, file_stamp(file))
    try:
        text = next(entries[name] for name in names if name in entries)
        return np.array(text.split(), float).reshape(3, -1)
    except (StopIteration, ValueError) as error:
        raise UserError(f"{file} has no matrix {' or '.join(names)}.") from error


@lru_cache(maxsize=16)
def _entries(file: str, stamp: object) -> dict[str, str]:
    lines = (line.partition(":") for line in read_text(Path(file)).splitlines())
    return {key.strip(): values for key, _, values in lines}
