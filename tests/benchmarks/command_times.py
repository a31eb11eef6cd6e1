"""Every command from the shell and as a Python call, on 20 frames and on 200.

    python tests/benchmarks/command_times.py [COMMAND...]

Frames are 640x480 synthetic rooms. Training is one epoch of the `micro` recipes, so that it shows
the cost around the network; the other commands use `tiny` with random weights. Each call starts
from an empty cache. Python calls are timed in one process that has done its imports.
"""

import argparse
import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import random_checkpoint

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture

sys.path.insert(0, str(Path(__file__).parents[1]))
from recordings import write_bag

COUNTS = (20, 200)
# For each command: its words, and the same as a call. {d} is the data and {o} a new folder.
COMMANDS = {
    "data check": ("{d} --sheet {o}.jpg", lambda d, o: dd.check_data(d, sheet=f"{o}.jpg")),
    "data prepare": ("{d}.bag --out {o}", lambda d, o: dd.prepare_data(f"{d}.bag", o)),
    "train-teacher": (
        "--data {d} --out {o} --recipe micro-teacher --epochs 1",
        lambda d, o: dd.train_teacher(d, o, recipe="micro-teacher", epochs=1),
    ),
    "train-student": (
        "--data {d} --out {o} --teacher teacher --recipe micro --epochs 1",
        lambda d, o: dd.train_student(d, o, teacher="teacher", recipe="micro", epochs=1),
    ),
    "adapt": (
        "--teacher teacher --data {d} --out {o} --new-images {d}/rgb --epochs 1",
        lambda d, o: dd.adapt("teacher", d, o, new_images=f"{d}/rgb", epochs=1),
    ),
    "fit": (
        "--data {d} --out {o} --base none --teacher-recipe quick.yaml --recipe micro --epochs 1",
        lambda d, o: dd.fit(
            d, o, base="none", teacher_recipe="quick.yaml", recipe="micro", epochs=1
        ),
    ),
    "calibrate": ("tiny --data {d} --out {o}", lambda d, o: dd.calibrate("tiny", o, data=d)),
    "label": ("tiny {d}/rgb --out {o}", lambda d, o: dd.label("tiny", [f"{d}/rgb"], out=o)),
    "evaluate": (
        "tiny --data {d} --split all",
        lambda d, o: dd.evaluate("tiny", data=d, split="all"),
    ),
    "compare": (
        "tiny teacher --data {d} --split all --out {o}.html",
        lambda d, o: dd.compare(["tiny", "teacher"], d, split="all", out=f"{o}.html"),
    ),
    "predict": ("tiny {d}/rgb --out {o}", lambda d, o: dd.predict("tiny", [f"{d}/rgb"], out=o)),
    "predict tiny.onnx": (
        "{d}/rgb --out {o}",
        lambda d, o: dd.predict("tiny.onnx", [f"{d}/rgb"], out=o),
    ),
}
# These have no input that grows.
FIXED = {
    "export": ("tiny --out {o}.onnx", lambda d, o: dd.export("tiny", f"{o}.onnx")),
    "benchmark": ("tiny.onnx", lambda d, o: dd.benchmark("tiny.onnx")),
    "data cache": ("", lambda d, o: dd.data_cache()),
    "list": ("recipes", lambda d, o: dd.list_names("recipes")),
    "--help": ("", None),
}


def prepare():
    for count in COUNTS:
        for kind in ("rgb", "depth"):
            Path(str(count), kind).mkdir(parents=True)
        Path(str(count), "dataset.yaml").write_text("depth_scale: 1000\n")
    frames = [render_room(3 * number, (480, 640))[:2] for number in range(max(COUNTS))]
    for count in COUNTS:
        write_bag(Path(str(count)), "ros1", frames[:count], 512)
    Path("quick.yaml").write_text("extends: micro-teacher\nepochs: 1\n")
    for number, (rgb, depth) in enumerate(frames):
        for count in (count for count in COUNTS if number < count):
            write_picture(Path(f"{count}/rgb/{number:03d}.jpg"), rgb)
            write_picture(Path(f"{count}/depth/{number:03d}.png"), (depth * 1000).astype(np.uint16))
    Path("tiny").mkdir()
    shutil.move(random_checkpoint("tiny", "."), "tiny/best.safetensors")
    dd.train_teacher(str(COUNTS[0]), "teacher", recipe="micro-teacher", steps=2)
    dd.export("tiny", "tiny.onnx")


def seconds(work, *arguments, **options):
    shutil.rmtree("cache", ignore_errors=True)
    began = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        work(*arguments, **options)
    return f"{time.perf_counter() - began:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=[*COMMANDS, *FIXED])
    wanted = parser.parse_args().commands
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["DISTILL_DEPTH_CACHE"] = f"{scratch}/cache"
        prepare()
        print(
            "| Command | Shell, 20 | Python, 20 | Shell, 200 | Python, 200 |"
            + "\n"
            + "|---" * 5
            + "|"
        )
        for number, name in enumerate(wanted):
            (words, call), cells = (COMMANDS | FIXED)[name], []
            for count in COUNTS if name in COMMANDS else COUNTS[:1]:
                out = f"out-{number}-{count}"
                line = [*name.split(), *words.format(d=count, o=out).split()]
                shell = [sys.executable, "-m", "distill_depth", *line]
                cells.append(seconds(subprocess.run, shell, check=True, capture_output=True))
                cells.append(seconds(call, str(count), f"{out}-py") if call else "")
            print(f"| `{name}` | {' | '.join([*cells, '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    main()
