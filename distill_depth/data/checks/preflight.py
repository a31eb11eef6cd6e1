"""The quick check that training runs first, and the rules that `data check` shares with it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from distill_depth.data.checks.registration import (
    Registration,
    is_mirrored,
    judge,
    placement_scores,
)
from distill_depth.data.conventions import say_conventions
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import DataSet, Frame, Sample, spread
from distill_depth.errors import UserError
from distill_depth.io.depth_files import PLAUSIBLE_METRES
from distill_depth.progress import say

SAMPLED_FRAMES = {"train": 11, "val": 3}


def preflight(dataset: DataSet) -> None:
    """Raise a UserError for data that training should not start on. Never reads `test`."""
    for part in dataset.parts or [dataset]:
        train, val = (
            [*part.splits.get(split, ())[:1], *spread(part.splits.get(split, ())[1:], most)]
            for split, most in SAMPLED_FRAMES.items()
        )
        frames, samples = train + val, [frame.read() for frame in train + val]
        problems = sampled_units(part, train, samples[: len(train)]) or sampled_units(
            part, val, samples[len(train) :]
        )
        placements = [placement_scores(sample) for sample in samples]
        problems += registration_problems(
            part, judge(placements), zip(frames, placements, strict=True)
        )
        if problems:
            raise UserError("\n".join(problems))
        for warning in _warnings(part):
            say(f"Warning: {warning} `distill-depth data check` lists them.")
    dataset.split("train")
    say_conventions(dataset, SAMPLED_FRAMES)


def check_readable(frames: Sequence[Frame]) -> None:
    """Caching reads every training frame early; a bad validation frame would show only later."""
    for frame, digest in zip(frames, fingerprints(frames).digests, strict=True):
        if not digest:
            frame.read()


def is_plausible(dataset: DataSet, median: float) -> bool:
    low = PLAUSIBLE_METRES[0] if dataset.min_depth is None else dataset.min_depth
    return dataset.relative or low <= median <= (dataset.max_depth or PLAUSIBLE_METRES[1])


def unit_problems(dataset: DataSet, medians: Sequence[float]) -> Iterator[str]:
    """`medians` has the median depth of each frame that has any."""
    if not medians:
        ranged = dataset.min_depth or dataset.max_depth
        cause = "depth_scale, min_depth and max_depth" if ranged else "the files and depth_scale"
        yield f"{dataset.name} has no valid depth: every pixel is a hole. Check {cause}."
        return
    median = float(np.median(medians))
    if not is_plausible(dataset, median):
        yield (
            f"{dataset.name} has a median depth of {median:.4g} m, which looks like a unit "
            "mistake. Set depth_scale to the stored value per metre (1000 for millimetres), or, "
            "if the depth is right, cover it with min_depth and max_depth in dataset.yaml."
        )


def registration_problems(
    dataset: DataSet,
    registration: Registration,
    placements: Iterable[tuple[Frame, np.ndarray | None]],
) -> Iterator[str]:
    if dataset.registered or dataset.model_labelled:
        return
    if registration.verdict == "unregistered":
        yield (
            f"In {dataset.name}, depth is not registered to colour: it looks {registration.fault}. "
            "Align depth to the colour camera (on a RealSense, with rs.align). If the contact "
            "sheet of `data check` shows that it fits, put 'registered: true' in dataset.yaml."
        )
        return
    for frame, scores in placements:
        if scores is not None and is_mirrored(scores):
            yield f"The depth of {frame.name} is mirrored against its picture. Remove that frame."


def sampled_units(
    dataset: DataSet, frames: Sequence[Frame], samples: Sequence[Sample]
) -> list[str]:
    depths = [sample.depth[sample.depth > 0] for sample in samples if sample.depth is not None]
    if not dataset.relative and depths and all(map(_is_stretched, frames, depths)):
        return [
            f"In {dataset.name}, every depth map is stretched to the same largest value, so it "
            "holds no metres. Use the depth that it was made from."
        ]
    medians = [float(np.median(depth)) for depth in depths if depth.size]
    return list(unit_problems(dataset, medians)) if depths else []


def _is_stretched(frame: Frame, known: np.ndarray) -> bool:
    """Whether a map just touches 1, 255 or 65535 as stored. A sensor's limit has many pixels."""
    units = getattr(frame, "units", None)
    if units is None or not known.size or np.mean(known == known.max()) > 0.02:
        return False
    stored = float(known.max()) * (units.scale or units.integer_scale or 1)
    return abs(stored - 1) < 1e-6 or abs(stored - 255) < 1e-3 or 65300 < stored < 65535


def _warnings(dataset: DataSet) -> Iterator[str]:
    if dataset.unpaired:
        yield f"{len(dataset.unpaired)} unpaired files are left out, such as {dataset.unpaired[0]}."
    trained = {frame.name for frame in dataset.splits.get("train", ())}
    if shared := sum(frame.name in trained for frame in dataset.splits.get("test", ())):
        yield f"{shared} training frames are also in 'test', so its scores will flatter."
