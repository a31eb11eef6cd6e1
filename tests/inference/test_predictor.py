import math

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import distill_depth as dd
from distill_depth.camera import network_size
from distill_depth.card import ModelCard
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.io.colours import Preview, colourise
from distill_depth.models.checkpoint import load_checkpoint
from distill_depth.models.optimising import count_parameters, fold_batch_norm, network_cost
from distill_depth.models.resampling import enlarge, shrink

BLACK = np.zeros((48, 64, 3), np.uint8)


def shrunk(rgb, size):
    return shrink(torch.from_numpy(rgb)[None], size)[0].permute(1, 2, 0).numpy() * 255


@pytest.mark.parametrize("factor", [1, 2, 4, 7, 12])
def test_shrinking_by_a_whole_factor_is_the_block_mean(factor):
    rgb = np.random.default_rng(factor).integers(0, 256, (6 * factor, 8 * factor, 3), np.uint8)
    means = rgb.reshape(6, factor, 8, factor, 3).mean((1, 3))
    np.testing.assert_allclose(shrunk(rgb, (6, 8)), means, atol=1e-3)


def test_fine_texture_in_a_large_photo_does_not_alias():
    noise = np.random.default_rng(0).integers(0, 256, (4000, 6000, 3), np.uint8)
    assert shrunk(noise, (107, 160)).std() < noise[0].std() / 11


@pytest.mark.parametrize("seed", range(8))
def test_enlarging_is_opencvs_bilinear_resize(seed):
    random = np.random.default_rng(seed)
    depth = random.random(random.integers(1, 40, 2), np.float32)
    height, width = random.integers(1, 200, 2).tolist()
    ours = enlarge(torch.from_numpy(depth)[None, None], height, width)[0]
    np.testing.assert_allclose(ours, cv2.resize(depth, (width, height)), atol=1e-4)


def test_the_network_keeps_the_pictures_aspect():
    card = ModelCard(size=(120, 160))
    assert network_size(card, (1080, 1920)) == (90, 160)
    assert network_size(card, (640, 480)) == (213, 160)
    assert network_size(card, (481, 637)) == (120, 160)
    assert network_size(ModelCard(size=(224, 224), aspect=4 / 3), (480, 640)) == (224, 224)


def test_depth_grows_with_the_focal_length(painted):
    model = painted()
    assert model.predict(BLACK)[0, 0] == 1
    assert model.predict(BLACK, fov=90)[0, 0] == pytest.approx(0.5 / 0.8)
    assert model.predict(BLACK, intrinsics=(128, 128, 32, 24))[0, 0] == pytest.approx(2 / 0.8)
    assert painted(relative=True).predict(BLACK, fov=90)[0, 0] == 1
    assert painted(focal=None).predict(BLACK, fov=90)[0, 0] == 1


def test_depth_input_reaches_the_network_as_its_own_camera_would_see_it(painted):
    model = painted(depth_input="optional")
    model.predict(BLACK, np.array([[4, math.nan, -1, math.inf]]), focal=1.6)
    assert model.given.tolist() == [[2, 0, 0, 0]]


@pytest.mark.parametrize(
    ("card", "arguments", "cause"),
    [
        ({}, {"rgb": BLACK / 255}, "uint8"),
        ({}, {"rgb": BLACK[..., 0]}, "shape"),
        ({}, {"rgb": BLACK[:2]}, "16 to 1"),
        ({"relative": True}, {"depth": np.ones((4, 4))}, "is relative"),
        ({"depth_input": "required"}, {}, "needs measured depth"),
        ({"depth_input": "optional"}, {"depth": np.ones((4, 4), np.uint16)}, "float metres"),
        ({}, {"fov": 60, "focal": 1}, "once"),
        ({}, {"focal": 518}, "divided by"),
        ({}, {"intrinsics": (0.8, 0.8, 0.5, 0.5)}, "in pixels"),
    ],
)
def test_bad_arguments_name_their_cause(painted, card, arguments, cause):
    with pytest.raises(dd.UserError, match=cause):
        painted(**card).predict(**{"rgb": BLACK, **arguments})


def test_folding_removes_batch_norm_and_keeps_the_output(checkpoint):
    network = load_checkpoint(checkpoint).network
    image = torch.rand(2, 3, 48, 64)
    network.train()(image * 3)
    folded = fold_batch_norm(network, [image])
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(image), network.eval()(image), rtol=1e-4, atol=0)


def test_a_convolution_that_also_feeds_a_skip_is_not_folded():
    class Forked(nn.Sequential):
        def forward(self, image):
            return (features := self[0](image)) + self[1](features)

    network = Forked(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2)).eval()
    network[1].running_mean += 1
    image = torch.rand(1, 3, 4, 4)
    torch.testing.assert_close(fold_batch_norm(network, [image])(image), network(image))


def test_an_unoptimised_predictor_follows_training_and_leaves_it_alone(checkpoint, blotches):
    network, card, _ = load_checkpoint(checkpoint)
    predictor = NetworkPredictor(network.train(), card, optimise=False)
    rgb, identity = blotches(90, 120), predictor.identity
    before = predictor.predict(rgb)
    np.testing.assert_allclose(before, dd.load(checkpoint).predict(rgb), rtol=1e-3)
    assert network.training and predictor.identity == identity == dd.load(checkpoint).identity
    network.typical_log_depth += math.log(2)
    np.testing.assert_allclose(predictor.predict(rgb), 2 * before, rtol=1e-5)
    assert predictor.identity != identity


def test_cost_of_a_convolution_and_of_attention():
    class Attending(nn.Conv2d):
        def forward(self, image):
            tokens = super().forward(image).flatten(2).transpose(1, 2)[:, None].contiguous()
            return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)

    network = Attending(3, 8, 2, stride=2)
    assert count_parameters(network) == 3 * 8 * 4 + 8
    assert (
        network_cost(network, ModelCard(size=(8, 10)))["macs"] == 20 * 3 * 8 * 4 + 2 * 20 * 20 * 8
    )


def test_near_is_red_far_is_blue_and_holes_are_black():
    hole, nearer, near, far, farther = colourise(np.array([[0, 0.1, 1, 3, 900]]), 1, 3)[0].tolist()
    assert hole == [0, 0, 0] and nearer == near and farther == far
    assert np.argmax(near) == 0 and np.argmax(far) == 2


@pytest.mark.parametrize("size", [(2, 3), (48, 64), (1080, 1920)])
def test_a_legend_fits_any_picture(size):
    assert Preview(2, 2, size[1])(np.full(size, 2, np.float32)).shape == (*size, 3)
