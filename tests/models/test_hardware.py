import copy

import pytest
import torch
from timm.models.vision_transformer import Block
from torch import nn

import distill_depth as dd
from distill_depth import UserError
from distill_depth.models.cpu_training import speed_up_layers
from distill_depth.models.hardware import pick_device
from distill_depth.models.teaching import TeachingPrecision


def test_matrix_products_give_the_convolutions_values_and_gradients():
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Conv2d(3, 6, 1), nn.Conv2d(6, 6, 5, 2, 2, groups=6), nn.Conv2d(6, 5, 1, stride=2)
    )
    fast, image = copy.deepcopy(plain), torch.rand(2, 3, 5, 7)
    speed_up_layers(fast)
    assert not any(type(layer) is nn.Conv2d for layer in fast)
    for network in (plain, fast):
        network(image).square().sum().backward()
    torch.testing.assert_close(fast(image), plain(image))
    torch.testing.assert_close(fast[0].weight.grad, plain[0].weight.grad)


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "cpu:x"])
def test_a_missing_device_is_refused_with_those_that_exist(name):
    with pytest.raises(UserError, match=r"Available: .*cpu"):
        pick_device(name)


def test_folding_frozen_norms_changes_no_output_and_no_stored_weight():
    torch.manual_seed(0)
    network = dd.DepthNetwork(dd.load_recipe("micro").model)
    image = torch.rand(2, 3, 48, 64)
    network(image)  # so that the statistics are not the trivial ones
    network.encoder.freeze(2)
    plain = copy.deepcopy(network.train())
    speed_up_layers(network)
    assert [stage[0][0].folded is not None for stage in network.encoder.stages] == [
        True,
        True,
        False,
        False,
    ]
    torch.testing.assert_close(network(image), plain(image))
    torch.testing.assert_close(network.state_dict(), plain.state_dict())


@pytest.mark.parametrize("int8", [False, True])
def test_teaching_precision_stays_near_fp32(int8):
    torch.manual_seed(0)
    block, tokens = Block(384, 6, qkv_bias=True).eval(), torch.randn(2, 30, 384)
    tokens[:, 0] *= 100
    precision = TeachingPrecision(torch.device("cpu"), int8)
    exact, fast = (each - tokens for each in (block(tokens), precision(block, tokens)))
    error = (fast - exact).norm() / exact.norm()
    assert error < 0.03 and (error > 0) == bool(precision.amp or precision.int8)
