"""`fit` from end to end, and what its export can then do."""

import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from training_helpers import write_photos, write_rooms

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.training.loop import Trainer
from distill_depth.workflows import fit

SETTINGS = {"base": "none", "teacher_recipe": "micro-teacher", "recipe": "micro", "steps": 120}
SETTINGS["overrides"] = ["intervals=true", "model.sharpen=2", "augment.windows=[[1,1],[0.7,0.7]]"]
RGB = render_room(5, (60, 80)).rgb


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A fit that was killed as each of its runs was about to finish, and before its export."""
    folder, finish, export, killed = tmp_path_factory.mktemp("fit"), Trainer._finish, fit.export, []
    data, photos = write_rooms(folder / "data", 60), write_photos(folder / "photos", size=(60, 80))

    def die_once(name):
        if name not in killed:
            killed.append(name)
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_finish", lambda self: die_once(self.run.path.name) or finish(self))
        patch.setattr(fit, "export", lambda *given: die_once("export") or export(*given))
        for attempt in range(4):
            with pytest.raises(KeyboardInterrupt):
                dd.fit(data, folder / "out", unlabelled=photos, resume=attempt > 0, **SETTINGS)
        result = dd.fit(data, folder / "out", unlabelled=photos, resume=True, **SETTINGS)
    assert killed == ["teacher", "student", "student-control", "export"]
    return SimpleNamespace(data=data, out=folder / "out", **result)


def test_it_ends_with_a_fair_comparison_and_an_export(fitted):
    (gain,), (own, _) = fitted.comparison["gains"], fitted.comparison["runs"]
    assert not gain["differences"] and gain["summary"] in " ".join(fitted.summary)
    assert dd.evaluate(fitted.export, fitted.data)["rmse"] == pytest.approx(own["rmse"], rel=1e-3)
    assert fitted.report.exists() and fitted.student.record["steps"] == 120
    with pytest.raises(dd.UserError, match="--resume"):
        dd.fit(fitted.data, fitted.out, **SETTINGS)
    with pytest.raises(dd.UserError, match="holds other files"):
        dd.fit(fitted.data, fitted.data, **SETTINGS)


def test_it_resumes_though_its_default_recipe_has_changed(fitted):
    settings = {name: value for name, value in SETTINGS.items() if name != "recipe"}
    control = fitted.student.control
    control.update(finished=False)
    photos = fitted.data.parent / "photos"
    dd.fit(fitted.data, fitted.out, unlabelled=photos, resume=True, **settings)
    assert control.record["finished"] and control.recipe.model.encoder == "micro"


def test_the_export_estimates_as_its_checkpoint_does(fitted):
    ours, theirs = (dd.load(model).estimate(RGB) for model in (fitted.export, fitted.student))
    np.testing.assert_allclose(ours[:3], theirs[:3], rtol=2e-3)
    assert (ours.low < ours.depth).all() and (ours.depth < ours.high).all()
    assert dd.load(fitted.export).estimate(RGB[10:50]).high.shape == (40, 80)
    assert 0.85 < dd.evaluate(fitted.export, fitted.data)["coverage"] <= 1


def test_a_black_frame_is_unfamiliar_and_training_rooms_are_not(fitted):
    model = dd.load(fitted.export)
    assert model.estimate(0 * RGB).unfamiliar
    assert dd.evaluate(model, fitted.data, split="train")["unfamiliar"] < 0.1


@pytest.mark.parametrize("sensor", [50, "tof", "line"])
def test_a_sensor_helps_the_export(fitted, sensor):
    alone, helped = (
        dd.evaluate(fitted.export, fitted.data, depth_input=d) for d in ("none", sensor)
    )
    assert helped["abs_rel"] < 0.9 * alone["abs_rel"]


def test_a_bare_export_runs_on_opencv_with_no_exponential(fitted, tmp_path):
    import cv2

    result = dd.export(fitted.student, tmp_path / "bare.onnx", bare=True)
    graph = onnx.load(result["file"])
    assert graph.opset_import[0].version == 17 and "Exp" not in {
        n.op_type for n in graph.graph.node
    }
    rgb, network = render_room(5, (48, 64)).rgb, cv2.dnn.readNetFromONNX(str(result["file"]))
    network.setInput(cv2.dnn.blobFromImage(rgb, 1 / 255))
    expected = dd.load(fitted.student).predict(rgb)
    np.testing.assert_allclose(np.exp(network.forward()[0, 0]), expected, rtol=5e-3)
    np.testing.assert_allclose(dd.load(result["file"]).predict(rgb), expected, rtol=5e-3)


def test_a_light_install_says_what_training_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "distill_depth.workflows.fit", None)
    with pytest.raises(dd.UserError, match=r"pip install \."):
        dd.__getattr__("fit")
