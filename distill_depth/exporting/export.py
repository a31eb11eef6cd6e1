"""From a run folder to one ONNX file."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import onnx
import torch

from distill_depth.camera import (
    Camera,
    depth_factor,
    elongation,
    fov_from_focal,
    narrowing,
    network_size,
    stated_focal,
)
from distill_depth.card import ModelCard
from distill_depth.data.conventions import say_conventions
from distill_depth.data.frames import DataSet, spread
from distill_depth.data.opening import open_data
from distill_depth.errors import UserError
from distill_depth.evaluation.scoring import score_frames, summarise
from distill_depth.exporting.graph import BARE_OPSET, OPSET, Bare, Deployed, to_onnx, to_opset_17
from distill_depth.exporting.int8 import quantise
from distill_depth.inference.backends.exported import ExportedPredictor, ExportNotes
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.backends.runtimes import installed_runtimes, open_session
from distill_depth.inference.loading import Model, load
from distill_depth.inference.predictor import Predictor
from distill_depth.io.camera_files import Intrinsics, as_camera
from distill_depth.io.folders import PathLike
from distill_depth.io.outputs import claim_file, replacing
from distill_depth.io.pictures import check_pixels
from distill_depth.models.optimising import (
    TOLERANCE,
    example_inputs,
    fold_batch_norm,
    network_cost,
    relative_difference,
)
from distill_depth.progress import say

CALIBRATION_FRAMES = 64
CALIBRATION_BYTES = 500_000_000
SCORED_FRAMES = 300


def export(
    model: Model,
    out: PathLike,
    *,
    size: tuple[int, int] | str | None = None,
    fov: float | None = None,
    intrinsics: Intrinsics | None = None,
    bare: bool = False,
    int8: bool = False,
    data: Any = None,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Write `out`, which takes uint8 RGB (B, H, W, 3) and gives float32 metres (B, H, W).

    `size`, as (height, width) or "WIDTHxHEIGHT", makes every shape static. `fov` or `intrinsics`
    names the camera that the file is for. `bare` writes the network alone, for NPUs and mobile
    runtimes. `int8` calibrates on the training frames of `data`.
    Returns the file's facts, with its largest relative `difference` from torch and, for int8,
    the validation scores before and after.
    """
    out = claim_file(out, [".onnx"], [b"distill-depth"])
    if int8 != (data is not None):
        raise UserError("--int8 and --data go together: int8 is calibrated on training frames.")
    if bare and int8:
        raise UserError("--bare is for a device's own compiler, so leave int8 to that.")
    static = None if size is None else _picture_size(size)
    if dataset := open_data(data, depth_scale) if int8 else None:
        say_conventions(dataset, ["train"])
    source = _exportable(model)
    card = _card_for(source.card, static, fov, as_camera(intrinsics))

    factor = 1.0 if card.relative else float(depth_factor(card.focal, source.card.focal))
    factor /= source.card.size[1] / card.size[1]  # a narrower input has taken up this much
    deploy = Bare if bare else partial(Deployed, static=bool(static))
    reference = deploy(source.network, card.size, factor).eval()
    folded = fold_batch_norm(source.network, example_inputs(card, source.device)[:1])
    graph = to_onnx(deploy(folded, card.size, factor), static or (480, 640))
    if bare:
        to_opset_17(graph)
        static, card = card.size, card.model_copy(update={"interval": None})
    cost = network_cost(source.network, card)
    notes = ExportNotes(
        card=card,
        picture_size=static,
        bare=bare,
        opset=BARE_OPSET if bare else OPSET,
        parameters=cost["parameters"],
        macs=cost["macs"],
    )
    with replacing(out) as scratch:
        _save(graph, notes, scratch)
        report: dict[str, Any] = {"difference": _check(scratch, reference, static)}
        if dataset is not None:
            report["int8"] = _to_int8(graph, notes, scratch, dataset)
    fov = card.focal and fov_from_focal(card.focal)
    facts = {"opset": notes.opset, "size": card.size, "picture_size": static, "fov": fov}
    facts["left_out"] = list(_left_out(source.card, bare))
    return {"file": out, "file_bytes": out.stat().st_size, **facts, **report}


def _left_out(card: ModelCard, bare: bool) -> Iterator[str]:
    if card.depth_input == "optional":
        yield "the depth encoder"
    yield "anchoring to measured depth and steadying video, which this library does around it"
    if bare:
        yield "resizing, and the exponential that makes metres"
    if bare or card.interval is None:
        yield "intervals and the flag for unfamiliar pictures"


def why_not_exportable(model: Predictor) -> str | None:
    if not isinstance(model, NetworkPredictor):
        return f"Only a run folder or checkpoint can be exported, not {model.name}."
    if model.network.base is not None:
        return (
            f"{model.name} holds a published model, which is too large for a device. "
            "Export a student of it."
        )
    if model.card.depth_input == "required":
        return (
            "This model needs measured depth as an input, and an exported file takes only a "
            "picture. Export a student of it, or `adapt` it first."
        )
    return None


