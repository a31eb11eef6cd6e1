import shutil
import socket

import cv2
import numpy as np
import pytest
import torch
from published_models import FAMILIES, save_model, transformers

import distill_depth as dd


@torch.no_grad()
@pytest.mark.parametrize("family", FAMILIES)
def test_predictions_are_those_of_transformers_at_any_aspect(tmp_path, blotches, family):
    model, processor = save_model(tmp_path, family)
    predictor = dd.load(f"hf:{tmp_path}")
    assert predictor.card.relative == (family in ("relative", "dpt"))
    if family == "zoedepth":
        processor.do_pad = False
    for size in (96, 128), (72, 128), (128, 96):
        rgb = blotches(*size)
        output = model(**processor(images=rgb, return_tensors="pt"))
        theirs = processor.post_process_depth_estimation(output, target_sizes=[size])
        expected = theirs[0]["predicted_depth"].numpy()
        (found,) = predictor.run([dd.Sample(rgb)], predictor.outputs)
        # They enlarge bicubically, which a random model's noise shows; cells of 8 pixels do not.
        ours, expected = (
            cv2.resize(x, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
            for x in (found["depth"], expected)
        )
        assert np.abs(ours - expected).mean() < 0.01 * expected.mean()
        assert expected.std() > 0 and found["embedding"].shape[2] == 16


def test_zoedepth_picks_its_head_for_each_picture(tmp_path, blotches):
    save_model(tmp_path, "zoedepth")
    predictor = dd.load(f"hf:{tmp_path}")
    predictor.best_batch, batches = 8, []
    predictor.model.body.metric_head.register_forward_hook(
        lambda _, __, out: batches.append(len(out[0]))
    )
    predictor.run([dd.Sample(blotches(48, 64))] * 3)
    assert batches == [1, 1, 1]


def test_the_kind_can_be_stated_and_depth_pro_takes_the_camera(tmp_path, blotches):
    save_model(tmp_path / "dpt", "dpt")
    assert not dd.load(f"hf:{tmp_path / 'dpt'}:metric").card.relative
    save_model(tmp_path / "pro", "depth-pro")
    wide, long = (
        dd.load(f"hf:{tmp_path / 'pro'}").predict(blotches(48, 64), focal=f) for f in (0.5, 1)
    )
    assert np.median(long / wide) == pytest.approx(2)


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
    assert logged["loss/embedding"] > 0 and logged["loss/representation"] > 0
    assert run.record["skipped"] == 0 and not dd.load(run).card.relative
