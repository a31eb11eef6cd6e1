"""A teacher's depth inside large holes, beside nearest-neighbour filling.

    python tests/benchmarks/completion.py DATA TEACHER [--split val]

Each frame loses three rectangles whose sides are 25% to 40% of the picture's.
"""

import argparse

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

import distill_depth as dd
from distill_depth.data.opening import open_data


def holes(shape, random):
    mask = np.zeros(shape, bool)
    for _ in range(3):
        sides = (random.uniform(0.25, 0.4, 2) * shape).astype(int)
        top, left = random.integers(0, shape - sides)
        mask[top : top + sides[0], left : left + sides[1]] = True
    return mask


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("teacher")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    teacher, random, errors = dd.load(options.teacher), np.random.default_rng(0), []
    for frame in open_data(options.data).split(options.split):
        rgb, truth, focal = frame.read()
        hidden = holes(truth.shape, random) & (truth > 0)
        given = truth * ~hidden
        nearest = given[tuple(distance_transform_edt(given == 0, return_indices=True)[1])]
        completed = cv2.resize(teacher.predict(rgb, given, focal=focal), truth.shape[::-1])
        errors.append([np.sqrt(np.mean((d - truth)[hidden] ** 2)) for d in (completed, nearest)])
    ours, theirs = np.mean(errors, 0)
    print(f"{len(errors)} frames, RMSE in holes: {ours:.3f} m against {theirs:.3f} m for nearest")
    print(f"ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
