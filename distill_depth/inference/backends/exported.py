"""Predictions from an exported file, without torch."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from distill_depth.camera import elongation, fov_from_focal
from distill_depth.card import ModelCard
from distill_depth.errors import UserError
from distill_depth.inference.backends.runtimes import open_session
from distill_depth.inference.predictor import Named, Predictor
from distill_depth.io.outputs import write_file

if TYPE_CHECKING:
    import onnx

METADATA_KEY, MEMORY_KEY = "distill_depth", "distill_depth_memory"
CALIBRATED = "model.onnx"
"""The file in a folder that `calibrate` has made of an exported model."""
MOST_MEMORY_BYTES = 2_500_000
"""About 10,000 pictures. A larger record of them would outweigh a small network."""


class ExportNotes(BaseModel):
    """What an exported file says about itself, as JSON under METADATA_KEY."""

    format: Literal[1] = 1
    card: ModelCard
    """Its size, aspect and focal are those of the camera that the file is made for."""
    picture_size: tuple[int, int] | None = None
    """The only size that the file takes, if its shapes are static."""
    bare: bool = False
    """It is the network alone: float (1, 3, h, w) colours from 0 to 1 in, log depth out."""
    opset: int = 18
    precision: Literal["fp32", "int8"] = "fp32"
    parameters: int
    macs: int

    def properties(self) -> dict[str, str]:
        """The file's metadata: these notes, and the main facts in plain keys for other programs."""
        card = self.card
        camera = card.focal and {"fx_over_width": card.focal, "fov": fov_from_focal(card.focal)}
        units = "relative inverse depth" if card.relative else "metres"
        planes = "float32 RGB from 0 to 1 (1, 3, {}, {})".format(*card.size)
        properties = {
            "input": planes if self.bare else "uint8 RGB (batch, height, width, 3)",
            "units": f"natural log of {units}" if self.bare else units,
            "camera": json.dumps(camera),
            "depth_range": json.dumps(card.depth_range),
            "interval": json.dumps(card.interval),
            "scores": json.dumps(card.scores),
            "opset": str(self.opset),
            METADATA_KEY: self.model_dump_json(),
        }
        if 0 < len(card.memory) <= MOST_MEMORY_BYTES:
            properties[MEMORY_KEY] = base64.b64encode(card.memory).decode()
        return properties


def scale_depth(graph: "onnx.GraphProto", factor: float, is_log: bool = False) -> None:
    """Multiply the metres that a graph gives, and nothing that it derives from them."""
    import onnx

    before = f"depth/{len(graph.node)}"
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [before if name == "depth" else name for name in names]
    kind, value = ("Add", math.log(factor)) if is_log else ("Mul", factor)
    constant = onnx.numpy_helper.from_array(np.array(value, np.float32), f"{before}/scale")
    graph.initializer.append(constant)
    graph.node.append(onnx.helper.make_node(kind, [before, constant.name], ["depth"]))


class ExportedPredictor(Predictor):
    """The file serves one aspect, so other pictures are padded or covered by several windows."""

    def __init__(self, path: Path, runtime: str | None = None, device: str | None = None) -> None:
        self.name, self.path, self.runtime = str(path), path, runtime or "onnxruntime"
        self._session = open_session(path, self.runtime, device)
        try:
            self.notes = ExportNotes.model_validate_json(self._session.metadata[METADATA_KEY])
        except (KeyError, ValidationError) as error:
            raise UserError(
                f"{path} was not written by `distill-depth export`, or by a newer version of it."
            ) from error
        self.outputs = self._session.outputs
        memory = base64.b64decode(self._session.metadata.get(MEMORY_KEY, ""))
        self.card = self.notes.card.model_copy(update={"memory": memory})

    @cached_property
    def identity(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def cost(self) -> dict[str, int]:
        return {"parameters": self.notes.parameters, "macs": self.notes.macs}

    def save_scaled(self, path: Path, factor: float, card: ModelCard) -> None:
        import onnx

        model = onnx.load_model_from_string(self.path.read_bytes())
        scale_depth(model.graph, factor, self.notes.bare)
        onnx.helper.set_model_props(
            model, self.notes.model_copy(update={"card": card}).properties()
        )
        write_file(path, model.SerializeToString())

    def _infer(
        self, pictures: np.ndarray, depth: np.ndarray | None, narrower: float, names: Sequence[str]
    ) -> Named:
        (rgb,) = pictures
        height, width = rgb.shape[:2]
        side = round(width * (narrower - 1) / 2)
        window = max(round(height / elongation(self.card, (height, width + 2 * side))), 1)
        top, spare = max(window - height, 0) // 2, max(window - height, 0)
        if window == height and not side:
            return {name: values[None] for name, values in self._run(rgb, names).items()}
        # On NYU a mirrored border scores well above a repeated row or plain grey.
        rgb = cv2.copyMakeBorder(rgb, top, spare - top, side, side, cv2.BORDER_REFLECT)
        return {
            name: np.ascontiguousarray(whole[None, top : top + height, side : side + width])
            for name, whole in self._run_in_windows(rgb, window, names).items()
        }

    def _run_in_windows(self, rgb: np.ndarray, window: int, names: Sequence[str]) -> Named:
        """Full-width windows that overlap by half or more, each fading towards its ends."""
        spare, width = len(rgb) - window, rgb.shape[1]
        fade = np.bartlett(window + 2)[1:-1, None, None].astype(np.float32)
        totals: Named = {}
        weight = np.zeros((len(rgb), 1, 1), np.float32)
        for top in np.linspace(0, spare, math.ceil(2 * spare / window) + 1).round().astype(int):
            for name, values in self._run(rgb[top : top + window], names).items():
                part = np.atleast_3d(cv2.resize(values, (width, window)))
                total = totals.setdefault(name, np.zeros((len(rgb), *part.shape[1:]), np.float32))
                total[top : top + window] += fade * part
            weight[top : top + window] += fade
        blended = {name: total / weight for name, total in totals.items()}
        return blended | {"depth": blended["depth"][..., 0]}

    def _run(self, rgb: np.ndarray, names: Sequence[str]) -> Named:
        size = self.notes.picture_size
        fitted = rgb
        if size is not None and size != rgb.shape[:2]:
            fitted = cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA)
        if self.notes.bare:
            planes = np.ascontiguousarray(fitted.transpose(2, 0, 1)[None], np.float32) / 255
            found = {"depth": np.exp(self._session.run(planes)[0][0, 0])}
        else:
            every = zip(self.outputs, self._session.run(fitted[None]), strict=True)
            found = {name: values[0] for name, values in every if name in names}
        if found["depth"].shape != rgb.shape[:2]:
            found["depth"] = cv2.resize(found["depth"], rgb.shape[1::-1])
        return found
