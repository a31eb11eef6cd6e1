"""Small run folders as a release writes them. Run this file under that release, once, to keep them.

Their learning rate is all but zero, so they hold only their random starting weights.
"""

import os
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import cv2
import numpy as np

import distill_depth as dd

NARROW = [
    "model.encoder_options.widths=[2,3]",
    "model.widths=[3,2]",
    "model.size=[16,24]",
    "optimiser.learning_rate=1e-12",
    "validations=2",
    "batch_size=2",
    "distil.channels=2",
]
STOPPED = {"student": [], "live": ["distil.live=true"], "frozen": ["model.frozen_stages=1"]}


def write_inputs():
    """Whole numbers only, so that every machine makes the same pixels."""
    for folder in ("data/rgb", "data/depth", "photos"):
        Path(folder).mkdir(parents=True)
    for number in range(15):
        blocks = np.random.RandomState(number).randint(0, 256, (8, 12, 3)).astype(np.uint8)
        rgb = blocks.repeat(4, 0).repeat(4, 1)
        if number < 12:
            cv2.imwrite(f"data/depth/{number}.png", 1000 + 8 * rgb[..., 0].astype(np.uint16))
        cv2.imwrite(f"{'data/rgb' if number < 12 else 'photos'}/{number}.png", rgb)
    Path("data/dataset.yaml").write_text("depth_scale: 1000\nintrinsics: [40, 40, 24, 16]\n")


def train_student(name, **options):
    return dd.train_student(
        "data", f"runs/{name}", teacher="runs/teacher", unlabelled="photos", **options
    )


def stop_at_third_call(loss):
    calls = []

    def stopping(prediction, target):
        calls.append(None)
        if len(calls) == 5:  # a step calls it for measured depth and for the teacher's
            signal.raise_signal(signal.SIGINT)
        return loss(prediction, target)

    return stopping


if __name__ == "__main__":
    os.environ["DISTILL_DEPTH_TRACKING"] = "off"
    archive = Path(__file__).resolve().with_name(f"runs-{dd.__version__}")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        dd.train_teacher("data", "runs/teacher", recipe="micro-teacher", steps=2, overrides=NARROW)
        train_student("paired", with_control=True, recipe="micro", steps=2, overrides=NARROW)
        loss = dd.LOSSES["log_rmse"]
        for name, overrides in STOPPED.items():
            dd.LOSSES._parts["log_rmse"] = stop_at_third_call(loss)
            with suppress(KeyboardInterrupt):
                train_student(name, recipe="micro", steps=6, overrides=NARROW + overrides)
        for file in [*Path("runs").glob("*/*.png"), *Path("runs").glob("*/*.jpg")]:
            file.unlink()
        shutil.make_archive(archive, "xztar", root_dir=".", base_dir="runs", owner="root")
