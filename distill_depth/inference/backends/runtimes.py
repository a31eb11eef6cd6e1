"""Running an ONNX file on onnxruntime or OpenVINO."""

import importlib.util
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distill_depth.errors import UserError, import_extra, unknown_name
from distill_depth.io.threads import core_count


class Session(NamedTuple):
    run: Callable[[np.ndarray], Sequence[np.ndarray]]
    """From the graph's one input to its `outputs`."""
    outputs: Sequence[str]
    metadata: dict[str, str]


def open_session(
    path: Path, runtime: str, device: str | None = None, batch: int | None = 1
) -> Session:
    """With a known `batch` the network's shapes are constants, which unlocks more fusions."""
    if runtime not in RUNTIMES:
        raise unknown_name("runtime", runtime, RUNTIMES)
    try:
        return RUNTIMES[runtime](path, "cpu" if device in (None, "auto") else str(device), batch)
    except UserError:
        raise
    except Exception as error:  # the runtimes' errors share no narrower base
        cause = str(error).strip().splitlines()[-1]
        raise UserError(f"{runtime} cannot open {path}: {cause}") from error


def installed_runtimes() -> list[str]:
    return [name for name in RUNTIMES if importlib.util.find_spec(name)]


def _onnxruntime(path: Path, device: str, batch: int | None) -> Session:
    import onnxruntime

    kind, _, index = device.partition(":")
    provider = f"{kind.upper()}ExecutionProvider"
    if provider not in (available := onnxruntime.get_available_providers()):
        raise UserError(f"This onnxruntime cannot use '{device}'. It has: {', '.join(available)}.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = min(core_count(), 8)
    if batch:
        options.add_free_dimension_override_by_name("batch", batch)
    # Idle workers would otherwise spin on cores that decoding and writing need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers = [(provider, {"device_id": index} if index else {})]
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
    name = session.get_inputs()[0].name
    metadata = session.get_modelmeta().custom_metadata_map
    return Session(
        lambda image: session.run(None, {name: image}),
        [each.name for each in session.get_outputs()],
        metadata,
    )


def _openvino(path: Path, device: str, batch: int | None) -> Session:
    openvino = import_extra("openvino", "openvino")
    core = openvino.Core()
    model = core.read_model(path)
    notes = model.get_rt_info()["framework"] if model.has_rt_info("framework") else {}
    # On processors with bf16 the default would be bf16, which is 6 cm coarse at 8 m.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    if batch:
        model.reshape([batch, *list(model.input().partial_shape)[1:]])
    request = core.compile_model(model, device.upper(), settings).create_infer_request()
    lock = threading.Lock()

    def run(image: np.ndarray) -> Sequence[np.ndarray]:
        with lock:
            return request.infer([image], share_inputs=image.flags.writeable).to_tuple()

    return Session(
        run,
        [each.any_name for each in model.outputs],
        {key: notes[key].astype(str) for key in notes},
    )


RUNTIMES = {"onnxruntime": _onnxruntime, "openvino": _openvino}
