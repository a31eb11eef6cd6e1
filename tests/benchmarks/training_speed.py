"""Pictures per second of distillation, beside stock loops at equal input and batch size.

    python tests/benchmarks/training_speed.py DATA TEACHER

Each loop runs in a process of its own, one after the other. Ours starts from an empty cache, and
all the time before its first step is spread over 20 epochs.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

EPOCHS = 20
# A stock loop is timed until it has had both.
SECONDS, STEPS = 6, 10


def stock(data, teacher, our_student):
    from stock_loop import ON_GPU, RECIPE, stock_steps

    steps = stock_steps(data, teacher, our_student)[2]
    for _ in range(30 if ON_GPU else 1):  # on a GPU, until the loader's queue is steady
        next(steps)
    began, count = time.monotonic(), 0
    while time.monotonic() - began < SECONDS or count < STEPS:
        next(steps)
        count += 1
    return count * RECIPE.batch_size / (time.monotonic() - began)


def ours(data, teacher):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DISTILL_DEPTH_CACHE"] = scratch
        import distill_depth as dd
        from distill_depth.config.recipes import load_recipe
        from distill_depth.data.opening import open_data

        settings = ["validations=1", "tracking=false"]
        run = dd.train_student(
            data, f"{scratch}/run", teacher=teacher, steps=100, overrides=settings
        )
        first, *_, last = (row for row in run.history() if "loss/log_rmse" in row)
    per_step = (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])
    caching = first["seconds"] - first["step"] * per_step
    per_picture = per_step / load_recipe("small").batch_size
    print(f"ours: {caching:.0f} s before the first step, then {1 / per_picture:.1f} pictures/s")
    return 1 / (per_picture + caching / EPOCHS / len(open_data(data).split("train")))


def alone(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("teacher")
    options = parser.parse_args()
    rate = alone(ours, options.data, options.teacher)
    print(f"{'distill-depth, caching included':<44}{rate:6.1f} pictures/s")
    for name, teacher, our_student in [
        ("stock U-Net, live teacher", options.teacher, False),
        ("our student in the stock loop, live teacher", options.teacher, True),
        ("stock U-Net, no teacher", None, False),
    ]:
        theirs = alone(stock, options.data, teacher, our_student)
        print(f"{name:<44}{theirs:6.1f} pictures/s   we do {rate / theirs:.1f}x")


if __name__ == "__main__":
    main()
