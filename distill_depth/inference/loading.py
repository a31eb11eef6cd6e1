"""From whatever names a model to its Predictor."""

import os
from pathlib import Path

from distill_depth.errors import UserError
from distill_depth.inference.predictor import Predictor

Model = str | os.PathLike[str] | Predictor


def is_export(model: Model) -> bool:
    return not isinstance(model, Predictor) and Path(model).suffix.lower() == ".onnx"


def load(model: Model, device: str | None = None, runtime: str | None = None) -> Predictor:
    """Open a run folder, a checkpoint, an exported .onnx file or `hf:NAME_OR_FOLDER`.

    `runtime` is "onnxruntime" (the default) or "openvino", for an exported file.
    """
    if isinstance(model, Predictor):
        return model
    name = os.fspath(model)
    path = Path(name).expanduser()
    if not name.startswith("hf:") and not path.exists():
        raise UserError(f"There is no model at {name}. Give a run folder, checkpoint or .onnx.")
    if is_export(path):
        from distill_depth.inference.backends.exported import ExportedPredictor

        return ExportedPredictor(path, runtime, device)
    if runtime not in (None, "torch"):
        raise UserError(f"The runtime '{runtime}' is for .onnx files. Export {name} first.")
    if name.startswith("hf:"):
        from distill_depth.inference.backends.published import HuggingFacePredictor

        return HuggingFacePredictor(name.removeprefix("hf:"), device)

    from distill_depth.inference.backends.network import TorchPredictor
    from distill_depth.models.checkpoint import load_checkpoint

    checkpoint = load_checkpoint(path)
    predictor = TorchPredictor(checkpoint.network, checkpoint.card, device)
    predictor.trained_on = checkpoint.frames
    return predictor
