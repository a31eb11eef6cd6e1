"""Small data sets and shortcuts for the training tests."""

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from distill_depth.data.synthetic.rooms import render_room

SIZE = (60, 80)


def write_rooms(folder, count=24, first=0, focal=0.8, size=SIZE):
    """A data set in 16-bit millimetres whose last third is validation and test frames."""
    for name in ("rgb", "depth"):
        (folder / name).mkdir(parents=True)
    rows = []
    for number in range(count):
        rgb, depth, _ = render_room(3 * (first + number), size)
        cv2.imwrite(str(folder / f"rgb/{number:03d}.png"), rgb[..., ::-1])
        cv2.imwrite(
            str(folder / f"depth/{number:03d}.png"), (depth * 1000).round().astype(np.uint16)
        )
        rows.append(f"rgb/{number:03d}.png depth/{number:03d}.png\n")
    cuts = [0, count * 2 // 3, count * 2 // 3 + 5, count]
    for split, start, stop in zip(("train", "val", "test"), cuts, cuts[1:], strict=False):
        (folder / f"{split}.txt").write_text("".join(rows[start:stop]))
    fx = focal * size[1]
    (folder / "dataset.yaml").write_text(
        "train: train.txt\nval: val.txt\ntest: test.txt\ndepth_scale: 1000\n"
        f"intrinsics: {{fx: {fx}, fy: {fx}, cx: {size[1] / 2}, cy: {size[0] / 2}}}\n"
    )
    return folder


def write_photos(folder, count=12, size=(54, 96)):
    folder.mkdir(parents=True)
    for number in range(count):
        cv2.imwrite(
            str(folder / f"{number}.png"), render_room(9000 + 3 * number, size).rgb[..., ::-1]
        )
    return folder


def same_weights(one, other, name="last.safetensors"):
    first, second = (load_file(f"{run}/{name}") for run in (one, other))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def quick(*overrides, steps=6, recipe="micro", **options):
    return {"recipe": recipe, "steps": steps, "overrides": ["validations=1", *overrides], **options}
