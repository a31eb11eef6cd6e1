import copy

import pytest
import torch
from torch import nn

from distill_depth import UserError
from distill_depth.models.hardware import pick_device, use_matrix_products


def test_matrix_products_give_the_convolutions_values_and_gradients():
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Conv2d(3, 6, 1), nn.Conv2d(6, 4, 1, groups=2), nn.Conv2d(4, 5, 1, stride=2)
    )
    fast, image = copy.deepcopy(plain), torch.rand(2, 3, 5, 7)
    use_matrix_products(fast)
    assert [type(layer) is nn.Conv2d for layer in fast] == [False, True, False]
    for network in (plain, fast):
        network(image).square().sum().backward()
    torch.testing.assert_close(fast(image), plain(image))
    torch.testing.assert_close(fast[0].weight.grad, plain[0].weight.grad)


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "cpu:x"])
def test_a_missing_device_is_refused_with_those_that_exist(name):
    with pytest.raises(UserError, match=r"Available: .*cpu"):
        pick_device(name)
