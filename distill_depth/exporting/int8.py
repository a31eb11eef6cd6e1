"""int8 for an exported graph, in as many layers as measurement shows to be harmless.

Quantising every layer ruins networks with depthwise convolutions, hard-swish or attention, where
a few tensors hold channels of very different sizes.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from distill_depth.exporting.graph import bare_session, with_graph
from distill_depth.inference.backends.exported import scale_depth
from distill_depth.progress import counting

ERROR_BUDGET = 0.025
"""How far int8 may move the output: the root mean square of its relative change."""
_RANKING_PICTURES = 8


class Quantised(NamedTuple):
    graph: onnx.ModelProto
    layers: int
    int8_layers: int


class _Layer(NamedTuple):
    node: onnx.NodeProto
    weight: np.ndarray
    result: str
    """The tensor that it gives, after a ReLU if only that reads it."""


def quantise(graph: onnx.ModelProto, pictures: Sequence[np.ndarray]) -> Quantised:
    """Rank layers by the harm of quantising each alone, and take as many as the budget allows."""
    layers = _find_layers(graph)
    ranges = _calibrate(graph, layers, pictures)
    exact = [_coarse(depth) for depth, *_ in _run(graph, pictures)]

    def error(chosen: Sequence[_Layer], step: int = 1) -> float:
        outputs = _run(_with_int8(graph, chosen, ranges), pictures[::step])
        changes = [
            (_coarse(depth) - truth) / np.maximum(truth, truth.mean() / 10 + 1e-12)
            for (depth, *_), truth in zip(outputs, exact[::step], strict=True)
        ]
        advance(1)
        return float(np.sqrt(np.mean(np.square(changes))))

    with counting("Choosing int8 layers", len(layers) + len(layers).bit_length()) as advance:
        step = max(len(pictures) // _RANKING_PICTURES, 1)
        # Of two equally harmful layers, the larger saves more.
        layers.sort(key=lambda layer: error([layer], step) / layer.weight.size**0.25)
        counts = range(1, len(layers) + 1)
        count = bisect.bisect(counts, ERROR_BUDGET, key=lambda first: error(layers[:first]))
    quantised = _with_int8(graph, layers[:count], ranges)
    # Rounding shifts all depths alike by about a percent, which one gain undoes.
    rounded = [_coarse(depth) for depth, *_ in _run(quantised, pictures)]
    scale_depth(quantised.graph, np.sum(exact) / (np.sum(rounded) or 1))
    return Quantised(quantised, len(layers), count)


def _coarse(depth: np.ndarray) -> np.ndarray:
    step = max(depth.shape[2] // 80, 1)
    return depth[0, ::step, ::step].copy()


def _run(graph: onnx.ModelProto, pictures: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    session = bare_session(graph)
    return (session.run(None, {"image": picture[None]}) for picture in pictures)


def _find_layers(graph: onnx.ModelProto) -> list[_Layer]:
    stored = {tensor.name: tensor for tensor in graph.graph.initializer}
    readers = defaultdict(list)
    for node in graph.graph.node:
        for name in node.input:
            readers[name].append(node)
    # The error model stays float: clipping to the calibration's range would hide what is strange.
    behind_depth = {"depth"}
    for node in reversed(graph.graph.node):
        behind_depth.update(node.input if behind_depth.intersection(node.output) else ())
    layers = []
    for node in (node for node in graph.graph.node if node.output[0] in behind_depth):
        if node.op_type in ("Conv", "MatMul") and node.input[1] in stored:
            after = readers[node.output[0]]
            last = after[0] if [reader.op_type for reader in after] == ["Relu"] else node
            if node.input[0] not in stored and len(stored[node.input[1]].dims) > 1:
                weight = numpy_helper.to_array(stored[node.input[1]])
                layers.append(_Layer(node, weight, last.output[0]))
    return layers


def _calibrate(
    graph: onnx.ModelProto, layers: Sequence[_Layer], pictures: Sequence[np.ndarray]
) -> dict[str, tuple[float, int]]:
    """The step and zero point of each tensor that goes into or comes out of a layer."""
    names = sorted({name for layer in layers for name in (layer.node.input[0], layer.result)})
    body, outputs = graph.graph, [onnx.ValueInfoProto(name=name) for name in names]
    probed = with_graph(graph, body.node, body.input, outputs, body.initializer)
    reach = [[(-tensor.min(), tensor.max()) for tensor in run] for run in _run(probed, pictures)]
    # One odd picture must not coarsen the steps for all.
    below, above = np.percentile(reach, 90, axis=0).clip(0).T
    steps = np.maximum((below + above) / 255, 1e-8)
    return {n: (float(s), round(b / s)) for n, s, b in zip(names, steps, below, strict=True)}


def _with_int8(
    graph: onnx.ModelProto, layers: Sequence[_Layer], ranges: dict[str, tuple[float, int]]
) -> onnx.ModelProto:
    """A copy with QuantizeLinear and DequantizeLinear around `layers`, which runtimes fuse."""
    nodes: list[onnx.NodeProto] = []
    added: list[onnx.TensorProto] = []

    def constant(name: str, value: np.ndarray) -> str:
        added.append(numpy_helper.from_array(value, name))
        return name

    def round_trip(tensor: str, source: str, target: str) -> None:
        step, zero = ranges[tensor]
        grid = [
            constant(f"{target}/step", np.array(step, np.float32)),
            constant(f"{target}/zero", np.array(zero, np.uint8)),
        ]
        nodes.append(helper.make_node("QuantizeLinear", [source, *grid], [f"{target}/uint8"]))
        nodes.append(helper.make_node("DequantizeLinear", [f"{target}/uint8", *grid], [target]))

    chosen = {layer.node.output[0]: layer for layer in layers}
    results = {layer.result for layer in layers}
    for original in graph.graph.node:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        name = node.output[0]
        if name in chosen:
            if node.input[0] not in results:
                round_trip(node.input[0], node.input[0], f"{name}/input")
                node.input[0] = f"{name}/input"
            whole, steps, axis = _round_weights(chosen[name])
            parts = {"int8": whole, "step": steps, "zero": np.zeros(len(steps), np.int8)}
            stored = [constant(f"{name}/weight/{part}", value) for part, value in parts.items()]
            node.input[1] = f"{name}/weight"
            nodes.append(helper.make_node("DequantizeLinear", stored, [node.input[1]], axis=axis))
        nodes.append(node)
        if name in results:
            node.output[0] = f"{name}/float"
            round_trip(name, node.output[0], name)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.graph.initializer if tensor.name in used]
    return with_graph(graph, nodes, graph.graph.input, graph.graph.output, kept + added)


def _round_weights(layer: _Layer) -> tuple[np.ndarray, np.ndarray, int]:
    """Whole numbers, the step of each output channel, and the axis of those channels."""
    weight = layer.weight
    axis = 0 if layer.node.op_type == "Conv" else weight.ndim - 1
    others = tuple(each for each in range(weight.ndim) if each != axis)
    largest = np.abs(weight).max(others, keepdims=True)
    # Without VNNI, x86 adds pairs of products in 16 bits, which eight-bit weights can overflow.
    depthwise = weight.ndim == 4 and weight.shape[1] == 1
    # A dead channel's step must stay large enough for its bias to fit in 32 bits.
    steps = np.maximum(largest, largest.max() / 1000 + 1e-12) / (127 if depthwise else 63)
    return np.rint(weight / steps).astype(np.int8), steps.ravel(), axis
