"""From a torch network to one self-contained ONNX graph: bytes in, metres out."""

import base64
import json
from collections.abc import Sequence

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from distill_depth import __version__
from distill_depth.camera import fov_from_focal
from distill_depth.errors import UserError
from distill_depth.inference.backends.exported import MEMORY_KEY, METADATA_KEY, ExportNotes
from distill_depth.models.resampling import enlarge, shrink
from distill_depth.progress import hushing

OPSET = 18
MOST_MEMORY_BYTES = 2_500_000
"""About 10,000 pictures. A larger record of them would outweigh a small network."""


class Deployed(nn.Module):
    """uint8 RGB (B, H, W, 3) to metres (B, H, W), with the network at one fixed `size`."""

    def __init__(
        self, network: nn.Module, size: tuple[int, int], factor: float = 1.0, static: bool = False
    ) -> None:
        super().__init__()
        self.network, self.size, self.factor, self.static = network, size, factor, static

    def forward(self, image: Tensor) -> Tensor:
        _, height, width, _ = image.shape
        # TensorRT takes uint8 only straight into a Cast; elsewhere it is quicker to sample first.
        small = shrink(image.float() if self.static else image, self.size)
        return enlarge(self.network(small) * self.factor, height, width)


def to_onnx(deployed: Deployed, picture_size: tuple[int, int]) -> onnx.ModelProto:
    """Trace at `picture_size`, which is the graph's only size if `deployed` is static."""
    example = torch.zeros(1 if deployed.static else 2, *picture_size, 3, dtype=torch.uint8)
    free = None if deployed.static else ({0: "batch", 1: "height", 2: "width"},)
    try:
        with hushing("torch.onnx"), hushing("onnxscript"), hushing("onnx_ir"):
            program = torch.onnx.export(
                deployed.eval(),
                (example,),
                input_names=["image"],
                output_names=["depth"],
                dynamic_shapes=free,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"This network cannot be written as ONNX: {cause}") from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # These hold stack traces, with the paths of this machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    # Opset 18 needs no newer file format, and older runtimes refuse one.
    model.ir_version = 8
    model.producer_name, model.producer_version = "distill-depth", __version__
    _fold_constants(model)
    return model


def _fold_constants(model: onnx.ModelProto) -> None:
    """Store what does not depend on the picture.

    The exporter leaves large constants to the runtime, such as a transformer's resampled position
    table, and OpenVINO resamples that unlike torch.
    """
    graph = model.graph
    known = {"", *(tensor.name for tensor in graph.initializer)}
    constant, varying = [], []
    for node in graph.node:
        if known.issuperset(node.input):
            known.update(node.output)
            constant.append(node)
        else:
            varying.append(node)
    needed = {name for node in varying for name in node.input}
    names = [name for node in constant for name in node.output if name in needed]
    if not names:
        return
    inputs = {name for node in constant for name in node.input}
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    sources = [tensor for tensor in graph.initializer if tensor.name in inputs]
    values = bare_session(with_graph(model, constant, [], outputs, sources)).run(None, {})
    stored = [tensor for tensor in graph.initializer if tensor.name in needed]
    stored += map(onnx.numpy_helper.from_array, values, names)
    model.CopyFrom(with_graph(model, varying, graph.input, graph.output, stored))


def with_graph(
    model: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    tensors: Sequence[onnx.TensorProto],
) -> onnx.ModelProto:
    """Another graph under the header of `model`."""
    graph = onnx.helper.make_graph(nodes, "depth", inputs, outputs, tensors)
    header = {
        key: getattr(model, key) for key in ("ir_version", "producer_name", "producer_version")
    }
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, **header)


def bare_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """For running part of a graph a few times."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def describe(model: onnx.ModelProto, notes: ExportNotes) -> None:
    """Store `notes`, and beside them the main facts in plain keys for other programs."""
    card = notes.card
    camera = card.focal and {"fx_over_width": card.focal, "fov": fov_from_focal(card.focal)}
    properties = {
        "input": "uint8 RGB (batch, height, width, 3)",
        "units": "relative inverse depth" if card.relative else "metres",
        "camera": json.dumps(camera),
        "depth_range": json.dumps(card.depth_range),
        "scores": json.dumps(card.scores),
        "opset": str(OPSET),
        METADATA_KEY: notes.model_dump_json(),
    }
    if 0 < len(card.memory) <= MOST_MEMORY_BYTES:
        properties[MEMORY_KEY] = base64.b64encode(card.memory).decode()
    onnx.helper.set_model_props(model, properties)
