"""What only a CUDA device does."""

import pytest
import torch
from training_helpers import quick

import distill_depth as dd
from distill_depth.losses import LOSSES
from distill_depth.training.cuda_graph import CudaGraph

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def doubled(waits):
    calls = []

    def work(batch):
        calls.append(float(batch["x"].sum()) if waits else None)
        return {"y": 2 * batch["x"]}

    replay = CudaGraph()
    batches = ({"x": torch.full((3,), float(n), device="cuda")} for n in range(8))
    return [float(replay(work, batch)["y"][0]) for batch in batches], len(calls)


def test_a_recording_reads_new_inputs_and_work_that_waits_is_not_recorded():
    expected = [0, 2, 4, 6, 8, 10, 12, 14]
    assert doubled(waits=False) == (expected, 4)
    assert doubled(waits=True) == (expected, 8)


@pytest.mark.parametrize("setting", ["accumulate=2", "precision=fp16", "optimiser.name=sgd"])
def test_replayed_losses_follow_the_plain_ones(rooms, teacher, tmp_path, setting):
    settings = [
        "precision=fp32",
        "optimiser.learning_rate=0.0003",
        "distil.hints.embedding.fade=true",
        "distil.hints.representation.stop=10",
        "loss.sobel={weight: balanced, start: 20}",
        setting,
    ]
    histories = [
        dd.train_student(
            rooms, tmp_path / on, teacher=teacher, **quick(*settings, f"replay={on}", steps=30)
        ).history()
        for on in ("true", "false")
    ]
    replayed, plain = (
        [{k: v for k, v in row.items() if k.startswith("loss/")} for row in history]
        for history in histories
    )
    assert "loss/sobel" in plain[2] and "loss/representation" not in plain[1]
    for ours, theirs in zip(replayed, plain, strict=True):
        assert ours == pytest.approx(theirs, rel=0.03, abs=1e-3)


def test_a_users_loss_runs_at_every_step(rooms, tmp_path):
    calls = []

    @LOSSES.register("counting")
    def counting(prediction, target):
        calls.append(None)
        return LOSSES["l1"](prediction, target)

    dd.train_student(rooms, tmp_path, **quick("loss.counting=1", steps=12))
    assert len(calls) == 12
