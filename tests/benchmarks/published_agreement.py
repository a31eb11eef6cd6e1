"""A published model's depth through each command, against transformers' own.

python tests/benchmarks/published_agreement.py hf:Intel/dpt-large PICTURE
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForDepthEstimation

import distill_depth as dd
from distill_depth.data.cache.pictures import centre
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.distill.labels import Labeller
from distill_depth.io.pictures import read_picture, write_picture
from distill_depth.training.distributed import Cluster
from distill_depth.training.plan import Clock, RunContext


@torch.no_grad()
def reference(name, pictures):
    processor = AutoImageProcessor.from_pretrained(name)
    model, options = AutoModelForDepthEstimation.from_pretrained(name), {}
    if model.config.model_type == "zoedepth":
        processor.do_pad, options = False, {"do_remove_padding": False}
    for rgb in pictures:
        output = model(**processor(images=rgb, return_tensors="pt"))
        (found,) = processor.post_process_depth_estimation(
            output, target_sizes=[rgb.shape[:2]], **options
        )
        yield found["predicted_depth"].numpy()


def difference(ours, theirs, unit_range):
    theirs = cv2.resize(theirs, ours.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if unit_range:  # relative labels have a scale and shift of their own
        ours = np.polyval(np.polyfit(ours.ravel().astype(float), theirs.ravel(), 1), ours)
    return f"{np.abs(ours - theirs).mean() / theirs.mean():.2%}"


def main(name, file):
    whole = read_picture(file)
    aspects = {"4:3": 4 / 3, "16:9": 16 / 9, "portrait": 3 / 4}
    pictures = [centre(whole, aspect).copy() for aspect in aspects.values()]
    truths = list(reference(name.removeprefix("hf:"), pictures))
    model, teacher = dd.load(name), dd.load(name, teaching=True)
    relative = model.card.relative
    print("picture predict label train-student")
    for (title, aspect), rgb, truth in zip(aspects.items(), pictures, truths, strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_picture(folder / "in/a.png", rgb)
            dd.label(teacher, folder / "in", folder / "out")
            labelled = dd.open_data(folder / "out").split("train")[0].read().depth
            context = RunContext(dd.Run(folder), Cluster(), Clock(None), False, {}, {})
            recipe = dd.load_recipe("small", ["distil.hints.representation=null"])
            labeller = Labeller(
                context, teacher, recipe, dd.ModelCard(size=(168, 224), aspect=aspect)
            )
            (table,) = labeller.tables([], find_unlabelled(folder / "in").frames, live=False)
            taught = table.finish(table.take(table.rows))["pseudo"][0]
        found = [(model.predict(rgb), False), (labelled, relative), (taught, relative)]
        print(title, *(difference(ours, truth, scaled) for ours, scaled in found))


if __name__ == "__main__":
    main(*sys.argv[1:])
