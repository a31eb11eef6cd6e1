import shutil
import socket

import numpy as np
import pytest
import torch

import distill_depth as dd

transformers = pytest.importorskip("transformers")
LAYERS = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "initializer_range": 0.15}
TAPS = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}


def small_config(family):
    if family == "dpt":
        return transformers.DPTConfig(
            **LAYERS, **NECK, image_size=64, backbone_out_indices=[0, 1, 2, 3]
        )
    if family == "zoedepth":
        backbone = transformers.BeitConfig(**LAYERS, **TAPS, image_size=64)
        return transformers.ZoeDepthConfig(backbone_config=backbone, **NECK, bottleneck_features=8)
    backbone = transformers.Dinov2Config(**LAYERS, **TAPS, patch_size=14, image_size=56)
    kind = {"depth_estimation_type": family, "max_depth": 20 if family == "metric" else 1}
    return transformers.DepthAnythingConfig(
        backbone_config=backbone, **NECK, **kind, reassemble_hidden_size=16, head_hidden_size=8
    )


def save_model(folder, family):
    torch.manual_seed(0)
    model = transformers.AutoModelForDepthEstimation.from_config(small_config(family)).eval()
    model.save_pretrained(folder)
    processor = transformers.DPTImageProcessor(
        size={"height": 84, "width": 84},
        keep_aspect_ratio=True,
        ensure_multiple_of=14,
        image_mean=[0.4, 0.5, 0.6],
        image_std=[0.2, 0.3, 0.4],
    )
    processor.save_pretrained(folder)
    return model, processor


@torch.no_grad()
def test_predictions_are_those_of_transformers(tmp_path, blotches):
    model, processor = save_model(tmp_path, "metric")
    rgb = blotches(84, 112)
    expected = model(**processor(images=rgb, return_tensors="pt")).predicted_depth[0]
    assert expected.std() > 0.05
    np.testing.assert_allclose(dd.load(f"hf:{tmp_path}").predict(rgb), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "relative", "grid"),
    [
        ("relative", True, (4, 6)),
        ("metric", False, (4, 6)),
        ("dpt", True, (4, 4)),
        ("zoedepth", False, (4, 6)),
    ],
)
def test_each_family_gives_depth_and_an_embedding(tmp_path, blotches, family, relative, grid):
    save_model(tmp_path, family)
    predictor = dd.load(f"hf:{tmp_path}")
    assert predictor.card.relative == relative
    depth, embedding = predictor.run(torch.rand(2, 3, 60, 85))
    assert depth.shape[:2] == (2, 1) and embedding.shape == (2, 16, *grid)
    assert predictor.predict(blotches(70, 30)).shape == (70, 30)


def test_downloaded_weights_open_no_connection(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository, commit = tmp_path / "models--someone--depth", "0" * 40
    save_model(repository / "snapshots" / commit, "metric")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    attempts = []

    def refuse(*address):
        attempts.append(address)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    assert dd.load("hf:someone/depth").card.size == (84, 112)
    assert attempts == []


def test_what_is_no_depth_model_is_named(tmp_path):
    save_model(tmp_path / "cut", "metric")
    shutil.copytree(tmp_path / "cut", tmp_path / "bare")
    (tmp_path / "bare/preprocessor_config.json").unlink()
    assert dd.load(f"hf:{tmp_path / 'bare'}").card.size == (518, 686)
    (tmp_path / "cut/model.safetensors").write_bytes(b"cut short")
    transformers.Dinov2Config().save_pretrained(tmp_path / "encoder")
    for name, cause in ("cut", "Cannot load"), ("encoder", "dinov2"), ("absent", "no folder"):
        with pytest.raises(dd.UserError, match=cause):
            dd.load(f"hf:{tmp_path / name}")


@pytest.mark.parametrize("family", ["metric", "relative"])
def test_it_teaches_a_metric_student_with_its_embedding(tmp_path, family):
    save_model(tmp_path / "hf", family)
    options = {"teacher": f"hf:{tmp_path / 'hf'}", "recipe": "micro", "steps": 2}
    run = dd.train_student("synthetic:8", tmp_path / "run", **options)
    logged = run.history()[0]
    assert logged["loss/embedding"] > 0 and "loss/representation" not in logged
    assert run.record["skipped"] == 0 and not dd.load(run).card.relative
