"""What a model costs on this machine."""

import os
import platform
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distill_depth.errors import UserError, unknown_name
from distill_depth.evaluation.timing import FRAME_SIZE, resident_megabytes, time_side_by_side
from distill_depth.inference.backends.exported import ExportedPredictor
from distill_depth.inference.backends.runtimes import RUNTIMES, installed_runtimes
from distill_depth.inference.loading import is_export, load
from distill_depth.io.folders import PathLike
from distill_depth.io.threads import core_count
from distill_depth.runs import BEST


def benchmark(
    model: PathLike,
    *,
    runtimes: Sequence[str] = (),
    seconds: float = 2.0,
    device: str | None = None,
    memory: bool = True,
) -> dict[str, Any]:
    """Parameters, MACs and file size, and under `runtimes` the latency and memory on each.

    Latency is for batch 1, a 640x480 frame in and metres out. A checkpoint runs on torch and,
    exported for the purpose, on every installed ONNX runtime; `runtimes` narrows that.
    """
    for runtime in runtimes:
        if runtime not in ("torch", *RUNTIMES):
            raise unknown_name("runtime", runtime, ["torch", *RUNTIMES])
    if is_export(model) and "torch" in runtimes:
        raise UserError(f"{model} is an exported file, which torch does not run.")
    if not 0 < seconds <= 3600:
        raise UserError(f"--seconds must be above 0 and at most 3600, not {seconds}.")
    chosen = list(runtimes) or ([] if is_export(model) else ["torch"]) + installed_runtimes()
    first = load(model, device, chosen[0] if is_export(model) else None)
    size, precision = FRAME_SIZE, "fp32"
    path = Path(model).expanduser()
    weights = path / BEST if path.is_dir() else path
    file_bytes = weights.stat().st_size if weights.is_file() else None
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(first, ExportedPredictor):
            size = first.notes.picture_size or size
            precision = first.notes.precision
            sources = dict.fromkeys(chosen, (os.fspath(model), device))
        else:
            sources = {"torch": (os.fspath(model), device)} if "torch" in chosen else {}
            if others := [runtime for runtime in chosen if runtime != "torch"]:
                from distill_depth.exporting.export import export, why_not_exportable

                if runtimes or not why_not_exportable(first):
                    file = export(model, Path(scratch, "model.onnx"))["file"]
                    sources |= dict.fromkeys(others, (str(file), None))
        frame = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        depth = np.ones(size, np.float32) if first.card.depth_input == "required" else None
        predictors = {r: first if r == "torch" else load(*s, r) for r, s in sources.items()}
        calls = {runtime: partial(p.predict, frame, depth) for runtime, p in predictors.items()}
        timings: dict[str, dict[str, Any]] = time_side_by_side(calls, seconds)
        for runtime, source in sources.items() if memory else ():
            timings[runtime]["memory_mb"] = resident_megabytes(*source, runtime, size)
    facts = {**first.cost(), "file_bytes": file_bytes, "precision": precision}
    machine = {"processor": platform.machine(), "cores": core_count()}
    return {**facts, "size": first.card.size, "frame": size, **machine, "runtimes": timings}
