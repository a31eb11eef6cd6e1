"""Muon against a singular value decomposition."""

import numpy as np
import pytest
import torch
from torch import nn

from distill_depth.training.muon import Muon, is_matrix, orthogonalised


def with_singular_values(shape, values, seed):
    random = np.random.default_rng(seed)
    left, right = (np.linalg.qr(random.normal(size=(side, len(values))))[0] for side in shape)
    return torch.tensor(left * values @ right.T, dtype=torch.float32), left, right


@pytest.mark.parametrize("scale", [1e-8, 1, 1e6])
def test_every_direction_is_kept_and_brought_near_one(scale):
    shapes = [(8, 40), (40, 8), (16, 16), (8, 9), (96, 16)]
    made = [
        with_singular_values(shape, scale * np.geomspace(1, 0.01, min(shape)), seed)
        for seed, shape in enumerate(shapes)
    ]
    for result, (_, left, right) in zip(orthogonalised([m for m, *_ in made]), made, strict=True):
        along = left.T @ result.numpy() @ right
        assert np.diag(along).min() > 0.67 and np.diag(along).max() < 1.22
        assert np.abs(along - np.diag(np.diag(along))).max() < 0.02


def test_directions_without_a_gradient_get_no_step():
    low_rank, *_ = with_singular_values((64, 200), np.array([3.0, 1.0]), 0)
    result, nothing = orthogonalised([low_rank, torch.zeros(64, 70)])
    assert torch.linalg.svdvals(result)[2] < 0.01
    assert not nothing.any()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_kernel_is_a_matrix_of_its_outputs_and_a_bad_gradient_leaves_no_trace(layout):
    weight = nn.Parameter(torch.zeros(8, 10, 3, 3).contiguous(memory_format=layout))
    muon = Muon({"kernel": weight}, 0.9)
    weight.grad = torch.full_like(weight, torch.nan)
    muon.redirect(torch.zeros(()))
    assert not muon.momenta["kernel"].any()
    gradient, left, right = with_singular_values((8, 90), np.geomspace(1, 0.1, 8), 1)
    weight.grad.copy_(gradient.view(weight.shape))
    muon.redirect(torch.ones(()))
    assert np.diag(left.T @ weight.grad.flatten(1).numpy() @ right).min() > 0.67


def test_heads_gates_and_depthwise_kernels_are_left_to_adam():
    assert is_matrix("decoder.blocks.0.weight", torch.empty(16, 16, 3, 3))
    assert not is_matrix("head.weight", torch.empty(1, 16, 3, 3))
    assert not is_matrix("blocks.0.conv_dw.weight", torch.empty(96, 1, 5, 5))
    assert not is_matrix("blocks.0.se.conv_reduce.weight", torch.empty(24, 96, 1, 1))
