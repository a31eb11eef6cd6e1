"""The commonest frame: one colour file and one depth file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distill_depth.data.frames import Frame, Sample
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units, read_stored
from distill_depth.io.pictures import decode_picture, read_header, upright

ASPECT_TOLERANCE = 0.03


@dataclass(frozen=True, slots=True)
class Camera:
    """A focal length in pixels; with no `width`, in the pixels of each colour picture."""

    fx: float
    width: float | None = None

    def focal(self, rgb: np.ndarray, turned: bool = False) -> float:
        """`turned` says that the picture was stored on its side, as `width` describes it."""
        height, width = rgb.shape[:2]
        stored_width = height if turned else width
        return self.fx * stored_width / (self.width or stored_width) / width


@dataclass(frozen=True, slots=True)
class PairFrame(Frame):
    colour: str
    depth: str
    units: Units
    camera: Camera | None

    @property
    def files(self) -> Sequence[str]:
        return self.colour, self.depth

    def read_stored(self, size: tuple[int, int]) -> tuple[np.ndarray, bool]:
        """As `depth_files.read_stored`, for a colour picture stored at `size`."""
        return read_stored(self.depth)

    def read(self) -> Sample:
        header = read_header(self.colour)
        rgb = decode_picture(self.colour, header)
        stored, is_upright = self.read_stored(header.size)
        turned = header.orientation > 4
        # Depth lies as the sensor gave it, like the stored colour, unless its shape says otherwise.
        if not is_upright and (not turned or same_aspect(header.size, stored.shape)):
            stored = upright(stored, header.orientation)
        check_same_view(rgb, stored, self.depth)
        focal = self.camera.focal(rgb, turned) if self.camera else header.focal
        return Sample(rgb, self.units.metres(stored, self.depth), focal)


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
