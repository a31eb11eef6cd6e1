"""A program that uses the library, and fails if that changes anything of its own."""

import ctypes
import gc
import importlib
import logging
import random
import sys
import warnings

import numpy as np
import torch

import distill_depth as dd


def state():
    return {
        "generators": (random.getstate(), np.random.get_state()[1].tolist()),
        "torch's generator": torch.get_rng_state().tolist(),
        "filters": list(warnings.filters),
        "levels": [
            logging.getLogger(name).level for name in ("timm.models._builder", "torch.onnx")
        ],
        "disabled": logging.root.manager.disable,
        "collector": gc.get_threshold(),
    }


def refuse(name, *more, load=ctypes.CDLL, **options):
    assert name is not None, "the allocator was tuned"
    return load(name, *more, **options)


# What other libraries do as they are imported is their own affair.
for library in (
    "matplotlib.figure",
    "onnxscript",
    "openvino",
    "timm",
    "torch._dynamo",
    "kornia",
    "rich.console",
    "ruamel.yaml",
    "scipy.special",
):
    importlib.import_module(library)
logging.disable(logging.DEBUG)
before, ctypes.CDLL = state(), refuse
settings = ["model.encoder=test_resnet", "model.pretrained=false", "validations=1"]
run = dd.train_student("synthetic:4", sys.argv[1], recipe="micro", steps=2, overrides=settings)
dd.evaluate(run, "synthetic:4")
dd.export(run, f"{run}.onnx")
sys.exit(", ".join(name for name, value in state().items() if value != before[name]) or 0)
