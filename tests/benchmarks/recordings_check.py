"""A data set's test frames written as each kind of recording, read back; and memory by length.

python tests/benchmarks/recordings_check.py DATA
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import distill_depth as dd
from distill_depth.data.opening import open_as_stored

sys.path.insert(0, str(Path(__file__).parents[1]))
from recordings import KINDS, write_bag, write_scan

# The kernel's own record of the peak. That of `wait4` would include this process's memory.
PREPARE = """
import re, sys, distill_depth as dd
dd.prepare_data(*sys.argv[1:])
print(int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""

samples = [frame.read() for frame in dd.open_data(sys.argv[1]).split("test")]
frames, focal = [sample[:2] for sample in samples], samples[0].focal
fx = focal * frames[0][0].shape[1]
with tempfile.TemporaryDirectory() as scratch:
    os.environ["DISTILL_DEPTH_CACHE"] = scratch
    for kind in (*KINDS, "stray"):
        out = Path(scratch, kind)
        path = write_scan(out, frames, fx) if kind == "stray" else write_bag(out, kind, frames, fx)
        read = [(int(f.name[-6:]), f.read()) for f in open_as_stored(path).split("train")]
        worst = max(np.abs(sample.depth - frames[at][1]).max() for at, sample in read)
        print(f"{kind}: {len(read)} frames, {worst:.4f} m off, focal × {read[0][1].focal / focal}")
    for times in (1, 10):
        bag = write_bag(Path(scratch, f"long{times}"), "ros1", frames * times, fx)
        began = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", PREPARE, bag, f"{bag}-out"], text=True
        )
        seconds, size = time.perf_counter() - began, bag.stat().st_size / 1e6
        print(f"A bag of {size:.0f} MB: {seconds:.1f} s, and {peak.strip()} MB at most")
