import numpy as np
import pytest

import distill_depth as dd

STEP = np.where(np.arange(320) < 160, 1, 2).astype(np.float32) * np.ones((240, 1), np.float32)


def test_contrast_is_the_share_of_a_step_that_is_shown():
    assert dd.metrics(STEP, STEP)["edge_contrast"] == pytest.approx(1)
    assert dd.metrics(3 * STEP**0.25, STEP)["edge_contrast"] == pytest.approx(0.25)
    assert dd.metrics(1 / STEP, STEP)["edge_contrast"] == pytest.approx(-1)


def test_boundary_f1_needs_the_very_pixel_and_weighs_each_threshold():
    # One of the four directions has edges, so precision and recall are each a quarter.
    assert dd.metrics(STEP, STEP)["boundary_f1"] == pytest.approx(0.25)
    assert dd.metrics(np.roll(STEP, 1, 1), STEP)["boundary_f1"] == 0
    ratios = np.linspace(1.05, 1.25, 10)
    passed = ratios[ratios < 1.15].sum() / ratios.sum()
    assert dd.metrics(1 + 0.15 * (STEP - 1), STEP)["boundary_f1"] == pytest.approx(passed / 4)


def test_a_hole_is_no_edge():
    assert not {"edge_contrast", "boundary_f1"} & dd.metrics(STEP, STEP * (STEP == 1)).keys()
