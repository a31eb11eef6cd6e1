"""How start-up time and memory of `train-student` grow with the number of frames.

python tests/benchmarks/large_data.py SCRATCH [--frames 5000 50000] [TRAINING OPTIONS]

Each size is trained on twice, and the second run finds the cache. Time runs from the end of the
imports to the end of the first optimiser step. Memory is the peak of what is allocated, which
leaves out mapped files. 50,000 frames need about 5 GB in SCRATCH, which is freed afterwards.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture

DISTINCT_FRAMES = 100
FRAMES_PER_SCENE = 250

TRAIN = """
import time
import timm, torch._dynamo
from torch.optim.optimizer import register_optimizer_step_post_hook
import distill_depth.workflows.train
from distill_depth.cli import main

start = time.perf_counter()
register_optimizer_step_post_hook(lambda *_: print("stepped", time.perf_counter() - start))
main()
"""


def write_data(folder, count):
    """Paired folders by scene. Frames are hard links to a few rooms, to save time and disk."""
    folder.mkdir()
    (folder / "dataset.yaml").write_text("depth_scale: 1000\n")
    for number in range(count):
        scene = folder / f"scene-{number // FRAMES_PER_SCENE}"
        for kind, suffix in (("rgb", "jpg"), ("depth", "png")):
            path = scene / kind / f"{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            if number < DISTINCT_FRAMES:
                rgb, depth, _ = render_room(number)
                write_picture(path, rgb if kind == "rgb" else (depth * 1000).astype(np.uint16))
            else:
                path.hardlink_to(folder / "scene-0" / kind / f"{number % DISTINCT_FRAMES}.{suffix}")


def train(data, out, cache, extra):
    """Seconds to the first step, and peak allocated bytes."""
    options = ["train-student", "--data", data, "--out", out, "--steps", "2", *extra]
    environment = {**os.environ, "DISTILL_DEPTH_CACHE": str(cache)}
    command, peak = [sys.executable, "-c", TRAIN, *options], 0
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)
        if process.returncode:
            sys.exit("Training failed.")
        first = next(line for line in process.stdout if line.startswith("stepped"))
    return float(first.split()[1]), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[5000, 50000])
    options, extra = parser.parse_known_args()
    print("| frames | run | first step | allocated memory |\n|---|---|---|---|")
    for count in options.frames:
        with tempfile.TemporaryDirectory(dir=options.scratch) as name:
            folder = Path(name)
            write_data(folder / "data", count)
            for run in ("first", "second"):
                seconds, peak = train(folder / "data", folder / run, folder / "cache", extra)
                print(f"| {count:,} | {run} | {seconds:.1f} s | {peak / 1e6:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
