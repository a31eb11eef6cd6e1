"""δ1 on central crops of the validation frames, with each crop's true focal length given.

python tests/benchmarks/other_views.py DATA MODEL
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


samples, model = (
    [frame.read() for frame in open_data(sys.argv[1]).split("val")],
    dd.load(sys.argv[2]),
)
for name, kept in VIEWS.items():
    scores = []
    for rgb, depth, focal in samples:
        truth, prediction = (
            middle(depth, kept),
            model.predict(middle(rgb, kept), focal=focal / kept[1]),
        )
        ratio = cv2.resize(prediction, truth.shape[::-1])[truth > 0] / truth[truth > 0]
        scores.append(np.mean(np.maximum(ratio, 1 / ratio) < 1.25))
    print(f"{name}: δ1 {np.mean(scores):.3f}")
