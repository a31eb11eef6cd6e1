"""The README's picture, from the folder that `demo` wrote.

python tests/benchmarks/demo_picture.py runs/demo docs/demo.jpg
"""

import sys
from pathlib import Path

import numpy as np

import distill_depth as dd
from distill_depth.data.frames import spread
from distill_depth.evaluation.figures import _captioned, frame_tiles
from distill_depth.io.pictures import write_picture

student, control = (dd.load(Path(sys.argv[1], name)) for name in ("student", "student-control"))
rows = []
for frame in spread(dd.open_data("synthetic:600").split("test"), 2):
    own, other = (frame_tiles(model, frame) for model in (student, control))
    tiles = own.colour, own.truth, own.prediction, other.prediction
    captions = "picture", f"truth ({own.scale})", "student", "control: no teacher"
    rows.append(np.hstack(list(map(_captioned, tiles, captions))))
write_picture(Path(sys.argv[2]), np.vstack(rows))
