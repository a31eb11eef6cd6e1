import cv2
import numpy as np
import pytest
from fakes import ByPicture

import distill_depth as dd
from distill_depth.card import ModelCard


class RedIsDepth(ByPicture):
    """Depth that a test can paint: 1 m, plus the red channel over `per_metre`."""

    def __init__(self, per_metre=50, **card):
        self.card = ModelCard(**{"size": (48, 64), "focal": 0.8, "depth_range": (1, 6), **card})
        self.per_metre, self.calls, self.given, self.stop_at = per_metre, 0, None, None

    @property
    def identity(self):
        return f"red/{self.per_metre}"

    def depth_of(self, rgb, depth):
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        self.calls, self.given = self.calls + 1, depth
        return 1 + rgb[..., 0].astype(np.float32) / self.per_metre


@pytest.fixture
def painted():
    return RedIsDepth


@pytest.fixture
def save_red():
    """Writes a plain picture with this much red."""

    def save(path, red, size=(48, 64)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix, np.full((*size, 3), (0, 0, red), np.uint8))[1])
        return path

    return save


@pytest.fixture
def blotches():
    """Makes the same smooth picture at any size."""
    seeds = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    return lambda height, width: cv2.resize(seeds, (width, height))


@pytest.fixture(scope="session")
def onnx_file(checkpoint, tmp_path_factory):
    return dd.export(checkpoint, tmp_path_factory.mktemp("export") / "student.onnx")["file"]
