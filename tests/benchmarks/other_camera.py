"""How much of a student's δ1 `adapt --new-images` wins back under another camera.

python tests/benchmarks/other_camera.py DATA STUDENT --camera night --minutes 10
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import distill_depth as dd
from distill_depth.data.opening import open_data
from distill_depth.data.retaken import pair_with_new_images
from distill_depth.io.pictures import write_picture


def night(rgb, random):
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) * 0.25 + random.normal(0, 8, rgb.shape[:2])
    return np.dstack([grey.round().clip(0, 255).astype(np.uint8)] * 3)


def false_colour(rgb, random):
    """Like a thermal camera's palette on a blurred, inverted red channel."""
    return cv2.applyColorMap(cv2.GaussianBlur(255 - rgb[..., 0], (0, 0), 2), cv2.COLORMAP_INFERNO)


CAMERAS = {"night": night, "false-colour": false_colour}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("student")
    parser.add_argument("--camera", choices=CAMERAS, default="night")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    data, random = open_data(options.data), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "new")
        for frame in (f for split in {"train", "val", options.split} for f in data.split(split)):
            file = folder / f"{frame.name}.bmp"
            file.parent.mkdir(parents=True, exist_ok=True)
            write_picture(file, CAMERAS[options.camera](frame.read().rgb, random))
        adapted = dd.adapt(
            options.student, data, Path(scratch, "run"), new_images=folder, minutes=options.minutes
        )
        retaken = list(pair_with_new_images(data.split(options.split), folder).values())
        changed = replace(data, splits={options.split: retaken})
        before, lost, after = (
            dd.evaluate(model, data=frames, split=options.split)["delta1"]
            for model, frames in (
                (options.student, data),
                (options.student, changed),
                (adapted, changed),
            )
        )
    print(f"δ1: {before:.3f} as trained, {lost:.3f} on {options.camera}, {after:.3f} adapted")
    print(f"won back {(after - lost) / (before - lost):.0%}")


if __name__ == "__main__":
    main()