def _exportable(model: Model) -> NetworkPredictor:
    source = load(model, "cpu")
    if reason := why_not_exportable(source):
        raise UserError(reason)
    assert isinstance(source, NetworkPredictor)
    if source.device.type != "cpu":
        raise UserError(f"To export {source.name}, give its path, or load it on the CPU.")
    return source


def _picture_size(size: tuple[int, int] | str) -> tuple[int, int]:
    try:
        height, width = map(int, size.lower().split("x")[::-1] if isinstance(size, str) else size)
    except ValueError:
        raise UserError(f"--size is WIDTHxHEIGHT in pixels, as in 640x480, not {size}.") from None
    check_pixels(f"--size {width}x{height}", height * width)
    if min(height, width) < max(16, height / 16, width / 16):
        raise UserError(f"--size {width}x{height} is under 16 pixels, or past 16 to 1.")
    return height, width


def _card_for(
    card: ModelCard,
    static: tuple[int, int] | None,
    fov: float | None,
    camera: Camera | None,
) -> ModelCard:
    """The card of a file that is made for this picture size and camera."""
    size: Sequence[float] | None = static
    if camera and size is None and camera.width and camera.height:
        size = camera.height, camera.width
    elif camera and size is None:
        size = _picture_size((round(2 * (camera.cy or 0)), round(2 * (camera.cx or 0))))
        say(f"From their centre, the intrinsics are for {size[1]}x{size[0]}. If not, give --size.")
    if camera and camera.distortion:
        say(
            "The file does not undo the lens's distortion. Undistort the pictures that it is given."
        )
    focal = stated_focal([round(side) for side in size or (1, 1)], fov=fov, camera=camera)
    changes: dict[str, Any] = {"depth_input": "never", "narrowest": 1.0}
    size = size or (1, card.picture_aspect)
    narrower = narrowing(card, size, focal)
    if elongation(card, size) != 1 or narrower != 1:
        changes |= {"size": network_size(card, size, narrower), "aspect": size[1] / size[0]}
    if focal and card.focal and not card.relative:
        factor = depth_factor(focal, card.focal)
        scaled = card.depth_range and tuple(end * factor for end in card.depth_range)
        changes |= {"focal": focal, "depth_range": scaled}
    elif focal:
        say("This model is relative or has no known camera, so its output is not rescaled.")
    return card.model_copy(update=changes)


def _save(graph: onnx.ModelProto, notes: ExportNotes, path: Path) -> None:
    onnx.helper.set_model_props(graph, notes.properties())
    onnx.checker.check_model(graph)
    onnx.save(graph, path)


@torch.no_grad()
def _check(path: Path, reference: Deployed, static: tuple[int, int] | None) -> float:
    """Compare the file with torch; a dynamic one also in a batch, far from its traced size."""
    sessions = {
        runtime: open_session(path, runtime, batch=None) for runtime in installed_runtimes()
    }
    worst = dict.fromkeys(sessions, 0.0)
    metres = torch.exp if isinstance(reference, Bare) else torch.as_tensor
    for batch, size in [(1, static)] if static else [(1, (480, 640)), (2, (751, 1003))]:
        image = reference.example(size, batch)
        expected = metres(reference(image)[0])
        for runtime, session in sessions.items():
            exported = metres(torch.from_numpy(session.run(image.numpy())[0]))
            assert exported.dtype == expected.dtype
            worst[runtime] = max(worst[runtime], relative_difference(exported, expected))
    for runtime, difference in worst.items():
        if difference > TOLERANCE:
            raise UserError(
                f"On {runtime} the file differs from torch by {difference:.2%}, so it is not kept."
            )
    return max(worst.values())


def _to_int8(
    graph: onnx.ModelProto, notes: ExportNotes, path: Path, dataset: DataSet
) -> dict[str, Any]:
    """Replace the float file at `path`, and measure what that costs on frames it has not seen."""
    held_out = spread(dataset.split("val"), SCORED_FRAMES)
    before = summarise(score_frames(ExportedPredictor(path), dataset, held_out))
    height, width = notes.card.size
    size = notes.picture_size or (4 * height, 4 * width)
    affordable = max(CALIBRATION_BYTES // (3 * size[0] * size[1]), 4)
    pictures = [
        cv2.resize(frame.read().rgb, size[::-1], interpolation=cv2.INTER_AREA)
        for frame in spread(dataset.split("train"), min(CALIBRATION_FRAMES, affordable))
    ]
    graph, layers, int8_layers = quantise(graph, pictures)
    notes = notes.model_copy(update={"precision": "int8"})
    _save(graph, notes, path)
    after = summarise(score_frames(ExportedPredictor(path), dataset, held_out))
    after |= {"images": len(held_out), "same_recording": dataset.same_recording}
    notes.card = notes.card.model_copy(update={"scores": after})
    _save(graph, notes, path)
    counts = {"layers": layers, "int8_layers": int8_layers}
    return {"images": len(held_out), "fp32": before, "int8": after, **counts}
