"""Frames and predictors whose every number a test chooses."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
from fakes import ByPicture

from distill_depth.card import ModelCard
from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.io.yaml_files import format_yaml


@dataclass(frozen=True)
class FixedFrame(Frame):
    depth: np.ndarray

    def read(self):
        return Sample(np.zeros((*self.depth.shape, 3), np.uint8), self.depth.astype(np.float32))


def fixed_data(*depths, name="fixed", **facts):
    frames = [FixedFrame(f"f{at}", None, np.asarray(depth)) for at, depth in enumerate(depths)]
    return DataSet(name, {"test": frames}, **facts)


class Answers(ByPicture):
    """Answers with a fixed map or number, or with a function of the picture and depth input."""

    identity = "answers"

    def __init__(self, answer, **card):
        self.answer, self.card = answer, ModelCard(size=(48, 64), **card)

    def depth_of(self, rgb, depth):
        answer = self.answer(rgb, depth) if callable(self.answer) else self.answer
        return np.broadcast_to(answer, rgb.shape[:2]).astype(np.float32)


def write_data(folder, names, metres=2.0, **manifest):
    """A test split of flat walls, with depth in millimetres."""
    random = np.random.default_rng(0)
    for name in names:
        for kind, picture in (
            ("rgb", random.integers(0, 256, (48, 64, 3), np.uint8)),
            ("depth", np.full((48, 64), metres * 1000, np.uint16)),
        ):
            (folder / "test" / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / "test" / kind / f"{name}.png"), picture)
    settings = {"test": "test", "depth_scale": 1000} | manifest
    (folder / "dataset.yaml").write_text(format_yaml(settings))
    return folder


def write_run(folder, metres, settings=None, frames=(), **facts):
    """A finished run whose model answers `metres` everywhere."""
    import torch

    from distill_depth.config.schema import ModelConfig
    from distill_depth.models.checkpoint import save_checkpoint
    from distill_depth.models.network import DepthNetwork

    folder.mkdir(parents=True)
    network = DepthNetwork(ModelConfig(encoder="micro", size=(48, 64), widths=(16, 16, 8, 8)))
    for parameter in network.head.parameters():
        torch.nn.init.zeros_(parameter)
    network.typical_log_depth.fill_(np.log(metres))
    save_checkpoint(folder / "best.safetensors", network, ModelCard(size=(48, 64)), frames)
    record = {"kind": "plain", "finished": True, "steps": 20, "seed": 0, "split": "a"} | facts
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "config.yaml").write_text(format_yaml(settings or {"augment": {"flip": 0.5}}))
    rows = [{"step": step, "val/delta1": step / 40, "val/rmse": 10 / step} for step in (10, 20)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"st')
    return folder
