"""A tall picture from a longer lens reaches the network at the scale that it trained on."""

import numpy as np
import pytest

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room

WHOLE = render_room(0, (192, 256)).rgb
MIDDLE = np.ascontiguousarray(WHOLE[:, 64:192])  # half as wide, so twice the focal of 0.8


def test_a_checkpoint_runs_it_narrower_instead_of_rescaling_its_depth(checkpoint):
    model, sizes = dd.load(checkpoint), []
    model._runner.encoder.register_forward_pre_hook(
        lambda _, fed: sizes.append(tuple(fed[0].shape[2:]))
    )
    same_lens, twice_as_long = (model.predict(MIDDLE, focal=focal) for focal in (1.6, 3.2))
    assert sizes == [(48, 32), (48, 32)]
    np.testing.assert_allclose(twice_as_long, 2 * same_lens, rtol=1e-5)
    assert same_lens.mean() == pytest.approx(model.predict(WHOLE).mean(), rel=0.3)
    np.testing.assert_allclose(
        model.run([dd.Sample(MIDDLE, None, 1.6)] * 2)[1]["depth"], same_lens, rtol=1e-5
    )


def test_exports_agree_for_that_camera_and_mirror_the_sides_for_another(checkpoint, tmp_path):
    upright, plain = tmp_path / "upright.onnx", tmp_path / "plain.onnx"
    dd.export(checkpoint, upright, size="128x192", intrinsics=(256, 256, 64, 96))
    expected = dd.load(checkpoint).predict(MIDDLE, focal=2.0)
    np.testing.assert_allclose(dd.load(upright).predict(MIDDLE), expected, rtol=1e-3)
    dd.export(checkpoint, plain)
    model = dd.load(plain)
    mirrored = np.hstack([MIDDLE[:, 63::-1], MIDDLE, MIDDLE[:, :63:-1]])
    expected = model.predict(mirrored)[:, 64:192]
    np.testing.assert_allclose(model.predict(MIDDLE, focal=1.6), expected, rtol=1e-5)
