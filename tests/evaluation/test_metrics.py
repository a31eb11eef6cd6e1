import math
from statistics import fmean, pstdev

import numpy as np
import pytest
from scoring_helpers import Answers, fixed_data

import distill_depth as dd
from distill_depth.evaluation.metrics import METRICS, depth_metrics
from distill_depth.evaluation.protocols import PROTOCOLS


def test_metrics_worked_by_hand():
    # Ratios 1, 1.25, 2 and 1/2. Exactly 1.25 fails delta1, and 2 is past 1.25 ** 3 = 1.953.
    found = depth_metrics(np.array([1, 5, 4, 2.0]), np.array([1, 4, 2, 4.0]))
    assert (found["delta1"], found["delta2"], found["delta3"]) == (0.25, 0.5, 0.5)
    assert found["abs_rel"] == pytest.approx((0.25 + 1 + 0.5) / 4)
    assert found["sq_rel"] == pytest.approx((0.25 + 2 + 1) / 4)
    assert (found["rmse"], found["mae"]) == (1.5, 1.25)
    assert found["log10"] == pytest.approx(math.log10(5) / 4)
    assert tuple(found) == (*METRICS, "bias")


@pytest.mark.parametrize("seed", range(5))
def test_log_metrics_match_plain_python_and_silog_ignores_scale(seed):
    prediction, truth = np.random.default_rng(seed).uniform(0.1, 80, (2, 500)).astype(np.float32)
    errors = [math.log(p) - math.log(g) for p, g in zip(prediction, truth, strict=True)]
    found = depth_metrics(prediction, truth)
    assert found["rmse_log"] == pytest.approx(math.sqrt(fmean(e * e for e in errors)), 1e-5)
    assert found["silog"] == pytest.approx(100 * pstdev(errors), 1e-5)
    assert depth_metrics(7 * prediction, truth)["silog"] == pytest.approx(found["silog"], 1e-5)


def test_pictures_are_averaged_not_pooled():
    data = fixed_data(np.full((8, 8), 2.0), np.full((2, 2), 6.0))
    assert dd.evaluate(Answers(2), data)["rmse"] == pytest.approx((0 + 4) / 2)


@pytest.mark.parametrize(
    ("name", "size", "window"),
    [
        ("nyu", (480, 640), (45, 471, 41, 601)),
        ("nyu", (240, 320), (22, 235, 20, 300)),
        ("kitti", (375, 1242), (153, 371, 44, 1197)),
        ("fastdepth", (250, 333), (11, 239, 14, 318)),
        ("shaffer-lassen", (256, 341), (16, 240, 58, 282)),
        ("full", (30, 50), (0, 30, 0, 50)),
    ],
)
def test_a_protocol_scores_its_window_and_nothing_else(name, size, window):
    assert PROTOCOLS[name].window(*size) == window
    truth = np.full(size, 9.0)
    truth[window[0] : window[1], window[2] : window[3]] = 2
    assert dd.evaluate(Answers(2), fixed_data(truth), protocol=name)["rmse"] == 0


def test_fastdepth_scores_at_224():
    assert PROTOCOLS["fastdepth"].crop(np.ones((480, 640), np.float32)).shape == (224, 224)


def test_range_is_strict_for_truth_and_clamps_predictions():
    truth = np.tile([9.0, 10.0, 0.0, 40.0], (48, 16))
    assert dd.evaluate(Answers(50), fixed_data(truth, protocol="nyu"))["rmse"] == 1
    unasked = dd.evaluate(Answers(50), fixed_data(truth))
    assert unasked["protocol"] == "full"
    assert unasked["mae"] == pytest.approx((41 + 40 + 10) / 3)


@pytest.mark.parametrize("answer", [math.nan, math.inf, -math.inf, -3, 0])
def test_a_broken_prediction_scores_badly_and_finitely(answer):
    result = dd.evaluate(Answers(answer), fixed_data(np.full((4, 4), 2.0)))
    assert result["delta3"] == 0
    assert all(math.isfinite(result[metric]) for metric in METRICS)


@pytest.fixture
def ramp():
    return np.random.default_rng(0).uniform(1, 9, (12, 16))


def test_alignment_is_explicit_and_stated(ramp):
    assert dd.evaluate(Answers(3 * ramp), fixed_data(ramp))["abs_rel"] == pytest.approx(2)
    result = dd.evaluate(Answers(3 * ramp), fixed_data(ramp), align="median")
    assert result["abs_rel"] < 1e-6
    assert "does not test metres" in result["notes"][0]
    shifted = Answers(1 / (2 / ramp + 0.3))
    assert dd.evaluate(shifted, fixed_data(ramp), align="median")["abs_rel"] > 0.1
    assert dd.evaluate(shifted, fixed_data(ramp), align="inverse")["abs_rel"] < 1e-5


def test_a_relative_model_is_fitted_in_inverse_depth_and_never_taken_for_metres(ramp):
    model = Answers(40 / ramp + 7, relative=True)
    result = dd.evaluate(model, fixed_data(ramp))
    assert (result["align"], result["delta1"]) == ("inverse", 1)
    assert result["abs_rel"] < 1e-5
    with pytest.raises(dd.UserError, match="relative"):
        dd.evaluate(model, fixed_data(ramp), align="none")


def test_a_constant_relative_prediction_gets_the_mean_inverse_depth():
    result = dd.evaluate(Answers(5, relative=True), fixed_data([[1.0, 3.0]]))
    assert result["mae"] == pytest.approx((0.5 + 1.5) / 2)


def test_relative_truth_is_scored_without_units(ramp):
    labels = fixed_data(100 / ramp, relative=True, model_labelled=True)
    result = dd.evaluate(Answers(ramp), labels)
    assert result["rmse"] < 1e-5
    assert not result["bands"]
    assert "model-labelled" in result["notes"][0]
    assert "No figure is in metres" in result["notes"][1]


def test_mirror_averaging_cancels_a_sideways_bias():
    model, data = Answers(np.array([1.0, 3.0])), fixed_data(np.full((2, 2), 2.0))
    assert dd.evaluate(model, data)["rmse"] == 1
    assert dd.evaluate(model, data, mirror=True)["rmse"] == 0


def test_mirror_averaging_mirrors_the_depth_input_too(ramp):
    model = Answers(lambda rgb, depth: depth, depth_input="required")
    assert dd.evaluate(model, fixed_data(ramp), mirror=True)["rmse"] == 0


def test_distance_bands():
    data = fixed_data([[1.0, 1.0, 5.0, 20.0]], [[2.0, 2.0, 2.0, 2.0]])
    bands = dd.evaluate(Answers(2), data, bands=[3, 4, 10])["bands"]
    keys = ("near", "far", "images", "share", "rmse")
    assert [tuple(band[key] for key in keys) for band in bands] == [
        (0, 3, 2, 0.75, 0.5),
        (4, 10, 1, 0.125, 3),
        (10, None, 1, 0.125, 18),
    ]


def test_metrics_of_plain_arrays_leave_holes_out_and_average_over_pictures():
    truth = np.array([[[2, 2], [0, np.nan]], [[4, 4], [4, 4]]])
    scores = dd.metrics(np.full((2, 1, 1), 2.0), truth)
    assert (scores["delta1"], scores["rmse"], scores["abs_rel"]) == (0.5, 1, 0.25)
    with pytest.raises(dd.UserError, match="equal stacks"):
        dd.metrics(truth, truth[0])
