"""Runs that are killed, starved or started twice lose nothing."""

import errno
import itertools
import multiprocessing
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from training_helpers import quick, same_weights

import distill_depth as dd
from distill_depth.losses import LOSSES
from distill_depth.losses.depth import log_rmse
from distill_depth.models.checkpoint import load_checkpoint, read_notes
from distill_depth.runs import Run
from distill_depth.training import loop, plan
from distill_depth.training.step import Stepper

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
STEPS = 130


def train(kind, data, teacher, photos, out, cache):
    os.environ["DISTILL_DEPTH_CACHE"] = str(cache)
    torch.set_num_threads(1)
    settings = ["checkpoint_seconds=0.05", "validations=4", "batch_size=2", "model.dropout=0.1"]
    common = {"steps": STEPS, "resume": True, "device": "cpu"}
    if kind == "fit":
        options = quick(*settings, **common | {"steps": 30})
        dd.fit(data, out, unlabelled=photos, base="none", teacher_recipe=teacher, **options)
    elif kind == "teacher":
        dd.train_teacher(data, out, **quick(*settings, recipe="micro-teacher", **common))
    elif kind == "student":
        settings += ["distil.hints.representation={start: 40, weight: balanced}"]
        settings += ["optimiser.name=muon"]
        dd.train_student(
            data, out, teacher=teacher, unlabelled=photos, **quick(*settings, **common)
        )
    else:
        settings += ["model.second_encoder=micro", "model.pretrained=false"]
        dd.adapt(teacher, data, out, **quick(*settings, recipe="adapt", **common))


