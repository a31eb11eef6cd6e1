"""From a torch network to one self-contained ONNX graph: bytes in, metres out."""

import inspect
import io
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import onnx
import onnxruntime
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from distill_depth import __version__
from distill_depth.card import ModelCard
from distill_depth.errors import UserError
from distill_depth.inference.predictor import ERROR_OUTPUTS
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import example_inputs
from distill_depth.models.resampling import enlarge, shrink
from distill_depth.progress import hushing

OPSET, BARE_OPSET = 18, 17
_PLAIN = re.compile(
    r"torch\.nn|distill_depth\.models\.(network|parts|edges|error_model|encoders\.(pre|scr)|decoders\.add)"
    r"|timm\.layers\.(norm_act|activations|drop)|timm\.models\.(_?efficientnet|mobilenetv3|_features)"
)


class Deployed(nn.Module):
    """uint8 RGB (B, H, W, 3) to metres (B, H, W), with the network at one fixed `size`.

    An error model's maps (B, h, w, C) follow.
    """

    def __init__(
        self,
        network: DepthNetwork,
        size: tuple[int, int],
        factor: float = 1.0,
        static: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.size, self.factor, self.static = network, size, factor, static
        self.names = ["depth", *ERROR_OUTPUTS * (network.errors is not None)]

    def example(self, size: tuple[int, int], batch: int) -> Tensor:
        """A blotchy, noisy input that is always the same."""
        blotches = example_inputs(ModelCard(size=size), torch.device("cpu"))[0].permute(0, 2, 3, 1)
        noise = torch.rand(batch, *size, 3, generator=torch.Generator().manual_seed(0))
        return (215 * blotches + 40 * noise).byte().contiguous()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        _, height, width, _ = image.shape
        # TensorRT takes uint8 only straight into a Cast; elsewhere it is quicker to sample first.
        small = shrink(image.float() if self.static else image, self.size)
        depth, *more = self.network.named(self.network.run(small), self.names).values()
        return enlarge(depth * self.factor, height, width), *(x.permute(0, 2, 3, 1) for x in more)


class Bare(Deployed):
    """Float colours (1, 3, h, w) from 0 to 1 to log depth (1, 1, h', w'), and nothing else."""

    def __init__(self, network: DepthNetwork, size: tuple[int, int], factor: float = 1.0) -> None:
        super().__init__(network, size, factor, static=True)
        self.names = ["depth"]

    def example(self, size: tuple[int, int], batch: int) -> Tensor:
        return super().example(self.size, batch).permute(0, 3, 1, 2).contiguous() / 255

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return (self.network.run(image, log=True).depth + math.log(self.factor),)


def to_onnx(deployed: Deployed, picture_size: tuple[int, int]) -> onnx.ModelProto:
    """Trace at `picture_size`, which is the graph's only size if `deployed` is static."""
    example = deployed.example(picture_size, 1 if deployed.static else 2)
    free = {} if deployed.static else {0: "batch", 1: "height", 2: "width"}
    names = {"input_names": ["image"], "output_names": deployed.names, "opset_version": OPSET}
    export: Any = partial(torch.onnx.export, deployed.eval(), (example,), **names)  # type: ignore[arg-type]
    with hushing("torch.onnx"), hushing("onnxscript"), hushing("onnx_ir"):
        if _is_traceable(deployed.network):
            axes = {name: {0: "batch"} for name in deployed.names} | {"image": free, "depth": free}
            export(buffer := io.BytesIO(), dynamo=False, dynamic_axes=axes if free else None)
            model = onnxscript.optimizer.optimize(onnx.load_model_from_string(buffer.getvalue()))
        else:
            try:
                model = export(dynamic_shapes=(free,) if free else None, verbose=False).model_proto
            except torch.onnx.OnnxExporterError as error:
                cause = str(error.__cause__ or error).strip().splitlines()[0]
                raise UserError(f"This network cannot be written as ONNX: {cause}") from error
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


def _is_traceable(network: nn.Module) -> bool:
    """torch's older exporter is twenty times as fast, and is right for the students' layers."""
    homes = {type(layer).__module__ for layer in network.modules()}
    is_there = "dynamo" in inspect.signature(torch.onnx.export).parameters
    return is_there and all(map(_PLAIN.match, homes))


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


def to_opset_17(model: onnx.ModelProto) -> None:
    """Before version 10, TensorRT ignores what opset 18 moved from attributes to inputs."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum" and node.input[1:]:
            axes = onnx.numpy_helper.to_array(stored[node.input.pop()]).tolist()
            node.attribute.append(onnx.helper.make_attribute("axes", axes))
        # The rest of what is new has its default value, or the check against torch will fail.
        known = onnx.defs.get_schema(node.op_type, BARE_OPSET).attributes
        kept = [attribute for attribute in node.attribute if attribute.name in known]
        del node.attribute[:]
        node.attribute.extend(kept)
    used = {name for node in graph.node for name in node.input}
    tensors = [tensor for name, tensor in stored.items() if name in used]
    model.CopyFrom(with_graph(model, graph.node, graph.input, graph.output, tensors))
    next(each for each in model.opset_import if not each.domain).version = BARE_OPSET
