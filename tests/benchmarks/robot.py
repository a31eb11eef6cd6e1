"""Anchoring, stops, intervals, the unfamiliar flag and calibration, for one exported student.

python tests/benchmarks/robot.py STUDENT.onnx DATA SPLIT [OTHER_DATA]
"""

import sys
from functools import partial

import cv2
import numpy as np

import distill_depth as dd
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.evaluation.scale import fit_scale
from distill_depth.evaluation.sensors import given_depth
from distill_depth.evaluation.timing import time_side_by_side

model, data, split = dd.load(sys.argv[1]), dd.open_data(sys.argv[2]), sys.argv[3]
frames, random = data.split(split), np.random.default_rng(0)
samples, protocol = [frame.read() for frame in frames], data.protocol or "full"
crop = PROTOCOLS[protocol].crop

for given in ("none", 20, 200, "tof", "line"):
    result = dd.evaluate(model, data, split=split, depth_input=given, stop_at=1)
    shown = ("delta1", "rmse", "edge_contrast", "boundary_f1", "coverage", "unfamiliar")
    print(given, {key: round(result[key], 3) for key in shown if key in result}, result["stops"])

for given in (20, 200):
    scores = []
    for frame, sample in zip(frames, samples, strict=True):
        points = given_depth(frame.name, sample, given)
        wild = random.choice(np.flatnonzero(points), given // 20, replace=False)
        points.flat[wild] *= random.choice([0.5, 2], len(wild))
        scores.append(
            dd.metrics(model.predict(sample.rgb, points), sample.depth, protocol)["delta1"]
        )
    print(f"{given} points, 5% of them wrong by a factor of two: δ1 {np.mean(scores):.3f}")


def ause(errors, doubt):
    """The area between AbsRel as the most doubted pixels go, and as the worst ones do."""
    kept = np.linspace(len(errors), 1, 50, endpoint=False).astype(int)
    own, best = (np.cumsum(errors[np.argsort(by)])[kept - 1] / kept for by in (doubt, errors))
    return np.mean(own - best)


areas, ratios, stops = [], [], []
for rgb, truth, _ in samples:
    found, mirrored = model.estimate(rgb), model.predict(rgb[:, ::-1])[:, ::-1]
    valid = crop(truth) > 0
    depth, low, high, mirrored = (
        crop(cv2.resize(each, truth.shape[::-1]))[valid] for each in (*found[:3], mirrored)
    )
    errors = np.abs(depth / crop(truth)[valid] - 1)[::5]
    areas.append([ause(errors, d[::5]) for d in (high / low, np.abs(np.log(depth / mirrored)))])
    ratios.append(random.choice(crop(truth)[valid] / depth, 500))
    stops.append([np.percentile(each, 1) < 1 for each in (low, crop(truth)[valid])])
print("AUSE of the interval {:.4f}, of the mirrored picture {:.4f}".format(*np.mean(areas, 0)))
called, needed = np.transpose(stops)
print(f"Stopping on `low`: {called[needed].mean():.0%} caught, {called[~needed].mean():.0%} false")

rgb = samples[0].rgb
strange = {
    "black": [random.integers(0, level + 1, rgb.shape, np.uint8) for level in range(20)],
    "noise": [random.integers(0, 256, rgb.shape, np.uint8) for _ in range(20)],
}
for other in sys.argv[4:]:
    strange[other] = [f.read().rgb for each in dd.open_data(other).splits.values() for f in each]
for name, pictures in strange.items():
    print(f"{name}: {np.mean([model.estimate(each).unfamiliar for each in pictures]):.0%} flagged")

# The true factor is the one that all the pixels give, for the model made 30% too near.
ratios = 1.3 * np.array(ratios)
true, held, widths = np.exp(np.log(ratios).mean()), 0, []
for _ in range(200):
    pictures, counts = np.unique(random.integers(len(ratios), size=20), return_counts=True)
    try:
        fit = fit_scale(
            [random.choice(ratios[p], n) for p, n in zip(pictures, counts, strict=True)]
        )
    except dd.UserError:
        widths.append(np.inf)
        continue
    held += fit.low <= true <= fit.high
    widths.append((fit.high - fit.low) / 2 / fit.factor)
print(f"calibrate: {held} of 200 hold {true:.3f}; median half-width {np.median(widths):.1%}")

points = cv2.resize(samples[0].depth, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)
points = given_depth("a", dd.Sample(rgb, points), 64)
calls = {"predict": partial(model.predict, rgb), "64 points": partial(model.predict, rgb, points)}
calls |= {"estimate": partial(model.estimate, rgb), "stream": partial(model.stream().predict, rgb)}
print({name: round(row["median_ms"], 2) for name, row in time_side_by_side(calls, 2).items()})
