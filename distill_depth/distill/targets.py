"""What a teacher says of a picture. The cache, live runs, validation and `label` all ask here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from distill_depth.camera import frame_size
from distill_depth.data.cache.pictures import resize_depth
from distill_depth.data.frames import DataSet, Frame, Sample, spread
from distill_depth.data.validation import carve_validation
from distill_depth.errors import UserError
from distill_depth.inference.predictor import Named, Predictor
from distill_depth.progress import say

# A relative teacher's farthest value is 0, which would read as a hole.
_RELATIVE_FLOOR = 7e-5


class Targets(NamedTuple):
    depth: np.ndarray
    """(H, W) metres, or a relative teacher's inverse depth from 0 to 1."""
    focal: float | None
    """The camera that `depth` is right for. A picture from an unknown one gets the teacher's."""
    hints: Named
    aided: bool
    """Measured depth has set its scale."""
    fit: float
    """From the picture alone, its ratio to the measured depth, or if relative its correlation."""


def teach(
    teacher: Predictor,
    samples: Sequence[Sample],
    hints: Sequence[str] = (),
    hints_see_depth: bool = False,
) -> list[Targets]:
    """A teacher that takes depth fills each sample's holes. Its hints come from the picture alone,
    which is all that the student has, unless it is told otherwise or cannot do without."""
    card, names = teacher.card, ("depth", *hints)
    needs = card.depth_input == "required"
    alone = teacher.run([s if needs else s._replace(depth=None) for s in samples], names)

    def targets(sample: Sample, outputs: Named) -> Targets:
        measured, depth = sample.depth, np.nan_to_num(outputs["depth"], posinf=0).clip(0)
        known = measured is not None and bool(measured.any())
        fit = _fit(depth, measured, card.relative) if measured is not None and known else math.nan
        aided = needs or (
            known and card.depth_input == "optional" and (hints_see_depth or not np.all(measured))
        )
        if aided and not needs:
            (informed,) = teacher.run([sample], names if hints_see_depth else ["depth"])
            depth, outputs = informed["depth"], outputs | informed
        if card.relative:
            depth = ((depth - depth.min()) / (np.ptp(depth) or 1)).clip(_RELATIVE_FLOOR)
        focal = sample.focal if aided else sample.focal or card.focal
        return Targets(depth, focal, {name: outputs[name] for name in hints}, aided, fit)

    return list(map(targets, samples, alone))


def _fit(depth: np.ndarray, measured: np.ndarray, relative: bool) -> float:
    measured = resize_depth(measured, (60, 80))
    own, true = cv2.resize(depth, (80, 60))[measured > 0], measured[measured > 0]
    if not relative:
        return float(np.median(own / true))
    return float(np.corrcoef(own, 1 / true)[0, 1]) if own.std() and true.std() else math.nan


@dataclass(frozen=True, slots=True)
class TaughtFrame(Frame):
    """A picture whose depth is a teacher's, to validate on where nothing was measured."""

    picture: Frame
    depth: np.ndarray
    focal: float | None

    def read(self) -> Sample:
        return Sample(self.picture.read().rgb, self.depth, self.focal)


def agreement_data(teacher: Predictor, pictures: Sequence[Frame], name: str) -> DataSet:
    """Plain pictures as a data set whose validation depth is the teacher's."""
    if len(pictures) < 2:
        raise UserError(f"{name} has {len(pictures)} usable pictures; training needs at least 2.")
    say("With no measured depth, validation measures agreement with the teacher.")
    train, held, _, related = carve_validation(pictures)
    samples = (
        (frame, frame.read_reduced(2 * max(teacher.card.size))) for frame in spread(held, 100)
    )
    val = []
    for frame, (depth, focal, *_) in teacher.over(samples, partial(teach, teacher)):
        small = resize_depth(
            depth, frame_size(min(320, depth.shape[1]), depth.shape[1] / len(depth))
        )
        val.append(TaughtFrame(frame.name, frame.scene, frame, small, focal))
    return DataSet(
        name,
        {"train": train, "val": val},
        model_labelled=True,
        same_recording=related,
        relative=teacher.card.relative,
    )
