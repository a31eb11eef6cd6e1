"""A user's torch Dataset of (rgb, depth) as frames. Tensors are read without importing torch."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.pairs import check_same_view
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units, one_channel


@dataclass(frozen=True, slots=True)
class ItemFrame(Frame):
    items: Any = field(repr=False, compare=False)
    position: int
    units: Units
    live: ClassVar[bool] = True

    def read(self) -> Sample:
        item = self.items[self.position]
        where = f"Item {self.position} of {type(self.items).__name__}"
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise UserError(f"{where} must be a pair (rgb, depth), not {type(item).__name__}.")
        rgb, stored = _rgb(_array(item[0]), where), one_channel(_array(item[1]), where)
        check_same_view(rgb, stored, where)
        return Sample(rgb, self.units.metres(stored, where), getattr(item, "focal", None))


def from_items(items: Any, depth_scale: float | None) -> DataSet:
    name, units = type(items).__name__, Units(depth_scale)
    frames = [ItemFrame(f"{at:06d}", None, items, at, units) for at in range(len(items))]
    if not frames:
        raise UserError(f"The data set {name} is empty.")
    return DataSet(name, {"train": frames}, live=True, layout="torch Dataset")


def _array(value: Any) -> np.ndarray:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _rgb(pixels: np.ndarray, where: str) -> np.ndarray:
    if pixels.ndim == 3 and len(pixels) == 3 and pixels.shape[2] != 3:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.shape[2:] != (3,):
        raise UserError(f"{where}: rgb must be (H, W, 3) or (3, H, W), not {pixels.shape}.")
    if pixels.dtype != np.uint8:
        # Bicubic resizing and added noise overshoot a little; normalisation overshoots a lot.
        if not (pixels.min() >= -0.25 and pixels.max() <= 1.25):
            raise UserError(
                f"{where}: rgb must be uint8, or float from 0 to 1, but runs from "
                f"{pixels.min():.3g} to {pixels.max():.3g}. The model normalises it itself."
            )
        pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
    return np.ascontiguousarray(pixels)
