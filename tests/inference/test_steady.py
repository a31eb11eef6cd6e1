import cv2
import numpy as np
import pytest

from distill_depth.data.synthetic.rooms import render_room
from distill_depth.inference.steady import Steadier

RGB, DEPTH, _ = render_room(3, (120, 200))


def test_flicker_falls_while_the_camera_pans():
    steadier, noise = Steadier(), np.random.default_rng(0).normal(0, 0.05, 20)
    errors = []
    for shift, off in enumerate(noise):
        view = np.s_[:, 2 * shift : 2 * shift + 160]
        steadied = steadier(RGB[view], DEPTH[view] * np.float32(np.exp(off)))
        errors.append(np.log(steadied / DEPTH[view]))
    assert np.abs(np.diff(np.mean(errors, (1, 2)))).mean() < 0.4 * np.abs(np.diff(noise)).mean()
    assert np.std(errors[-1]) < 0.02  # no trail behind the edges


def test_what_steps_into_view_shows_at_once_and_leaves_no_ghost():
    steadier, rgb, depth = Steadier(), RGB.copy(), DEPTH.copy()
    rgb[30:, 80:120], depth[30:, 80:120] = (200, 20, 20), 0.6
    for _ in range(5):
        steadier(RGB, DEPTH)
    np.testing.assert_allclose(steadier(rgb, depth)[35:, 85:115], 0.6, rtol=0.03)
    np.testing.assert_allclose(steadier(RGB, DEPTH)[35:, 85:115], DEPTH[35:, 85:115], rtol=0.03)


def test_a_cut_starts_afresh():
    steadier, (rgb, depth, _) = Steadier(), render_room(12, (120, 200))
    steadier(RGB, DEPTH)
    assert np.array_equal(steadier(rgb, depth), depth)


def test_depth_does_not_lag_behind_a_camera_that_closes_in():
    steadier, texture = Steadier(), np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    wall = cv2.resize(texture, (320, 240), interpolation=cv2.INTER_CUBIC)
    for metres in 2 * 0.98 ** np.arange(12):
        rgb = cv2.warpAffine(wall, cv2.getRotationMatrix2D((160, 120), 0, 2 / metres), (320, 240))
        found = steadier(rgb, np.full((240, 320), metres, np.float32))
    assert np.median(found) == pytest.approx(metres, rel=0.015)
