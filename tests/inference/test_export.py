import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import distill_depth as dd
from distill_depth.card import ModelCard
from distill_depth.exporting import int8 as quantising
from distill_depth.exporting.graph import Deployed, bare_session, to_onnx
from distill_depth.inference.backends.exported import ExportedPredictor
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.backends.runtimes import installed_runtimes
from distill_depth.models.checkpoint import load_checkpoint

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("runtime", installed_runtimes())
def test_an_export_agrees_with_its_checkpoint_at_any_resolution(checkpoint, onnx_file, runtime):
    exported, original = dd.load(onnx_file, runtime=runtime), dd.load(checkpoint)
    for size in (24, 32), (480, 640), (1501, 1999):
        rgb = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        expected = original.predict(rgb, fov=50)
        np.testing.assert_allclose(exported.predict(rgb, fov=50), expected, rtol=1e-3)
    assert exported.card == original.card and exported.cost() == original.cost()


def test_the_file_describes_itself_and_not_this_machine(onnx_file):
    metadata = onnxruntime.InferenceSession(onnx_file).get_modelmeta().custom_metadata_map
    assert metadata["units"] == "metres" and json.loads(metadata["depth_range"]) == [0.5, 8]
    assert json.loads(metadata["camera"])["fov"] == pytest.approx(64.01, abs=0.01)
    assert not re.search(rb"\.py\b|site-packages", onnx_file.read_bytes())
    assert list(onnx_file.parent.iterdir()) == [onnx_file]


def test_a_static_export_has_fixed_shapes_and_its_own_camera(checkpoint, blotches, tmp_path):
    file = dd.export(checkpoint, tmp_path / "wide.onnx", size="320x180", fov=90)["file"]
    session = onnxruntime.InferenceSession(file)
    assert session.get_inputs()[0].shape == [1, 180, 320, 3]
    assert session.get_outputs()[0].shape == [1, 180, 320]
    nodes = onnx.load(file).graph.node
    assert [node.op_type for node in nodes if "image" in node.input] == ["Cast"]
    assert not {node.op_type for node in nodes} & {"Shape", "Range", "If", "Mod"}
    rgb = blotches(180, 320)
    unscaled = dd.load(checkpoint).predict(rgb)
    np.testing.assert_allclose(
        session.run(None, {"image": rgb[None]})[0][0], unscaled * 0.5 / 0.8, rtol=1e-3
    )
    # Naming the camera again must not apply it twice.
    np.testing.assert_allclose(dd.load(file).predict(rgb, focal=0.8), unscaled, rtol=1e-3)
    assert dd.load(file).predict(blotches(100, 70)).shape == (100, 70)


@pytest.mark.parametrize("size", [(90, 160), (160, 90), (30, 400)])
def test_other_aspects_are_padded_or_tiled_and_stay_in_place(onnx_file, blotches, size):
    predictor = ExportedPredictor(onnx_file)

    def red(image):
        assert image.shape[2] / image.shape[1] == pytest.approx(4 / 3, rel=0.02)
        return [image[..., 0].astype(np.float32)]

    predictor._session = predictor._session._replace(run=red)
    rgb = blotches(*size)
    np.testing.assert_allclose(predictor.predict(rgb), rgb[..., 0], rtol=1e-5)


def test_a_wrong_export_is_not_kept(tmp_path):
    class TwoFaced(dd.DepthNetwork):
        def named(self, outputs, names):
            return {"depth": outputs.depth * (1.01 if torch.compiler.is_exporting() else 1)}

    (file := tmp_path / "model.onnx").write_text("earlier, by distill-depth")
    predictor = NetworkPredictor(
        TwoFaced(dd.load_recipe("micro").model), ModelCard(size=(32, 32)), "cpu"
    )
    with pytest.raises(dd.UserError, match=r"differs from torch by 1\.00%"):
        dd.export(predictor, file, size=(32, 32))
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "earlier, by distill-depth"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "model.pt"}, r"\.onnx"),
        ({"size": "640"}, "WIDTHxHEIGHT"),
        ({"size": "0x0"}, "under 16"),
        ({"size": "90000x90000"}, "megapixels"),
        ({"int8": True}, "--data"),
        ({"fov": 60, "intrinsics": (500, 500, 320, 240)}, "once"),
    ],
)
def test_bad_settings_are_refused(checkpoint, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dd.UserError, match=cause):
        dd.export(checkpoint, **{"out": "model.onnx", **options})


