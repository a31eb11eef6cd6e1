"""Flicker and δ1 on a walk's test frames, with and without `stream`.

python tests/benchmarks/flicker.py MODEL DATA SPLIT

DATA/poses.txt has each frame's name and its 4x4 camera-to-world matrix. Flicker is the mean
difference between the predicted and the true change in a point's log depth from frame to frame.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

import distill_depth as dd

model, frames = dd.load(sys.argv[1]), dd.open_data(sys.argv[2]).split(sys.argv[3])
rows = [line.split() for line in Path(sys.argv[2], "poses.txt").read_text().splitlines()]
poses = {
    Path(row[0]).stem: np.array(row[1:], float).reshape(4, 4) for row in rows if len(row) == 17
}
samples = [frame.read() for frame in frames]
camera = frames[0].camera.at(samples[0].depth.shape)


def matches(one, other):
    """Pixels of two frames that show the same points."""
    depth, later = samples[one].depth, samples[other].depth
    first, second = (poses[Path(frames[at].name).stem] for at in (one, other))
    (x, y), move = camera.rays(depth.shape), np.linalg.inv(second) @ first
    points = move[:3, :3] @ np.stack([x * depth, y * depth, depth])[:, depth > 0] + move[:3, 3:]
    columns, lines = np.rint((camera.matrix @ points)[:2] / points[2]).astype(int)
    inside = (columns >= 0) & (columns < depth.shape[1]) & (lines >= 0) & (lines < len(depth))
    there = (lines * depth.shape[1] + columns) * inside
    kept = inside & (np.abs(later.flat[there] / points[2] - 1) < 0.05)
    return np.flatnonzero(depth)[kept], there[kept]


pairs = [matches(*pair) for pair in itertools.pairwise(range(len(frames)))]
for name, predict in {"predict": model.predict, "stream": model.stream().predict}.items():
    depths = [predict(sample.rgb, focal=sample.focal) for sample in samples]
    errors = [np.log(d / s.depth.clip(1e-6)).ravel() for d, s in zip(depths, samples, strict=True)]
    changes = zip(itertools.pairwise(errors), pairs, strict=True)
    flicker = np.mean([np.abs(b[there] - a[here]).mean() for (a, b), (here, there) in changes])
    delta1 = dd.metrics(depths, [sample.depth for sample in samples])["delta1"]
    print(f"{name}: flicker {flicker:.2%}, δ1 {delta1:.3f}")
