"""Giving a model the right scale for a new camera, from RGB-D frames or a tape measure."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distill_depth.camera import Camera, depth_factor
from distill_depth.data.conventions import say_conventions
from distill_depth.data.frames import SPLITS, DataSet, Frame, Sample, groups, spread
from distill_depth.data.memory import remember
from distill_depth.data.opening import open_as_stored
from distill_depth.data.survey import survey
from distill_depth.data.unlabelled import CamerasAround
from distill_depth.errors import UserError
from distill_depth.evaluation.intervals import interval_factor
from distill_depth.evaluation.scale import fit_scale
from distill_depth.evaluation.scoring import predict_truth, read_frames
from distill_depth.inference.backends.exported import CALIBRATED, ExportedPredictor
from distill_depth.inference.cameras import choose_camera, pinhole_sample
from distill_depth.inference.loading import Model, load
from distill_depth.inference.predictor import Predictor
from distill_depth.io.camera_files import Intrinsics, as_camera
from distill_depth.io.depth_files import PLAUSIBLE_METRES
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import claim_file, claim_folder, write_file
from distill_depth.io.pictures import decode_picture, read_header
from distill_depth.io.tape_points import TapePoint, read_points
from distill_depth.runs import BEST

MOST_FRAMES, MOST_SLOW_FRAMES = 200, 40
RECORD = "calibration.json"


def calibrate(
    model: Model,
    out: PathLike,
    *,
    data: Any = None,
    points: PathLike | None = None,
    fov: float | None = None,
    intrinsics: Intrinsics | None = None,
    depth_scale: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a copy of a model whose metres are right for the camera that took these pictures.

    Give RGB-D `data`, or `points`: a CSV of picture, x, y, metres. `out` is a new folder, or for
    an exported model also a .onnx file. Returns the `factor`, with `low` and `high` at 95%.
    """
    if (data is None) == (points is None):
        raise UserError("Give either --data, or --points with a CSV of picture, x, y, metres.")
    if data is not None and (fov or intrinsics):
        raise UserError("--data states its own camera. --fov and --intrinsics go with --points.")
    taped = read_points(Path(points).expanduser()) if points is not None else []
    dataset = None if data is None else open_as_stored(data, depth_scale)
    source, place = load(model, device), Path(out).expanduser()
    if (
        source.card.relative
        or source.card.depth_input == "required"
        or (dataset and dataset.relative)
    ):
        raise UserError(
            "calibrate needs measured metres, and a model that gives metres from a picture alone. "
            "To give a relative model metres, use train-teacher --base."
        )
    exported = isinstance(source, ExportedPredictor)
    if exported and place.suffix.lower() == ".onnx":
        if place.exists() and place.samefile(source.name):
            raise UserError(f"{place} is the model itself. Choose another --out.")
        file = claim_file(place, [".onnx"], [b"distill-depth"])
    elif place.suffix.lower() == ".onnx":
        raise UserError("--out is a folder for this model. Calibrate it, and then export that.")
    else:
        record = claim_folder(place, RECORD, {"model": source.identity})
        file = place / (CALIBRATED if exported else BEST)

    if dataset is None:
        frames = _taped_frames(taped, fov, as_camera(intrinsics))
    else:
        frames = _measured_frames(dataset, source)
    aspect, focal, *_ = survey(frames)
    if not exported:
        from distill_depth.distill.base import as_network

        source = as_network(source, aspect)
    # From here on the new camera is the model's own, and is taken for pictures that state none.
    lens = float(depth_factor(focal, source.card.focal))
    predictor = copy.copy(source)
    predictor.card = source.card.model_copy(update={"focal": focal or source.card.focal})
    ratios = [each / lens for each in _frame_ratios(predictor, frames)]
    scale = fit_scale(ratios, in_order=dataset is not None)
    whole, card = scale.factor * lens, predictor.card
    changes: dict[str, Any] = {
        "depth_range": card.depth_range and tuple(end * whole for end in card.depth_range),
        "scores": {},
        "memory": remember({"validated": frames}, {}, kept=card.memory),
    }
    if dataset is not None and card.interval and "errors" in predictor.outputs:
        changes["interval"] = interval_factor(predictor, dataset, frames, whole)
    result = scale._asdict() | {"pictures": len(frames), "focal": card.focal}
    if file != place:
        write_file(place / RECORD, json.dumps(record | result, indent=2))
    source.save_scaled(file, whole, card.model_copy(update=changes))
    return result | {"out": place}


def _measured_frames(dataset: DataSet, predictor: Predictor) -> list[Frame]:
    """Never its test frames, unless there are no others."""
    splits = [split for split in SPLITS[:2] if dataset.splits.get(split)] or list(dataset.splits)
    say_conventions(dataset, splits)
    most = MOST_SLOW_FRAMES if predictor.name.startswith("hf:") else MOST_FRAMES
    return spread([frame for split in splits for frame in dataset.splits[split]], most)


def _frame_ratios(predictor: Predictor, frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    by_group = defaultdict(list)
    predicted = predict_truth(predictor, read_frames(frames))
    for group, ((_, sample), outputs) in zip(groups(frames), predicted, strict=True):
        if sample.depth is not None and (valid := sample.depth > 0).any():
            by_group[group].append(np.median(sample.depth[valid] / outputs["depth"][valid]))
    return map(np.array, by_group.values())


@dataclass(frozen=True, slots=True)
class _TapedFrame(Frame):
    points: Sequence[TapePoint]
    fov: float | None
    camera: Camera | None

    def read(self) -> Sample:
        file = str(self.points[0].picture.absolute())
        rgb = decode_picture(file, header := read_header(file))
        around, (height, width) = CamerasAround()(file), rgb.shape[:2]
        _, focal, camera = choose_camera(rgb.shape, None, self.fov, self.camera, header, around)
        depth = np.zeros((height, width), np.float32)
        for _, x, y, metres, along_ray, place in self.points:
            if not (0 <= x < width and 0 <= y < height):
                raise UserError(f"{place}: {x:g}, {y:g} is outside its {width}x{height} picture.")
            if not PLAUSIBLE_METRES[0] <= metres <= PLAUSIBLE_METRES[1]:
                raise UserError(f"{place}: {metres:g} is not metres. Name the unit in the header.")
            if along_ray:
                if focal is None:
                    raise UserError(f"{place}: a range needs the camera, by --fov or --intrinsics.")
                metres /= math.hypot(
                    1, *((2 * v - n) / (2 * focal * width) for v, n in ((x, width), (y, height)))
                )
            # A patch, so that undistorting cannot lose it.
            depth[max(int(y) - 1, 0) : int(y) + 2, max(int(x) - 1, 0) : int(x) + 2] = metres
        return pinhole_sample(rgb, depth, focal, camera)

    @property
    def files(self) -> Sequence[str]:
        return (str(self.points[0].picture),)


def _taped_frames(
    points: Sequence[TapePoint], fov: float | None, camera: Camera | None
) -> list[Frame]:
    if max(max(point.x, point.y) for point in points) <= 1:
        raise UserError(f"{points[0].place}: x and y are in pixels, not shares of the picture.")
    by_picture = defaultdict(list)
    for point in points:
        if not point.picture.is_file():
            raise UserError(f"{point.place}: there is no picture {point.picture}.")
        by_picture[str(point.picture)].append(point)
    return [_TapedFrame(name, name, each, fov, camera) for name, each in by_picture.items()]