def start(*arguments):
    """Forked from a server that has done the imports, so that each start costs little."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["distill_depth.workflows.train", "torch._dynamo", "pytest"])
    process = context.Process(target=train, args=arguments)
    process.start()
    return process


def wait_for_step(out, step, alive):
    while alive() and max((row["step"] for row in Run(out).history()), default=0) < step:
        time.sleep(0.005)


@pytest.mark.parametrize("kind", ["teacher", "student", "adaptation"])
@pytest.mark.usefixtures("on_cpu")
def test_ten_kills_change_no_bit(kind, rooms, teacher, plain_photos, tmp_path):
    inputs, broken = (kind, rooms, teacher, plain_photos), tmp_path / "broken"
    start(*inputs, tmp_path / "whole", tmp_path / "cache-whole").join()
    chance, resumed_from = random.Random(0), set()
    for kill in range(10):
        process = start(*inputs, broken, tmp_path / "cache")
        # The first two kills fall in the set-up, with the cache half written.
        wait_for_step(broken, 10 * (kill - 1), process.is_alive)
        time.sleep(chance.uniform(0.05, 0.3) if kill < 2 else chance.uniform(0, 0.08))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        if (broken / "last.safetensors").exists():
            resumed_from.add(read_notes(broken / "last.safetensors")["card"]["step"])
    start(*inputs, broken, tmp_path / "cache").join()
    assert len(resumed_from) >= 5
    for name in ("last.safetensors", "best.safetensors"):
        assert same_weights(tmp_path / "whole", broken, name)
    steps = [[row["step"] for row in Run(out).history()] for out in (tmp_path / "whole", broken)]
    assert steps[0] == steps[1]


@pytest.mark.usefixtures("on_cpu")
def test_fit_resumes_after_a_kill_in_each_stage(rooms, plain_photos, tmp_path):
    recipe, out = tmp_path / "teacher.yaml", tmp_path / "broken"
    recipe.write_text("extends: micro-teacher\nsteps: 40\ncheckpoint_seconds: 0.05\n")
    inputs = "fit", rooms, recipe, plain_photos
    start(*inputs, tmp_path / "whole", tmp_path / "cache-whole").join()
    runs = ["teacher", "student", "student-control"]
    for sign in ["fit.json", *(f"{run}/last.safetensors" for run in runs), "report.html"]:
        process = start(*inputs, out, tmp_path / "cache")
        while process.is_alive() and not (out / sign).exists():
            time.sleep(0.005)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert not (out / "student.onnx").exists()
    start(*inputs, out, tmp_path / "cache").join()
    assert all(same_weights(tmp_path / "whole" / run, out / run) for run in runs)
    assert dd.load(out / "student.onnx").card.step > 0


@pytest.mark.usefixtures("on_cpu")
def test_concurrent_runs_share_a_cache_but_not_a_folder(rooms, teacher, plain_photos, tmp_path):
    inputs = "student", rooms, teacher, plain_photos
    processes = [start(*inputs, tmp_path / name, tmp_path / "cache") for name in "ab"]
    wait_for_step(tmp_path / "a", 10, processes[0].is_alive)
    os.kill(processes[0].pid, signal.SIGSTOP)
    try:
        with pytest.raises(dd.UserError, match="Another run is using"):
            dd.train_student(rooms, tmp_path / "a", **quick(resume=True))
    finally:
        os.kill(processes[0].pid, signal.SIGCONT)
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert same_weights(tmp_path / "a", tmp_path / "b")


def test_a_corrupt_cache_changes_no_result(rooms, teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_CACHE", str(tmp_path / "cache"))
    before = dd.train_student(rooms, tmp_path / "before", teacher=teacher, **quick())
    files = list((tmp_path / "cache").rglob("*.rows"))
    for file in files:
        content = bytearray(file.read_bytes())
        half = len(content) // 2
        content[half:] = b"\xff" * (len(content) - half)
        file.write_bytes(content)
    after = dd.train_student(rooms, tmp_path / "after", teacher=teacher, **quick())
    # Rows that are computed again in other batches may differ in their last bit.
    assert len(files) >= 3 and after.record["skipped"] == 0
    assert after.best == pytest.approx(before.best, rel=1e-3)


def test_sigterm_saves_and_prints_the_command_that_continues(rooms, tmp_path):
    out = tmp_path / "my run"
    words = ["train-student", "--data", str(rooms), "--out", str(out), "--recipe", "micro"]
    process = subprocess.Popen(
        [sys.executable, "-m", "distill_depth", *words, "--steps=9999"],
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for_step(out, 10, lambda: process.poll() is None)
    process.terminate()
    printed = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in printed
    assert shlex.split(printed.splitlines()[-1]) == [
        "distill-depth",
        *words,
        "--steps=9999",
        "--resume",
    ]
    assert f"step {load_checkpoint(out / 'last.safetensors').card.step};" in printed


def at_step(monkeypatch, step, action):
    original = Stepper.step

    def stepping(self, batches, position):
        if position.step == step:
            monkeypatch.setattr(Stepper, "step", original)
            action()
        return original(self, batches, position)

    monkeypatch.setattr(Stepper, "step", stepping)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_a_timed_run_resumes_with_the_time_that_it_had_left(rooms, tmp_path, monkeypatch):
    class Seconds:
        """A clock on which a step takes one second and nothing else takes any."""

        now = 0.0

        def monotonic(self):
            return self.now

    seconds, update = Seconds(), Stepper._update

    def slow_update(*arguments):
        seconds.now += 1
        update(*arguments)

    monkeypatch.setattr(Stepper, "_update", slow_update)
    for module in (plan, loop):
        monkeypatch.setattr(module, "time", seconds)
    options = {"recipe": "micro", "minutes": 0.5, "resume": True}
    at_step(monkeypatch, 9, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt, match="step 10"):
        dd.train_student(rooms, tmp_path, **options)
    seconds.now += 5000
    record = dd.train_student(rooms, tmp_path, **options).record
    assert record["steps"] == record["seconds"] == 30 - loop._CLOSING_SECONDS


def test_resuming_something_else_names_the_difference(rooms, teacher, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        dd.train_student(rooms, tmp_path, **quick())
    for data, options, message in [
        (rooms, quick("batch_size=4"), "batch_size was 8 and is now 4"),
        (rooms, quick(steps=7), "steps was 6 and is now 7"),
        ("synthetic:8", quick(), "the data is not the same"),
        (rooms, quick(teacher=teacher), "the teacher is not the same"),
    ]:
        with pytest.raises(dd.UserError, match=message):
            dd.train_student(data, tmp_path, resume=True, **options)
    assert dd.train_student(rooms, tmp_path, **quick(resume=True)).record["finished"]
    # The default recipe is another one, as it may be after an upgrade.
    assert dd.train_student(rooms, tmp_path, resume=True).record["steps"] == 6


@pytest.mark.usefixtures("on_cpu")
def test_a_full_disk_keeps_the_previous_checkpoint(rooms, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    options = quick("checkpoint_seconds=0", resume=True)
    with monkeypatch.context() as patch:
        at_step(patch, 3, lambda: patch.setattr(Path, "write_bytes", write_half))
        with pytest.raises(dd.UserError, match=r"disk .* is full"):
            dd.train_student(rooms, tmp_path / "run", **options)
    assert load_checkpoint(tmp_path / "run").card.step == 3
    assert not list((tmp_path / "run").glob(".partial*"))
    runs = [dd.train_student(rooms, tmp_path / name, **options) for name in ("run", "whole")]
    assert same_weights(*runs)


def poison(monkeypatch, is_bad):
    calls = itertools.count()

    def loss(prediction, target):
        return log_rmse(prediction, target) * (torch.nan if is_bad(next(calls)) else 1)

    monkeypatch.setitem(LOSSES._parts, "log_rmse", loss)


def test_steps_that_are_not_finite_are_skipped_and_counted(rooms, tmp_path, monkeypatch):
    poison(monkeypatch, lambda step: step in (0, 3, 9))
    run = dd.train_student(rooms, tmp_path, **quick(steps=10))
    assert run.record["skipped"] == 3
    assert all(each.isfinite().all() for each in load_checkpoint(run).network.state_dict().values())


def test_a_diverging_run_stops_with_its_last_good_checkpoint(rooms, tmp_path, monkeypatch):
    poison(monkeypatch, lambda step: step >= 5)
    with pytest.raises(dd.UserError, match=r"diverged.*learning_rate"):
        dd.train_student(rooms, tmp_path, **quick("checkpoint_seconds=0", steps=500))
    assert load_checkpoint(tmp_path).card.step == 5


def test_running_out_of_memory_names_the_setting(rooms, tmp_path, monkeypatch):
    at_step(monkeypatch, 1, lambda: torch.empty(1 << 50))
    with pytest.raises(dd.UserError, match="Lower batch_size"):
        dd.train_student(rooms, tmp_path, **quick())


@pytest.mark.usefixtures("on_cpu")
def test_a_dead_tracking_server_costs_no_training(rooms, tmp_path, monkeypatch, capsys):
    untracked = dd.train_student(rooms, tmp_path / "untracked", **quick())
    monkeypatch.delenv("DISTILL_DEPTH_TRACKING")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        run = dd.train_student(rooms, tmp_path / "run", **quick())
    assert "incomplete" in capsys.readouterr().err
    assert run.record["finished"] and same_weights(run, untracked)


@pytest.mark.usefixtures("on_cpu")
def test_an_adaptation_resumes_with_no_recipe_named(rooms, teacher, tmp_path, monkeypatch):
    options = quick("model.second_encoder=micro", recipe=None, resume=True)
    whole = dd.adapt(teacher, rooms, tmp_path / "whole", **options)
    at_step(monkeypatch, 2, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        dd.adapt(teacher, rooms, tmp_path / "broken", **options)
    assert same_weights(whole, dd.adapt(teacher, rooms, tmp_path / "broken", **options))
