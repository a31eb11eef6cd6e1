"""Two CPU processes under torchrun against one."""

import os
import socket
import subprocess
import sys

import pytest
from training_helpers import quick

import distill_depth as dd
from distill_depth.runs import Run

TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


@pytest.mark.usefixtures("on_cpu")
def test_accelerate_launches_the_same_command(rooms, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launcher += ["--num_processes=2", f"--main_process_port={port}", "-m", "distill_depth"]
    words = ["train-teacher", "--data", rooms, "--out", tmp_path, "--recipe=micro-teacher"]
    # With colour out of the bottleneck, some weights get no gradient to exchange.
    words += ["--steps=3", "--device=cpu", "model.colour_in_bottleneck=false"]
    done = subprocess.run([*launcher, *words], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert Run(tmp_path).record["processes"] == 2 and Run(tmp_path).record["finished"]


@pytest.mark.usefixtures("on_cpu")
def test_two_processes_train_and_validate_like_one(rooms, teacher, plain_photos, tmp_path):
    launcher = [sys.executable, "-m", *TORCHRUN]
    words = ["train-student", "--data", rooms, "--teacher", teacher, "--unlabelled", plain_photos]
    words += ["--out", tmp_path / "two", "--recipe=micro", "--steps=150", "--with-control"]
    environment = os.environ | {"DISTILL_DEPTH_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(
        [*launcher, "-m", "distill_depth", *words, "--device=cpu", "batch_size=4"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 2  # one writer: the student's line and the control's
    two = Run(tmp_path / "two")
    assert two.record["processes"] == 2 and two.control.record["steps"] == 150
    # Five validation frames do not divide by two, so padding or dropping one would show.
    alone = dd.evaluate(two, data=rooms, split="val")
    for metric in ("delta1", "rmse", "abs_rel"):
        assert two.best[metric] == pytest.approx(alone[metric], abs=1e-4)
    one = dd.train_student(
        rooms, tmp_path / "one", teacher=teacher, unlabelled=plain_photos, **quick(steps=150)
    )
    errors = [
        dd.evaluate(run.path / "last.safetensors", data=rooms, split="train")["rmse_log"]
        for run in (one, two)
    ]
    # Five seeds of one process give 0.20 to 0.27.
    assert errors[1] == pytest.approx(errors[0], rel=0.45)
