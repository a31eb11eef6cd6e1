"""Distil a large or privileged depth model into a small, fast one."""

import os

import lazy_loader

from distill_depth.errors import not_installed

__version__ = "0.4.0"

# These libraries report usage by default and read the switch when they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# The names in __init__.pyi load on first use, so `--help` and exported models never wait for torch.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        raise not_installed(error) from error
