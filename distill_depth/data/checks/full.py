"""`data check`: reading every frame, to describe a data set and list all that is wrong with it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from distill_depth.camera import fov_from_focal
from distill_depth.data.checks.contact_sheet import save_contact_sheet
from distill_depth.data.checks.preflight import (
    is_plausible,
    registration_problems,
    sampled_units,
    unit_problems,
)
from distill_depth.data.checks.registration import judge, placement_scores
from distill_depth.data.conventions import conventions
from distill_depth.data.frames import DataSet, Frame, Sample, map_frames, spread
from distill_depth.data.likeness import SAME_PICTURE, closest, signature
from distill_depth.data.opening import open_as_stored
from distill_depth.errors import UserError
from distill_depth.io.depth_files import UnknownUnitsError
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import claim_file
from distill_depth.progress import counting, say

REGISTRATION_FRAMES = 32


class _DepthHistogram:
    """Depths binned by their leading float32 bits: a median to 5 digits in constant memory."""

    FIRST, LAST = (int(np.float32(edge).view(np.uint32)) >> 7 for edge in (1e-6, 1e6))

    def __init__(self) -> None:
        self.counts = np.zeros(self.LAST - self.FIRST + 1, np.int64)

    def add(self, depths: np.ndarray) -> None:
        bins = (depths.astype(np.float32).view(np.uint32) >> 7).clip(self.FIRST, self.LAST)
        np.add.at(self.counts, bins - self.FIRST, 1)

    def median(self) -> float:
        total = self.counts.cumsum()
        bins = np.searchsorted(total, [(total[-1] + 1) // 2, total[-1] // 2 + 1]) + self.FIRST
        return float((bins * 128 + 64).astype(np.uint32).view(np.float32).mean())


class _SplitSurvey:
    def __init__(self, name: str, frames: Sequence[Frame]) -> None:
        self.listed = len(frames)
        self.readable: list[Frame] = []
        self.errors: list[UserError] = []
        self.signatures: list[np.ndarray] = []
        self.medians: list[tuple[Frame, float]] = []
        self.placements: list[tuple[Frame, np.ndarray | None]] = []
        self.sizes: Counter[str] = Counter()
        self.depth_sizes: Counter[str] = Counter()
        self.focals: list[float] = []
        self.histogram = _DepthHistogram()
        self.pixels, self.nearest, self.farthest = 0, np.inf, 0.0
        sampled = {frame.name for frame in (*frames[:1], *spread(frames, REGISTRATION_FRAMES))}
        with counting(f"Checking {name}", len(frames)) as advance:
            for frame, sample in zip(frames, map_frames(_try_read, frames), strict=True):
                if isinstance(sample, UserError):
                    self.errors.append(sample)
                else:
                    self._add(frame, sample)
                    if frame.name in sampled:
                        self.placements.append((frame, placement_scores(sample)))
                advance(1)

    def _add(self, frame: Frame, sample: Sample) -> None:
        self.readable.append(frame)
        self.signatures.append(signature(sample.rgb))
        self.sizes["{1}x{0}".format(*sample.rgb.shape)] += 1
        if sample.focal:
            self.focals.append(sample.focal)
        if sample.depth is None:
            return
        self.depth_sizes["{1}x{0}".format(*sample.depth.shape)] += 1
        self.pixels += sample.depth.size
        if (valid := sample.depth[sample.depth > 0]).size:
            self.histogram.add(valid)
            self.nearest = min(self.nearest, float(valid.min()))
            self.farthest = max(self.farthest, float(valid.max()))
            self.medians.append((frame, float(np.median(valid[:: valid.size // 4096 + 1]))))

    def summary(self) -> dict[str, Any]:
        depths = self.nearest, self.histogram.median(), self.farthest
        figures = [float(f"{depth:.5g}") if self.medians else None for depth in depths]
        return {
            "images": self.listed,
            "unreadable": len(self.errors),
            "scenes": len({frame.scene for frame in self.readable} - {None}),
            "sizes": dict(self.sizes.most_common()),
            "depth_sizes": dict(self.depth_sizes.most_common()),
            **dict(zip(("depth_min", "depth_median", "depth_max"), figures, strict=True)),
            "valid_fraction": int(self.histogram.counts.sum()) / max(self.pixels, 1),
            "without_depth": len(self.readable) - len(self.medians),
            "fov": round(fov_from_focal(float(np.median(self.focals))), 1) if self.focals else None,
        }


def _inspect(dataset: DataSet) -> tuple[dict[str, Any], list[Frame]]:
    """The report, and the frames that could be read."""
    splits = {name: _SplitSurvey(name, frames) for name, frames in dataset.splits.items()}
    errors = [error for split in splits.values() for error in split.errors]
    unknown_units = [error for error in errors if isinstance(error, UnknownUnitsError)]
    placements = [each for split in splits.values() for each in split.placements]
    registration = judge([scores for _, scores in placements])
    problems = [
        *map(str, unknown_units[:1]),
        *_unit_problems(dataset, list(splits.values())),
        *registration_problems(dataset, registration, placements),
        *(str(error) for error in errors if not isinstance(error, UnknownUnitsError)),
        *(
            f"{file} is unpaired: no colour or depth file goes with it."
            for file in dataset.unpaired
        ),
        *_shared_pictures(splits),
    ]
    report = {
        "data": dataset.name,
        "layout": dataset.layout,
        "protocol": dataset.protocol,
        "model_labelled": dataset.model_labelled,
        "relative": dataset.relative,
        "splits": {name: split.summary() for name, split in splits.items()},
        **conventions(dataset),
        "left_out": dict(+dataset.left_out),
        "registration": registration.verdict,
        "problems": problems,
    }
    return report, [frame for split in splits.values() for frame in split.readable]


def _try_read(frame: Frame) -> Sample | UserError:
    try:
        return frame.read()
    except UserError as error:
        return type(error)(str(error))  # without the traceback, which holds the picture


def _unit_problems(dataset: DataSet, splits: Sequence[_SplitSurvey]) -> list[str]:
    """The data set's units if they are wrong, or else the single frames whose units are."""
    if not any(split.readable for split in splits):
        return []
    medians = [item for split in splits for item in split.medians]
    sampled = spread([frame for frame, _ in medians], 8)
    stretched = sampled_units(dataset, sampled, [frame.read() for frame in sampled])
    return (
        list(unit_problems(dataset, [median for _, median in medians]))
        or stretched
        or [
            f"{frame.name} has a median depth of {median:.4g} m. Is it in other units?"
            for frame, median in medians
            if not is_plausible(dataset, median)
        ]
    )


def _shared_pictures(splits: dict[str, _SplitSurvey]) -> Iterator[str]:
    for (name, split), (other_name, other) in itertools.combinations(splits.items(), 2):
        likeness, twins = closest(np.array(other.signatures), np.array(split.signatures))
        for at in np.flatnonzero(likeness >= SAME_PICTURE):
            yield (
                f"{other.readable[at].name} in '{other_name}' is the same picture as "
                f"{split.readable[twins[at]].name} in '{name}': it is shared between splits."
            )


def check_data(
    data: Any, depth_scale: float | None = None, sheet: PathLike | None = None
) -> dict[str, Any]:
    """Read every frame. Returns figures under `splits`, and all that is wrong under `problems`.

    With `sheet`, a .jpg or .png path, also draws depth edges over a few of the pictures.
    """
    file = claim_file(sheet, (".jpg", ".jpeg", ".png")) if sheet else None
    report, readable = _inspect(open_as_stored(data, depth_scale))
    report["sheet"] = None
    if file and readable:
        try:
            save_contact_sheet(file, readable)
            report["sheet"] = str(sheet)
        except OSError as error:
            say(f"Warning: cannot write {sheet}: {error.strerror}. Choose a place with --sheet.")
    return report
