"""Running neighbouring pictures together changes no answer."""

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import distill_depth as dd
from distill_depth.card import ModelCard
from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.opening import open_as_stored
from distill_depth.evaluation.scoring import score_frames
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.io.threads import batched_alike
from distill_depth.models.network import DepthNetwork, Outputs

SIZES = [(48, 64)] * 10 + [(24, 32), (48, 64), (48, 64)]


class RedAndRight(nn.Module):
    """1 m, plus the red channel, plus 1 m in the right half. Pure green has no answer."""

    base = errors = None
    named = DepthNetwork.named

    def __init__(self):
        super().__init__()
        self.mean, self.batches = nn.Parameter(torch.ones(())), []

    def encode(self, image):
        return []

    def run(self, image, depth, maps, anchored):
        self.batches.append(len(image))
        right = torch.arange(image.shape[3]) >= image.shape[3] / 2
        return Outputs((1 + image[:, :1] + right) / (image[:, 1:2] < 1), [], None)


@pytest.fixture
def model():
    card = ModelCard(size=(48, 64), focal=1, depth_range=(1, 3))
    return NetworkPredictor(RedAndRight(), card, optimise=False)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for at, size in enumerate(SIZES):
        cv2.imwrite(tmp_path / f"photos/{at:02d}.png", np.full((*size, 3), (0, 0, 17 * at), "u1"))
    return tmp_path / "photos"


def test_large_pictures_go_in_smaller_batches():
    shapes = [(480, 640, 3)] * 9 + [(2000, 2000, 3)] * 3 + [(4000, 6000, 3)] * 2
    batches = batched_alike(shapes, 8, lambda shape: (shape, None))
    assert list(map(len, batches)) == [8, 1, 2, 1, 1, 1]


def test_predict_gives_each_picture_its_own_depth(model, photos, tmp_path):
    dd.predict(model, photos, tmp_path / "out", format="npy")
    assert model.network.batches == [8, 2, 1, 2]
    found = [np.load(file)[0, 0] for file in sorted((tmp_path / "out").rglob("*.npy"))]
    assert found == pytest.approx(1 + np.arange(13) / 15)


def test_one_bad_picture_fails_alone(model, photos, tmp_path):
    cv2.imwrite(photos / "03.png", np.full((48, 64, 3), (0, 255, 0), "u1"))
    (failed,) = dd.predict(model, photos, tmp_path / "out", format="npy")["failed"]
    assert failed.endswith("03.png") and len(list((tmp_path / "out").rglob("*.npy"))) == 12


def test_label_gives_each_picture_its_own_depth(model, photos, tmp_path):
    dd.label(model, photos, tmp_path / "out")
    assert model.network.batches == [8, 2, 1, 2]
    found = [frame.read().depth[0, 0] for frame in open_as_stored(tmp_path / "out").split("train")]
    assert found == pytest.approx(1 + np.arange(13) / 15, abs=1e-3)


class Wall(Frame):
    """Frame n has red n/15 and truth on the left only. From 3 on, the lens is twice as long."""

    def read(self):
        at, rgb = int(self.name), np.zeros((48, 64, 3), np.uint8)
        rgb[:, :32, 0] = 17 * at
        truth = np.full((48, 64), 1, np.float32)
        truth[:, 32:] = 0
        return Sample(rgb, truth, 1 if at < 3 else 2)


@pytest.mark.parametrize(("mirror", "left"), [(False, 1), (True, 1.5)])
def test_each_frame_is_scored_with_its_own_camera(model, mirror, left):
    frames = [Wall(str(at), None) for at in range(5)]
    scores = score_frames(model, DataSet("walls", {"test": frames}), frames, mirror=mirror)
    assert set(model.network.batches) == {3, 2}
    expected = (left + np.arange(5) / 15) * [1, 1, 1, 2, 2] - 1
    assert [score.metrics["mae"] for score in scores] == pytest.approx(expected, abs=1e-5)