def test_a_model_that_needs_depth_is_refused(checkpoint, tmp_path):
    network, card, _ = load_checkpoint(checkpoint)
    needy = NetworkPredictor(network, card.model_copy(update={"depth_input": "required"}), "cpu")
    with pytest.raises(dd.UserError, match="needs measured depth"):
        dd.export(needy, tmp_path / "model.onnx")


@pytest.mark.parametrize("runtime", installed_runtimes())
def test_foreign_and_damaged_files_are_named(onnx_file, tmp_path, runtime):
    (tmp_path / "cut.onnx").write_bytes(onnx_file.read_bytes()[:5000])
    foreign = onnx.load(onnx_file)
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    for name in "cut.onnx", "foreign.onnx", "absent.onnx":
        with pytest.raises(dd.UserError, match=name):
            dd.load(tmp_path / name, runtime=runtime)


def test_int8_reports_what_it_costs(checkpoint, onnx_file, blotches, tmp_path):
    result = dd.export(checkpoint, tmp_path / "int8.onnx", int8=True, data="synthetic:8")
    assert result["int8"]["int8_layers"] > 0
    assert result["file_bytes"] < onnx_file.stat().st_size
    scores = dd.evaluate(result["file"], data="synthetic:8", split="val")
    assert scores["rmse"] == pytest.approx(result["int8"]["int8"]["rmse"])
    assert scores["rmse"] != result["int8"]["fp32"]["rmse"]
    rgb = blotches(96, 128)
    for runtime in installed_runtimes():
        ratio = dd.load(result["file"], runtime=runtime).predict(rgb) / dd.load(onnx_file).predict(
            rgb
        )
        assert np.abs(ratio - 1).mean() < 0.03


def test_a_layer_that_int8_would_ruin_stays_float():
    network = torch.nn.Sequential(*(torch.nn.Conv2d(3, out, 1, bias=False) for out in (3, 3, 3, 1)))
    # Between the second and third layers, an unused channel is 10,000 times the useful one.
    for layer, gains in zip(network, ([1, 1, 1], [1, 1e4, 1], [1, 0, 1]), strict=False):
        layer.weight.data = torch.diag(torch.tensor(gains).float())[..., None, None]
    network[3].weight.data.fill_(1)
    network.errors, network.run = None, network.forward
    network.named = lambda depth, names: {"depth": depth}
    graph = to_onnx(Deployed(network, (8, 8), static=True), (8, 8))
    pictures = list(np.random.default_rng(0).integers(64, 256, (8, 8, 8, 3), np.uint8))
    quantised = quantising.quantise(graph, pictures)
    assert (quantised.layers, quantised.int8_layers) == (4, 2)
    depth = bare_session(quantised.graph).run(None, {"image": pictures[0][None]})[0][0]
    np.testing.assert_allclose(depth, pictures[0][..., ::2].sum(2) / 255, rtol=0.03)


def test_the_ten_line_script_and_predict_need_no_torch(checkpoint, onnx_file, blotches, tmp_path):
    page = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    script = re.search(r"## A light install.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(script.splitlines()) <= 10
    (tmp_path / "student.onnx").write_bytes(onnx_file.read_bytes())
    cv2.imwrite(tmp_path / "photo.jpg", blotches(120, 160))
    script += """
import sys
assert not {"torch", "distill_depth"} & set(sys.modules)
from distill_depth.cli import app
app("predict student.onnx photo.jpg --out depth".split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = dd.load(checkpoint).predict(cv2.imread(tmp_path / "photo.jpg", cv2.IMREAD_COLOR_RGB))
    for file in "photo_depth.png", "depth/photo.png":
        stored = cv2.imread(tmp_path / file, cv2.IMREAD_UNCHANGED)
        np.testing.assert_allclose(stored / 1000, expected, rtol=2e-3)


def test_benchmark_covers_every_runtime(checkpoint, onnx_file):
    result = dd.benchmark(onnx_file, seconds=0.05)
    weights = load_checkpoint(checkpoint).network.parameters()
    assert result["parameters"] == sum(weight.numel() for weight in weights)
    assert result["file_bytes"] == onnx_file.stat().st_size
    assert list(result["runtimes"]) == installed_runtimes()
    for row in result["runtimes"].values():
        assert 0 < row["median_ms"] <= row["p95_ms"] and row["memory_mb"] > 10
    in_torch = dd.benchmark(checkpoint, runtimes=["torch"], seconds=0.05, memory=False)
    assert in_torch["macs"] == result["macs"] and list(in_torch["runtimes"]) == ["torch"]
