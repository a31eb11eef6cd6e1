"""Levin hole filling at 640x480, beside scipy's direct solver on the same system.

python tests/benchmarks/hole_filling.py DATA [--depth-scale S] [--frames N]

DATA needs depth with holes. Our time includes building the system; spsolve's does not.
"""

import argparse
import time

import cv2
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

from distill_depth.data.frames import spread
from distill_depth.data.nyu.hole_filling import fill_holes, neighbour_weights
from distill_depth.data.opening import open_as_stored


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--depth-scale", type=float)
    parser.add_argument("--frames", type=int, default=3)
    options = parser.parse_args()
    splits = open_as_stored(options.data, options.depth_scale).splits.values()
    print("| frame | holes | ours | spsolve | share of its time | RMS difference |")
    print("|---|---|---|---|---|---|")
    for frame in spread([frame for frames in splits for frame in frames], options.frames):
        rgb, depth = (
            cv2.resize(pixels, (640, 480), interpolation=cv2.INTER_NEAREST)
            for pixels in frame.read()[:2]
        )
        filled, ours = timed(fill_holes, rgb, depth)
        system = scipy.sparse.diags_array(1.0 + (depth > 0).ravel()) - neighbour_weights(rgb)
        system.eliminate_zeros()
        direct, theirs = timed(spsolve, system.tocsc(), depth.ravel().astype(float))
        difference = np.sqrt(np.mean((filled.ravel() - direct) ** 2))
        print(
            f"| {frame.name} | {np.mean(depth == 0):.0%} | {ours:.2f} s | {theirs:.2f} s "
            f"| {ours / theirs:.2f} | {difference * 1000:.3f} mm |"
        )


if __name__ == "__main__":
    main()
