import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from distill_depth.losses import LOSSES
from distill_depth.losses.depth import trim

BUILT_IN = [name for name in LOSSES.names() if LOSSES[name].__module__.startswith("distill_depth")]
E = math.e


def picture(*values):
    return torch.tensor(values, dtype=torch.float64).view(1, 1, 1, -1)


def holed_batch(seed, holes=0.1):
    random = np.random.default_rng(seed)
    prediction, target = random.uniform(0.5, 6, (2, 3, 1, 9, 11))
    target[random.random(target.shape) < holes] = 0
    return torch.tensor(prediction), torch.tensor(target)


# The fourth pixel is a hole. The metric errors are 0.5, -2 and 0; the log errors 1, -2 and 0.
METRIC = picture(1.5, 1, 2, 9), picture(1, 3, 2, 0)
LOGS = picture(E, 1, 2, 9), picture(1, E**2, 2, 0)
BY_HAND = [
    ("l1", {}, METRIC, 2.5 / 3),
    ("l2", {}, METRIC, 4.25 / 3),
    ("smooth_l1", {}, METRIC, (0.125 + 1.5) / 3),
    ("smooth_l1", {"beta": 0.25}, METRIC, (0.375 + 1.875) / 3),
    ("huber", {}, METRIC, (0.125 + 1.5) / 3),
    ("huber", {"delta": 1.5}, METRIC, (0.125 + 1.5 * (2 - 0.75)) / 3),
    ("berhu", {}, METRIC, ((0.25 + 0.16) / 0.8 + (4 + 0.16) / 0.8) / 3),
    ("berhu", {"share": 0.5}, METRIC, (0.5 + 2.5) / 3),
    ("log_l1", {}, LOGS, 1),
    ("log_rmse", {}, LOGS, math.sqrt(5 / 3)),
    ("silog", {}, LOGS, math.sqrt(5 / 3 - 0.85 / 9)),
    ("silog", {"invariance": 0.5}, LOGS, math.sqrt(5 / 3 - 0.5 / 9)),
    # The target scales to 0, 1 and 0.5.
    ("unit_l1", {}, (picture(0.1, 0.7, 0.5, 0.9), picture(2, 6, 4, 0)), 0.4 / 3),
    # They standardise to (-1.5, 0, 1.5) and (-1.5, 1.5, 0).
    ("affine_invariant", {}, (picture(1, 2, 3, 9), picture(10, 50, 30, 0)), 0.25 * 3 / 3),
]


@pytest.mark.parametrize(("name", "options", "inputs", "expected"), BY_HAND)
def test_value_worked_out_by_hand(name, options, inputs, expected):
    assert LOSSES[name](*inputs, **options).item() == pytest.approx(expected, rel=1e-5)


def test_every_loss_has_an_independent_value():
    assert {case[0] for case in BY_HAND} | {"sobel"} == set(BUILT_IN)


@pytest.mark.parametrize("linear_range", [None, 10])
@pytest.mark.parametrize("seed", range(3))
def test_sobel_matches_scipy(seed, linear_range):
    prediction, target = holed_batch(seed, holes=0.05)
    scale = np.log if linear_range is None else lambda depth: depth / linear_range
    expected = []
    for ours, truth in zip(prediction[:, 0].numpy(), target[:, 0].numpy(), strict=True):
        counted = ndimage.binary_erosion(truth > 0, np.ones((3, 3)))
        ours, truth = scale(ours), scale(np.where(truth > 0, truth, 1))
        gaps = [abs(ndimage.sobel(ours, axis) - ndimage.sobel(truth, axis)) for axis in (0, 1)]
        expected.append(sum(gaps)[counted].mean() / 8)
    loss = LOSSES["sobel"](prediction, target, linear_range=linear_range)
    assert loss.item() == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("name", BUILT_IN)
def test_holes_neither_count_nor_get_a_gradient(name):
    prediction, target = holed_batch(0)
    loss = LOSSES[name](prediction.requires_grad_(), target)
    loss.backward()
    assert loss > 0
    assert LOSSES[name](prediction.masked_fill(target == 0, 500), target).item() == loss.item()
    assert not prediction.grad[target == 0].any()
    assert prediction.grad[target > 0].any()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_batch_of_holes_gives_zero_and_no_nan(name):
    prediction = holed_batch(1)[0].float().requires_grad_()
    loss = LOSSES[name](prediction, torch.zeros_like(prediction))
    loss.backward()
    assert loss == 0
    assert torch.equal(prediction.grad, torch.zeros_like(prediction))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_picture_without_depth_does_not_dilute_the_batch(name):
    prediction, target = holed_batch(2)
    target[2] = 0
    expected = LOSSES[name](prediction[:2], target[:2]).item()
    assert LOSSES[name](prediction, target).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"unit_l1"}))
def test_a_perfect_prediction_has_no_loss_and_a_finite_gradient(name):
    target = holed_batch(3, holes=0)[1].float()
    prediction = target.clone().requires_grad_()
    loss = LOSSES[name](prediction, target)
    loss.backward()
    assert loss < 1e-3
    assert prediction.grad.isfinite().all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_flat_target_gives_a_finite_gradient(name):
    prediction = torch.full((2, 1, 5, 5), 0.5, requires_grad=True)
    LOSSES[name](prediction, torch.full((2, 1, 5, 5), 2.0)).backward()
    assert prediction.grad.isfinite().all()


@pytest.mark.parametrize("name", ["log_l1", "log_rmse", "silog", "sobel"])
def test_log_losses_ignore_the_unit(name):
    prediction, target = holed_batch(4)
    in_millimetres = LOSSES[name](prediction * 1000, target * 1000)
    assert in_millimetres.item() == pytest.approx(LOSSES[name](prediction, target).item())


@pytest.mark.parametrize("name", ["affine_invariant", "unit_l1"])
def test_relative_losses_ignore_each_targets_scale_and_shift(name):
    prediction, target = holed_batch(5)
    scale, shift = torch.tensor([[0.1, 3, 40], [5, 0, 1]]).view(2, 3, 1, 1, 1)
    moved = (target * scale + shift) * (target > 0)
    expected = LOSSES[name](prediction, target).item()
    assert LOSSES[name](prediction, moved).item() == pytest.approx(expected, rel=1e-4)


def test_trim_drops_each_pictures_worst_measurements():
    error = torch.rand(3, 1, 120, 120, generator=torch.Generator().manual_seed(0))
    error[1] *= 100
    target = torch.ones_like(error)
    target[1, :, :60], target[2] = 0, 0
    trimmed = trim(target, error, 0.2)
    for given, kept, errors in zip(target[:2] > 0, trimmed[:2] > 0, error[:2], strict=True):
        assert kept.sum() / given.sum() == pytest.approx(0.8, abs=0.03)
        assert errors[kept].max() < errors[given & ~kept].min()
    assert not trimmed[target == 0].any()


@pytest.mark.parametrize("name", LOSSES.names())
def test_nan_and_infinity_are_holes(name):
    torch.manual_seed(0)
    prediction, target = (1 + torch.rand(2, 1, 8, 8) for _ in range(2))
    holed, marked = target.clone(), target.clone()
    holed[0, 0, :2, 0], marked[0, 0, :2, 0] = 0, torch.tensor([torch.nan, torch.inf])
    loss = LOSSES[name](prediction.requires_grad_(), marked)
    assert loss == LOSSES[name](prediction, holed)
    assert torch.autograd.grad(loss, prediction)[0].isfinite().all()
