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
    "demo": "api.demo",
    "train_teacher": "api.train",
    "train_student": "api.train",
    "adapt": "api.train",
    "list_names": "api.names",
    "label": "api.label",
    "evaluate": "api.evaluate",
    "compare": "api.compare",
    "load": "inference.loading",
    "predict": "api.predict",
    "export": "api.export",
    "benchmark": "api.benchmark",
    "check_data": "api.data",
    "prepare_data": "api.data",
    "download_data": "api.data",
    "data_cache": "api.data",
    "reproduce": "api.reproduce",
    "load_recipe": "recipe_files",
    "ModelConfig": "config",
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
    "TRANSFORMS": "training.sources",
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
