import math

import numpy as np
import pytest
import torch
from fakes import ByPicture

import distill_depth as dd
from distill_depth.evaluation.sensors import given_depth
from distill_depth.inference.anchoring import anchor
from distill_depth.io.pictures import write_picture
from distill_depth.models import sparse

SIZE = (96, 128)
RAMP = np.broadcast_to(np.linspace(1, 4, SIZE[1], dtype=np.float32), SIZE).copy()
RGB = np.zeros((*SIZE, 3), np.uint8)


class TooFar(ByPicture):
    card, identity = dd.ModelCard(size=SIZE, focal=0.8), "too far"

    def depth_of(self, rgb, depth):
        return 1.5 * RAMP


def points(truth, count, seed=0):
    measured, at = (
        np.zeros_like(truth),
        np.random.default_rng(seed).choice(truth.size, count, False),
    )
    measured.flat[at] = truth.flat[at]
    return measured


def test_no_measurement_changes_nothing():
    assert np.array_equal(anchor(RAMP, np.zeros_like(RAMP)), RAMP)
    guess = torch.rand(1, 1, *SIZE)
    assert torch.equal(sparse.anchor(guess, torch.zeros_like(guess)), guess)


@pytest.mark.parametrize("count", [12, 200, 2000, RAMP.size])
def test_points_put_a_wrong_scale_right(count):
    np.testing.assert_allclose(TooFar().predict(RGB, points(RAMP, count)), RAMP, rtol=0.04)


def test_an_error_stays_on_the_surface_that_has_it():
    # A post crosses a hole. It is guessed 30% too far, and the wall behind it is right.
    truth = np.full(SIZE, 4, np.float32)
    truth[:, 56:72] = 1
    guess, measured = np.where(truth == 1, 1.3 * truth, truth), points(truth, 150)
    measured[16:80, 16:112] = 0
    row = anchor(guess, measured)[48]
    assert row[64] == pytest.approx(1, abs=0.08) and row[48] == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_wild_points_are_shrugged_off(seed):
    measured = points(RAMP, 60, seed)
    measured.flat[np.flatnonzero(measured)[::20]] *= np.array([2, 0.5, 2])
    # Believed, each would move its surroundings by a factor of two.
    np.testing.assert_allclose(anchor(1.2 * RAMP, measured), RAMP, rtol=0.1)


def test_a_sensors_zones_lie_where_its_field_of_view_says():
    # At focal 0.8, 45 degrees span 2 * 0.8 * tan(22.5) of the width, about the middle.
    centres = 0.5 + 1.6 * math.tan(math.pi / 8) * (np.arange(8) - 3.5) / 8
    zones = np.tile(1 + 3 * centres, (8, 1)).astype(np.float32)
    np.testing.assert_allclose(TooFar().predict(RGB, zones, depth_fov=45), RAMP, rtol=0.05)
    simulated = given_depth("a", dd.Sample(RGB, RAMP, 0.8), "tof")
    assert 0.6 < np.mean(simulated > 0) < 0.95
    np.testing.assert_allclose(simulated[simulated > 0], zones[simulated > 0], rtol=0.1)


def test_predict_reads_measured_depth_by_name_and_never_guesses_its_unit(tmp_path):
    write_picture(tmp_path / "rgb/a.png", RGB)
    write_picture(tmp_path / "lidar/a.png", (1000 * points(RAMP, 50)).astype(np.uint16))
    run = {"depth": tmp_path / "lidar", "format": "npy"}
    (failure,) = dd.predict(TooFar(), tmp_path / "rgb", tmp_path / "out", **run)["failed"].values()
    assert "unknown unit" in failure
    dd.predict(TooFar(), tmp_path / "rgb", tmp_path / "out", depth_scale=1000, **run)
    np.testing.assert_allclose(np.load(tmp_path / "out/a.npy"), RAMP, rtol=0.04)


def test_stops_are_counted_as_missed_and_false():
    class Fixed(TooFar):
        def depth_of(self, rgb, depth):
            return np.full(SIZE, rgb[0, 0, 0] / 10, np.float32)

    # Predicted and true metres: a hit, a miss, a false stop and two clear frames.
    cases = [(0.8, 0.7), (1.4, 0.9), (0.9, 1.2), (2, 2), (3, 2.5)]
    data = [(RGB + round(10 * own), np.full(SIZE, true, np.float32)) for own, true in cases]
    result = dd.evaluate(Fixed(), data, split="all", stop_at=1)
    assert result["stops"] == {"at": 1, "needed": 2, "missed": 1, "clear": 3, "false": 1}
    assert result["bands"][0]["bias"] == pytest.approx((0.8 / 0.7 + 1.4 / 0.9) / 2 - 1)
