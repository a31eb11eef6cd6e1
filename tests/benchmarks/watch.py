"""Run a command, then print its time and the most memory that it and its children allocated.

    python tests/benchmarks/watch.py distill-depth train-student ...

Mapped files, such as the caches and the libraries, are left out. Linux only.
"""

import contextlib
import sys
import time

import psutil

began, process, peak = time.monotonic(), psutil.Popen(sys.argv[1:]), 0
while process.poll() is None:
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [each.memory_info() for each in (process, *process.children(recursive=True))]
        peak = max(peak, sum(memory.rss - memory.shared for memory in family))
    time.sleep(0.25)
print(f"{time.monotonic() - began:.0f} s, {peak / 1e9:.2f} GB allocated at most")
sys.exit(process.returncode)
