"""δ1 on central crops of the frames, with each crop's true focal length given.

python tests/benchmarks/other_views.py DATA SPLIT MODEL
"""

import sys

import cv2
import numpy as np

import distill_depth as dd
from distill_depth.data.opening import open_data

# The share of a 4:3 frame's height and width that each view keeps.
VIEWS = {"whole": (1, 1), "16:9": (3 / 4, 1), "square": (1, 3 / 4), "3:4": (1, 9 / 16)}
VIEWS["1.5x lens"] = (2 / 3, 2 / 3)


def middle(pixels, kept):
    top, left = (round(n * (1 - share) / 2) for n, share in zip(pixels.shape, kept, strict=False))
    return pixels[top : len(pixels) - top, left : pixels.shape[1] - left]


def delta1(prediction, truth):
    return dd.metrics(prediction, truth)["delta1"]


samples = [frame.read() for frame in open_data(sys.argv[1]).split(sys.argv[2])]
model = dd.load(sys.argv[3])
wholes = [cv2.resize(model.predict(s.rgb, focal=s.focal), s.depth.shape[::-1]) for s in samples]
for name, kept in VIEWS.items():
    scores = []
    for (rgb, depth, focal), whole in zip(samples, wholes, strict=True):
        own, truth = model.predict(middle(rgb, kept), focal=focal / kept[1]), middle(depth, kept)
        scores.append([delta1(own, truth), delta1(middle(whole, kept), truth)])
    print(
        "{}: δ1 {:.3f}; the same pixels in the whole view {:.3f}".format(name, *np.mean(scores, 0))
    )
