"""Copies a data set, keeping 100 training frames dense and 64 points of each of the others.

python tests/benchmarks/sparse_copy.py DATA OUT
"""

import argparse
import shutil
from pathlib import Path

import cv2
import numpy as np

from distill_depth.data.opening import open_data

DENSE, POINTS = 100, 64


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    data, random = open_data(options.data), np.random.default_rng(0)
    dense = random.choice(len(data.split("train")), DENSE, replace=False)
    for split, frames in data.splits.items():
        (options.out / split).mkdir(parents=True)
        rows = []
        for number, frame in enumerate(frames):
            rgb, depth, focal = frame.read()
            if split == "train" and number not in dense:
                depth.flat[random.permutation(np.flatnonzero(depth))[POINTS:]] = 0
            stem, picture = f"{split}/{number:05d}", Path(frame.files[0])
            shutil.copy(picture, options.out / f"{stem}{picture.suffix}")
            cv2.imwrite(f"{options.out / stem}-depth.png", (depth * 1000).round().astype(np.uint16))
            rows.append(f"{stem}{picture.suffix} {stem}-depth.png\n")
        (options.out / f"{split}.txt").write_text("".join(rows))
    height, width = rgb.shape[:2]
    fx = focal * width
    (options.out / "dataset.yaml").write_text(
        "".join(f"{split}: {split}.txt\n" for split in data.splits)
        + f"depth_scale: 1000\nprotocol: {data.protocol or 'full'}\n"
        + f"intrinsics: {{fx: {fx}, fy: {fx}, cx: {width / 2}, cy: {height / 2}}}\n"
    )


if __name__ == "__main__":
    main()
