"""A published model here and in transformers' pipeline, side by side.

python tests/benchmarks/labelling_speed.py hf:Intel/zoedepth-nyu-kitti PICTURE
"""

import statistics
import sys
import time

from PIL import Image
from transformers import pipeline

import distill_depth as dd
from distill_depth.io.pictures import read_picture

dd.tune_process()
rgb, ours = read_picture(sys.argv[2]), dd.load(sys.argv[1], "cpu")
theirs = pipeline("depth-estimation", sys.argv[1].removeprefix("hf:"), device="cpu")
calls = {"ours": lambda: ours.predict(rgb), "pipeline": lambda: theirs(Image.fromarray(rgb))}
seconds = {name: [] for name in calls}
for _ in range(4):
    for name, call in calls.items():
        began = time.perf_counter()
        call()
        seconds[name].append(time.perf_counter() - began)
own, other = (statistics.median(each[1:]) for each in seconds.values())
print(f"{own:.2f} s against {other:.2f} s: {other / own:.2f} times as fast")
