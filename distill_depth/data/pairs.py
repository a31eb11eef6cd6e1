"""The commonest frame: one colour file and one depth file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.frames import Frame, Sample
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units, read_stored
from distill_depth.io.pictures import Header, decode_picture, read_header, upright

ASPECT_TOLERANCE = 0.03


@dataclass(frozen=True, slots=True)
class PairFrame(Frame):
    colour: str
    depth: str
    units: Units
    camera: Camera | None
    mask: str | None = field(default=None, kw_only=True)
    """A file that is 0 wherever the depth is not valid."""

    @property
    def files(self) -> Sequence[str]:
        return self.colour, self.depth, *filter(None, [self.mask])

    def read_stored(self, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
        """As `depth_files.read_stored`, for a colour picture stored at `size`."""
        return read_stored(self.depth)

    def read(self) -> Sample:
        header = read_header(self.colour)
        rgb = decode_picture(self.colour, header)
        stored, is_upright = self.read_stored(header.size)
        if self.mask:
            valid = cv2.resize(
                (read_stored(self.mask)[0] > 0).view(np.uint8),
                stored.shape[::-1],
                interpolation=cv2.INTER_NEAREST_EXACT,
            )
            stored = stored * valid.view(bool)
        # Depth lies as the sensor gave it, like the stored colour, unless its shape says otherwise.
        if not is_upright and (header.orientation < 5 or same_aspect(header.size, stored.shape)):
            stored = upright(stored, header.orientation)
        camera = self.camera and upright_camera(self.camera, header, self.colour)
        return as_sample(rgb, stored, self.units, camera, self.depth, header.focal)


def as_sample(
    rgb: np.ndarray,
    stored: np.ndarray,
    units: Units,
    camera: Camera | None,
    source: object,
    focal: float | None = None,
) -> Sample:
    """Metres and pixels as a pinhole would give them. `focal` serves if there is no camera."""
    check_same_view(rgb, stored, source)
    if camera is None:
        return Sample(rgb, units.metres(stored, source), focal)
    camera = camera.at(rgb.shape, source)
    depth = camera.undistorted(units.metres(stored, source, camera))
    return Sample(camera.undistorted(rgb), depth, camera.fx / rgb.shape[1])


def upright_camera(camera: Camera, header: Header, picture: object) -> Camera:
    """Intrinsics are for the picture as it is stored, unless only the turned one fits them."""
    if header.orientation < 5:
        return camera.at(header.size, picture)
    try:
        own = camera.at(header.size, picture)
    except UserError:
        return camera.at(header.size[::-1], picture)
    return replace(
        own,
        fx=own.fy or own.fx,
        fy=own.fx,
        cx=own.cy,
        cy=own.cx,
        width=own.height,
        height=own.width,
    )


def same_aspect(colour: Sequence[int], depth: Sequence[int]) -> bool:
    rounding = 1 / min(*colour[:2], *depth[:2])
    return abs(colour[0] * depth[1] / (colour[1] * depth[0]) - 1) <= max(ASPECT_TOLERANCE, rounding)


def check_same_view(rgb: np.ndarray, depth: np.ndarray, source: object) -> None:
    if not same_aspect(rgb.shape, depth.shape):
        raise UserError(
            f"{source}: depth is {depth.shape[1]}x{depth.shape[0]} but its picture is "
            f"{rgb.shape[1]}x{rgb.shape[0]}, so they do not show the same view. "
            "Register depth to the colour camera."
        )
