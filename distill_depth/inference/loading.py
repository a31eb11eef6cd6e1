"""From whatever names a model to its Predictor."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Union

from distill_depth.errors import UserError, not_installed
from distill_depth.inference.backends.exported import CALIBRATED, ExportedPredictor
from distill_depth.inference.predictor import Predictor
from distill_depth.io.folders import PathLike
from distill_depth.runs import BEST

if TYPE_CHECKING:
    from distill_depth.models.checkpoint import Checkpoint
    from distill_depth.models.network import DepthNetwork

Model = Union[PathLike, Predictor, "Checkpoint", "DepthNetwork"]


def is_export(model: Model) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx"


def load(
    model: Model, device: str | None = None, runtime: str | None = None, *, teaching: bool = False
) -> Predictor:
    """Open a run folder, a checkpoint, an .onnx file, `hf:NAME_OR_FOLDER` or a network in memory.

    `runtime` is "onnxruntime" (the default) or "openvino", for an exported file. `teaching` trades
    the last digits for speed, with 16-bit arithmetic where the device has it.
    """
    if isinstance(model, Predictor):
        return model
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name is not None and not name.startswith("hf:") and not Path(name).expanduser().exists():
        raise UserError(f"There is no model at {name}. Give a run folder, checkpoint or .onnx.")
    if (
        name
        and (calibrated := Path(name, CALIBRATED).expanduser()).is_file()
        and not calibrated.with_name(BEST).exists()
    ):
        name = str(calibrated)
    if name and is_export(name):
        return ExportedPredictor(Path(name).expanduser(), runtime, None if teaching else device)
    if runtime not in (None, "torch"):
        raise UserError(f"The runtime '{runtime}' is for .onnx files. Export the model first.")
    try:
        return _with_torch(model, name, device, teaching)
    except ModuleNotFoundError as error:
        raise not_installed(error) from error


def _with_torch(model: Model, name: str | None, device: str | None, teaching: bool) -> Predictor:
    if name and name.startswith("hf:"):
        from distill_depth.inference.backends.published import PublishedPredictor

        return PublishedPredictor(name.removeprefix("hf:"), device)
    from distill_depth.inference.backends.network import open_network

    return open_network(model, device, teaching)
