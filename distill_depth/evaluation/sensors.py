"""The depth input that scoring gives a model: true points, or a cheap sensor's noisy readings."""

import zlib

import numpy as np

from distill_depth.data.frames import Sample
from distill_depth.inference.anchoring import sensor_extent, zone_edges

DepthInput = str | int
""""none", "all", a number of random points, or one of SENSORS."""
SENSORS = {
    "tof": "a simulated 8x8 time-of-flight sensor, 45 degrees wide and good to 4 m",
    "line": "a simulated 2D lidar across the middle of the picture, good to 12 m",
}
_TOF_FOV, _ZONES, _BEAMS = 45.0, 8, 128


def sensor_fov(depth_input: DepthInput) -> float | None:
    return _TOF_FOV if depth_input == "tof" else None


def given_depth(name: str, sample: Sample, depth_input: DepthInput) -> np.ndarray | None:
    """A frame's depth input. It depends only on the frame's name, so all models get the same."""
    truth = sample.depth
    if depth_input == "none" or truth is None:
        return None
    if depth_input == "all":
        return truth
    random = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))

    def read(metres: np.ndarray, noise: float, lost: float, reach: float) -> np.ndarray:
        kept = (random.random(metres.shape) >= lost) & (metres <= reach)
        return (metres * random.normal(1, noise, metres.shape) * kept).astype(np.float32)

    if depth_input == "tof":
        return read(_zone_medians(truth, sample), 0.03, 0.2, 4)
    sparse = np.zeros(truth.shape, np.float32)
    if depth_input == "line":
        beams = len(truth) // 2, np.linspace(0, truth.shape[1] - 1, _BEAMS).astype(int)
        sparse[beams] = read(truth[beams], 0.02, 0.1, 12)
        return sparse
    measured = np.flatnonzero(truth > 0)
    points = random.choice(measured, min(int(depth_input), measured.size), replace=False)
    sparse.flat[points] = truth.flat[points]
    return sparse


def _zone_medians(truth: np.ndarray, sample: Sample) -> np.ndarray:
    extent = sensor_extent(_TOF_FOV, (_ZONES, _ZONES), sample.rgb.shape, sample.focal)
    down, across = (
        zone_edges(n, _ZONES, e).clip(0) for n, e in zip(truth.shape, extent, strict=True)
    )
    zones = np.zeros((_ZONES, _ZONES), np.float32)
    for row, column in np.ndindex(zones.shape):
        seen = truth[down[row] : down[row + 1], across[column] : across[column + 1]]
        zones[row, column] = np.median(seen[seen > 0]) if seen.any() else 0
    return zones
