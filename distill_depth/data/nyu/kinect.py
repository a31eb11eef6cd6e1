"""NYU's raw Kinect frames, projected into the colour camera as the authors' toolbox does it."""

import re
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from distill_depth.camera import Camera, nearest_wins
from distill_depth.errors import UserError
from distill_depth.io.depth_files import read_stored
from distill_depth.io.pictures import read_picture

DUMP_FILE = re.compile(r"(?:(.*)/)?([rd])-(\d+\.\d+)-\d+\.p[pg]m")
"""Folder, r for colour or d for depth, and seconds."""
SIZE = (480, 640)
FARTHEST = 10.0
COLOUR_CAMERA = Camera(
    518.85790117450188, 519.46961112127485, 325.58244941119034, 253.73616633400465
)
DEPTH_CAMERA = Camera(
    582.62448167737955, 582.69103270988637, 313.04475870804731, 238.44389626620386
)

_DISTORTION = {  # k1, k2, p1, p2, k3
    COLOUR_CAMERA: (0.2079661532, -0.5861382516, 0.0007223136314, 0.001047962720, 0.4985698668),
    DEPTH_CAMERA: (-0.09989723655, 0.3906532460, 0.001929059287, -0.001942202248, -0.5103172505),
}
_ROTATION = np.array(
    [
        [0.99997798940829263, 0.0050518419386157446, 0.0043011152014118693],
        [-0.0050359919480810989, 0.99998051861143999, -0.0036879781309514218],
        [-0.0043196624923060242, 0.0036662365748484798, 0.99998394948385538],
    ]
)
_TRANSLATION = np.array([0.025031875059141302, -0.00029342312935846411, 0.00066238747008330102])
_NO_READING = 2047


def read_raw_pair(colour: Path, depth: Path) -> tuple[np.ndarray, np.ndarray]:
    """The undistorted picture, and metres registered to it. 0 is a hole; 10 m is saturation."""
    # The dumps are little-endian, against the PGM standard.
    rgb, raw = read_picture(colour), read_stored(depth)[0].astype(np.uint16).byteswap()
    if rgb.shape[:2] != SIZE or raw.shape != SIZE or raw.max() > _NO_READING:
        raise UserError(f"{depth} and {colour.name} are not 640x480 Kinect frames of 11 bits.")
    return _undistort(rgb, COLOUR_CAMERA, 255), _register(raw_to_metres(_undistort_raw(raw)))


def raw_to_metres(raw: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (351.3 / (1092.5 - raw)).clip(0, FARTHEST)


def to_colour_pixels(u: np.ndarray, v: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the depth camera's pixels fall in the colour picture, counting from 1 in both."""
    points = np.stack(
        [
            (u - DEPTH_CAMERA.cx) * z / DEPTH_CAMERA.fx,
            (v - DEPTH_CAMERA.cy) * z / DEPTH_CAMERA.fy,
            z,
        ]
    )
    x, y, ahead = np.einsum("ji,jn->in", _ROTATION, points) - _TRANSLATION[:, None]
    return (
        x * COLOUR_CAMERA.fx / ahead + COLOUR_CAMERA.cx,
        y * COLOUR_CAMERA.fy / ahead + COLOUR_CAMERA.cy,
    )


def _register(metres: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(metres)
    z = metres[rows, columns]
    u, v = to_colour_pixels(columns + 1, rows + 1, z)
    registered = nearest_wins(np.round(v) - 1, np.round(u) - 1, z, SIZE)
    registered[-1] = registered[:, -1] = 0  # the toolbox leaves these empty
    return registered


def _undistort_raw(raw: np.ndarray) -> np.ndarray:
    holes = _undistort((raw == raw.max()).astype(np.float32), DEPTH_CAMERA, 1) > 0
    values = _undistort(raw.astype(np.float32), DEPTH_CAMERA, 0)
    return np.where(holes | (values < 600), _NO_READING, values.astype(np.float64))


def _undistort(pixels: np.ndarray, camera: Camera, outside: int) -> np.ndarray:
    return cv2.remap(pixels, *_maps(camera), cv2.INTER_LINEAR, borderValue=(outside,) * 3)


@cache
def _maps(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    distortion = np.array(_DISTORTION[camera])
    return cv2.initUndistortRectifyMap(
        matrix, distortion, np.eye(3), matrix, SIZE[::-1], cv2.CV_32FC1
    )
