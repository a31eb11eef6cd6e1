"""Plots the test δ1 of some runs against the latency of their exports, timed side by side.

python tests/benchmarks/accuracy_latency.py DATA RUN... --out docs/accuracy-latency.png
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.evaluation.timing import FRAME_SIZE, time_side_by_side


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--out", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = {}
        for run in options.runs:
            dd.export(run, file := Path(scratch, f"{run.stem}.onnx"))
            models[run.stem] = dd.load(file)
    frame = render_room(0, FRAME_SIZE).rgb
    times = time_side_by_side({name: partial(m.predict, frame) for name, m in models.items()}, 3)
    figure = Figure((6, 3.6), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, model in models.items():
        scores, latency = dd.evaluate(model, data=options.data), times[name]["median_ms"]
        figures = ", ".join(f"{key} {scores[key]:.4f}" for key in ("delta1", "abs_rel", "rmse"))
        print(f"{name}: {figures}, {latency:.1f} ms")
        point = latency, scores["delta1"]
        axes.scatter(*point, color="grey" if name.endswith("control") else "tab:blue", zorder=2)
        axes.annotate(name, point, xytext=(7, -3), textcoords="offset points")
    axes.set(xlabel="milliseconds for a 640×480 frame, onnxruntime", ylabel="test δ1")
    axes.margins(0.18)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    figure.savefig(options.out)


if __name__ == "__main__":
    main()
