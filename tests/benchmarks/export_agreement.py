"""Float exports against torch for every recipe's architecture, and what int8 costs.

python tests/benchmarks/export_agreement.py [RECIPE...]
python tests/benchmarks/export_agreement.py --int8 RUN... --data DATA
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from peers import random_checkpoint

import distill_depth as dd
from distill_depth.config.recipes import load_recipe, recipe_names
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.inference.backends.runtimes import installed_runtimes
from distill_depth.models.optimising import relative_difference


def float_exports(recipes, scratch):
    rooms = [render_room(0, (480, 640)).rgb, render_room(1, (900, 1600)).rgb]
    print(f"| Recipe | Spread of log depth | {' | '.join(installed_runtimes())} |")
    print("|---" * (2 + len(installed_runtimes())) + "|")
    seen = []
    for recipe in recipes:
        config = load_recipe(recipe).model
        architecture = config.model_dump(exclude={"pretrained", "frozen_stages", "dropout"})
        if config.depth_input == "required" or architecture in seen:
            continue
        seen.append(architecture)
        checkpoint = random_checkpoint(recipe, scratch)
        in_torch = dd.load(checkpoint)
        file = dd.export(in_torch, scratch / "model.onnx")["file"]
        height, width = config.size
        # Two pictures of different sizes, both cut to the model's aspect.
        pictures = [
            rgb[: rgb.shape[1] * height // width, : len(rgb) * width // height] for rgb in rooms
        ]
        expected = [in_torch.predict(rgb) for rgb in pictures]
        cells = []
        for runtime in installed_runtimes():
            exported = dd.load(file, runtime=runtime)
            difference = max(
                relative_difference(torch.tensor(exported.predict(rgb)), torch.tensor(depth))
                for rgb, depth in zip(pictures, expected, strict=True)
            )
            cells.append(f"{difference:.4%}")
        print(f"| {recipe} | {np.log(expected[0]).std():.2f} | {' | '.join(cells)} |", flush=True)
        checkpoint.unlink()


def int8_exports(runs, data, scratch):
    print("| Run | Precision | Runtime | MB | δ1 | RMSE | Median ms |" + "\n" + "|---" * 7 + "|")
    for run in runs:
        for precision, options in {"fp32": {}, "int8": {"int8": True, "data": data}}.items():
            file = dd.export(run, scratch / "model.onnx", **options)["file"]
            cost = dd.benchmark(file, seconds=1, memory=False)
            for runtime, times in cost["runtimes"].items():
                scores = dd.evaluate(dd.load(file, runtime=runtime), data=data)
                print(
                    f"| {run} | {precision} | {runtime} | {cost['file_bytes'] / 1e6:.1f} "
                    f"| {scores['delta1']:.4f} | {scores['rmse']:.4f} | {times['median_ms']:.2f} |",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "recipes", nargs="*", default=[n for n in recipe_names() if n != "teacher-base"]
    )
    parser.add_argument("--int8", nargs="+", metavar="RUN", help="trained runs")
    parser.add_argument("--data", default="synthetic")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.int8:
            int8_exports(arguments.int8, arguments.data, Path(scratch))
        else:
            float_exports(arguments.recipes, Path(scratch))


if __name__ == "__main__":
    main()
