"""The quick check that training runs first, and the rules that `data check` shares with it."""

from collections.abc import Iterator, Sequence

import numpy as np

from distill_depth.data.cache.pictures import frame_rows
from distill_depth.data.checks.registration import Registration, judge, placement_scores
from distill_depth.data.frames import DataSet, Sample, spread
from distill_depth.data.validation import MOST_FRAMES
from distill_depth.errors import UserError
from distill_depth.progress import say

PLAUSIBLE_METRES = (0.05, 200.0)
SAMPLED_FRAMES = {"train": 12, "val": 4}


def preflight(dataset: DataSet) -> None:
    """Raise a UserError for data that training should not start on. Never reads `test`."""
    for part in dataset.parts or [dataset]:
        train, val = (
            [frame.read() for frame in spread(part.splits.get(split, ()), most)]
            for split, most in SAMPLED_FRAMES.items()
        )
        samples = train + val
        problems = _sampled_units(part, train) or _sampled_units(part, val)
        problems += registration_problems(part, judge([placement_scores(s) for s in samples]))
        if problems:
            raise UserError("\n".join(problems))
        for warning in _warnings(part):
            say(f"Warning: {warning} `distill-depth data check` lists them.")
    if len(dataset.split("train")) < 2 and not dataset.splits.get("val"):
        raise UserError(f"{dataset.name} has one frame. Training and validation need one each.")
    if not dataset.live:
        # Caching reads every training frame early; a bad validation frame would show only later.
        scored = spread(dataset.splits.get("val", ()), MOST_FRAMES)
        frame_rows("checks", {}, scored, lambda frame: {"height": np.array(len(frame.read().rgb))})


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


def registration_problems(dataset: DataSet, registration: Registration) -> Iterator[str]:
    if registration.verdict == "unregistered" and not (
        dataset.registered or dataset.model_labelled
    ):
        yield (
            f"In {dataset.name}, depth is not registered to colour: it looks {registration.fault}. "
            "Align depth to the colour camera (on a RealSense, with rs.align). If the contact "
            "sheet of `data check` shows that it fits, put 'registered: true' in dataset.yaml."
        )


def _sampled_units(dataset: DataSet, samples: Sequence[Sample]) -> list[str]:
    depths = [sample.depth[sample.depth > 0] for sample in samples if sample.depth is not None]
    medians = [float(np.median(depth)) for depth in depths if depth.size]
    return list(unit_problems(dataset, medians)) if depths else []


def _warnings(dataset: DataSet) -> Iterator[str]:
    if dataset.unpaired:
        yield f"{len(dataset.unpaired)} unpaired files are left out, such as {dataset.unpaired[0]}."
    trained = {frame.name for frame in dataset.splits.get("train", ())}
    for split in ("val", "test"):
        if shared := sum(frame.name in trained for frame in dataset.splits.get(split, ())):
            yield f"{shared} training frames are also in '{split}', so its scores will flatter."
