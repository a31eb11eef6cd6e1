"""Which camera a picture is taken to be from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distill_depth.camera import Camera, stated_focal
from distill_depth.data.frames import Sample
from distill_depth.data.unlabelled import fitting_camera
from distill_depth.io.pictures import Header


class Choice(NamedTuple):
    origin: str
    """fov, intrinsics, a camera file, EXIF, or model if the picture's own camera is unknown."""
    focal: float | None
    camera: Camera | None
    """Whole, where more than the focal length is known."""


def choose_camera(
    size: Sequence[int],
    focal: float | None = None,
    fov: float | None = None,
    camera: Camera | None = None,
    header: Header | None = None,
    around: Camera | None = None,
) -> Choice:
    """The user's, or else one from `around` the picture that fits it, or else its EXIF's."""
    if stated := stated_focal(size, focal, fov, camera):
        return Choice("intrinsics" if camera else "fov", stated, camera and camera.at(size))
    header = header or Header((size[0], size[1]), 1, None, "")
    if found := fitting_camera(around, header):
        return Choice(found.origin, found.fx / size[1], found)
    return Choice("EXIF" if header.focal else "model", header.focal, None)


def pinhole_sample(
    rgb: np.ndarray,
    depth: np.ndarray | None,
    focal: float | None,
    camera: Camera | None,
    depth_fov: float | None = None,
) -> Sample:
    """A range sensor with its own field of view does not look through the camera's lens."""
    if camera is None or not camera.distortion:
        return Sample(rgb, depth, focal)
    if depth is not None and depth_fov is None:
        depth = camera.undistorted(depth)
    return Sample(camera.undistorted(rgb), depth, focal)
