"""Files written by released versions must keep opening. Never regenerate these fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stored_runs import STOPPED, train_student, write_inputs

import distill_depth as dd


def test_a_format_1_checkpoint_predicts_what_it_did_when_it_was_written():
    path = Path(__file__).with_name("format-1.safetensors")
    _, card, frames = dd.load_checkpoint(path)
    assert (card.focal, card.step, card.scores, frames) == (0.8, 7, {"delta1": 0.5}, ["a/1", "a/2"])
    rgb = (np.arange(48 * 64 * 3).reshape(48, 64, 3) * 7 % 256).astype(np.uint8)
    then = [[2.11262, 1.64624, 2.04255], [1.91545, 1.40148, 1.78254], [1.71481, 1.13848, 1.61394]]
    np.testing.assert_allclose(dd.load(path).predict(rgb)[::20, ::30], then, rtol=1e-3)


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("runs-*.tar.xz")), ids=lambda f: f.name
)
def test_released_runs_open_resume_and_export(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    shutil.unpack_archive(archive)
    for name in STOPPED:
        stopped = dd.Run(f"runs/{name}").history()
        run = train_student(name, resume=True)
        assert run.record["finished"] and run.record["steps"] == 6
        assert run.history()[: len(stopped)] == stopped and stopped[-1]["step"] == 3
    (gain,) = dd.compare("runs/paired", "data", split="all")["gains"]
    assert (gain["control"], gain["differences"]) == ("paired-control", [])
    assert dd.export("runs/teacher", "teacher.onnx")["difference"] < 1e-3
