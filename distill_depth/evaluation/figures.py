"""Pictures of a model's predictions, and plots of its training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from distill_depth.card import scored_on
from distill_depth.data.frames import Frame, spread
from distill_depth.evaluation.alignment import aligned, choose_alignment
from distill_depth.evaluation.scoring import ReadFrame, predict_truth, scored_truth
from distill_depth.evaluation.sensors import DepthInput
from distill_depth.inference.predictor import Predictor
from distill_depth.io.colours import colourise
from distill_depth.io.outputs import replacing
from distill_depth.io.pictures import write_figure
from distill_depth.progress import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TILE_WIDTH = 256
SHEET_ROWS = 6
BRIGHTEST_ERROR = 0.5
"""The relative error at the bright end of an error picture."""

History = Sequence[Mapping[str, Any]]
"""The rows of a run's metrics.jsonl."""


class Tiles(NamedTuple):
    """uint8 RGB pictures of one size. Truth and prediction share the colour scale `scale`."""

    colour: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    error: np.ndarray
    scale: str


def frame_tiles(
    predictor: Predictor,
    frame: Frame,
    depth_input: DepthInput = "none",
    relative_truth: bool = False,
    align: str | None = None,
) -> Tiles:
    sample = frame.read()
    relative = predictor.card.relative
    ((_, outputs),) = predict_truth(predictor, [ReadFrame(frame.name, sample)], depth_input)
    prediction = outputs["depth"]
    truth = np.zeros_like(prediction)
    if sample.depth is not None and sample.depth.any():
        truth = scored_truth(sample.depth, relative_truth)
        align = choose_alignment(align, relative, relative_truth)
        prediction = aligned(prediction, truth, truth > 0, align, relative, relative_truth)
        relative = relative_truth
    low, high = np.percentile(truth[truth > 0] if truth.any() else prediction, (1, 99)).tolist()
    near, far = (high, low) if relative else (low, high)

    size = (TILE_WIDTH, max(round(TILE_WIDTH * sample.rgb.shape[0] / sample.rgb.shape[1]), 1))
    # A mean over measured pixels alone keeps sparse depth visible.
    measured = _shrunk((truth > 0).astype(np.float32), size)
    truth = _shrunk(truth, size) / np.maximum(measured, 1e-6)
    prediction = _shrunk(prediction, size).clip(1e-6)
    error = np.abs(prediction - truth) / truth.clip(1e-6) * (measured > 0)
    heat = cv2.convertScaleAbs(error.clip(0, BRIGHTEST_ERROR), alpha=255 / BRIGHTEST_ERROR)
    return Tiles(
        _shrunk(sample.rgb, size),
        colourise(truth, near, far),
        colourise(prediction, near, far),
        cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO)[..., ::-1],
        "relative" if relative else f"red {near:.1f} m, blue {far:.1f} m",
    )


def save_sheet(
    path: Path,
    predictor: Predictor,
    frames: Sequence[Frame],
    depth_input: DepthInput = "none",
    relative_truth: bool = False,
) -> None:
    """A JPEG with colour, truth, prediction and error for a few evenly spaced frames."""
    given = "" if depth_input == "none" else f" (depth input: {depth_input})"
    rows = []
    for frame in spread(frames, SHEET_ROWS):
        tiles = frame_tiles(predictor, frame, depth_input, relative_truth)
        captions = (
            frame.name.rpartition("/")[2][-34:],
            f"truth ({tiles.scale})",
            f"prediction{given}",
            f"error (black 0, yellow {BRIGHTEST_ERROR:.0%})",
        )
        rows.append(np.hstack(list(map(_captioned, tiles[:4], captions))))
    write_figure(path, np.vstack(rows))


def save_curves(path: Path, history: History) -> None:
    """Loss terms and validation scores against steps."""
    terms = sorted({key for row in history for key in row if key.startswith("loss/")})
    losses = {term.removeprefix("loss/"): series(history, term) for term in terms}
    figure = plot({"training loss": losses} | validation_panels({"": history}))
    if any(value > 0 for _, values in losses.values() for value in values):
        figure.axes[0].set_yscale("log")
    with replacing(Path(path)) as scratch:
        figure.savefig(scratch)


Lines = Mapping[str, tuple[list[int], list[float]]]


def series(history: History, key: str) -> tuple[list[int], list[float]]:
    rows = [row for row in history if row.get(key) is not None]
    return [row["step"] for row in rows], [row[key] for row in rows]


def validation_panels(histories: Mapping[str, History]) -> dict[str, Lines]:
    last = {
        key.removeprefix("val/"): value
        for rows in histories.values()
        for row in rows
        for key, value in row.items()
    }
    frames = f"\n{scored_on(last)}" * (len(histories) == 1)
    return {
        title + frames: {name: series(history, key) for name, history in histories.items()}
        for title, key in (("validation δ1", "val/delta1"), ("validation RMSE", "val/rmse"))
    }


def plot(panels: Mapping[str, Lines]) -> Figure:
    """Panels side by side, each with its named lines against steps."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2 * len(panels), 3.3), dpi=100)
    # Fixed margins, since finding them takes a second drawing.
    side = 0.17 / len(panels)
    figure.subplots_adjust(side, 0.15, 1 - side / 2, 0.85, wspace=0.25)
    every_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, lines) in zip(every_axes, panels.items(), strict=True):
        drawn = [
            axes.plot(steps, values, marker="." if len(steps) < 40 else "")[0]
            for steps, values in lines.values()
        ]
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        if any(lines):
            for label in axes.legend(drawn, list(lines), frameon=False).get_texts():
                label.set_parse_math(False)
    return figure


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _captioned(tile: np.ndarray, caption: str) -> np.ndarray:
    framed = cv2.copyMakeBorder(tile, 22, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    cv2.putText(
        framed,
        printable(caption),
        (3, 16),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.42,
        (0, 0, 0),
        1,
        cv2.LINE_AA,
    )
    return framed
