"""δ1 on NYU against the number of frames that keep their depth, for a student and its control.

    python tests/benchmarks/few_frames.py NYU OUT [--recipe tiny] [--steps 1200] [--plot FILE]

Evenly spaced training frames keep their depth, and the other pictures are unlabelled. Each count
has its own default teacher. Runs that have finished in OUT are only scored.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

import distill_depth as dd
from distill_depth.data.opening import open_as_stored

# Of the 795 frames, all but the 75 that validate are the last count.
EVERY = {12: 67, 50: 16, 200: 4, 720: 1}
SHOWN = ("delta1", "rmse", "edge_contrast")


def measure(nyu, count, out, recipe, steps):
    frames = nyu.split("train")
    data = replace(nyu, splits={"train": frames[:: EVERY[count]], "test": nyu.split("test")})
    plain = [frame.files[0] for at, frame in enumerate(frames) if at % EVERY[count]]
    teacher, student = dd.Run(out / f"{count}-teacher"), dd.Run(out / f"{count}-{recipe}")
    scores = out / f"{count}-{recipe}.json"
    if not scores.exists():
        if not teacher.record.get("finished"):
            dd.train_teacher(data, teacher, resume=True)
        options = {"recipe": recipe, "steps": steps, "overrides": ["intervals=false"]}
        dd.train_student(
            data,
            student,
            teacher=teacher,
            unlabelled=plain,
            with_control=True,
            resume=True,
            **options,
        )
        scores.write_text(json.dumps(dd.compare(student, data), default=str))
    return json.loads(scores.read_text())


def plot(found, path):
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for at, label in enumerate(("Student", "Control, with no teacher")):
        axes.plot(
            list(found), [each["runs"][at]["delta1"] for each in found.values()], "o-", label=label
        )
    axes.set(xscale="log", xlabel="NYU frames with depth", ylabel="δ1 on the test frames")
    axes.set_xticks(list(found), list(found))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nyu")
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="tiny")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--counts", type=int, nargs="+", choices=EVERY, default=list(EVERY))
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    dd.tune_process()
    nyu, found = open_as_stored(arguments.nyu), {}
    for count in arguments.counts:
        found[count] = measure(nyu, count, arguments.out, arguments.recipe, arguments.steps)
        cells = [" / ".join(f"{run[name]:.3f}" for run in found[count]["runs"]) for name in SHOWN]
        print(
            f"| {count} | {' | '.join(cells)} | {found[count]['gains'][0]['summary']} |", flush=True
        )
    if arguments.plot:
        plot(found, arguments.plot)


if __name__ == "__main__":
    main()
