"""Distil a large or privileged depth model into a small, fast one."""

import importlib
import os
from typing import Any

__version__ = "0.2.1"

# These libraries report usage by default and read the switch when they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Public names load on first use, so that `--help` and exported models never wait for torch.
_HOMES = {
    "UserError": "errors",
    "demo": "workflows",
    "train_teacher": "workflows",
    "train_student": "workflows",
    "adapt": "workflows",
    "list_names": "names",
    "label": "inference.label",
    "evaluate": "evaluation.evaluate",
    "compare": "evaluation.comparison",
    "load": "inference.loading",
    "predict": "inference.predict",
    "export": "exporting.export",
    "benchmark": "exporting.benchmark",
    "check_data": "data.checks.full",
    "prepare_data": "data.nyu.prepare",
    "download_data": "data.nyu.download",
    "data_cache": "data.cache.store",
    "reproduce": "papers.reproduce",
    "load_recipe": "config.recipes",
    "ModelConfig": "config.schema",
    "ModelCard": "card",
    "DepthNetwork": "models.network",
    "save_checkpoint": "models.checkpoint",
    "load_checkpoint": "models.checkpoint",
    "Encoder": "models.parts",
    "ENCODERS": "models.parts",
    "Decoder": "models.parts",
    "DECODERS": "models.parts",
    "LOSSES": "losses",
    "Hint": "losses",
    "HINTS": "losses",
    "TRANSFORMS": "training.batches",
    "LAYOUTS": "data.opening",
    "DataSet": "data.frames",
    "Frame": "data.frames",
    "Sample": "data.frames",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'distill_depth' has no attribute '{name}'")
    return getattr(importlib.import_module(f"distill_depth.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
