"""`predict` from the shell with `tiny`: a long 640x480 video, its memory, and one photo.

python tests/benchmarks/predict_speed.py [--model RUN] [--video FILE] [--frames 10000]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import psutil
from peers import random_checkpoint

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture
from distill_depth.io.streams import h264_writer, open_video_file

LOOP = 200


def footage(video):
    """The start of the given video, or a pan through a rendered room."""
    if video:
        with open_video_file(video) as stream:
            return [cv2.resize(rgb, (640, 480)) for _, (_, rgb) in zip(range(LOOP), stream.frames)]  # noqa: B905
    room = render_room(0, (480 + LOOP, 640 + 2 * LOOP)).rgb
    return [room[at : at + 480, 2 * at : 2 * at + 640].copy() for at in range(LOOP)]


def write_loop(path, pictures, frames):
    """Encode the pictures once, and repeat their packets up to `frames`."""
    once = path.with_stem("once")
    with h264_writer(once, pictures[0].shape, Fraction(30)) as write:
        for number, rgb in enumerate(pictures):
            write(number / 30, rgb)
    with av.open(path, "w") as looped:
        for lap in range(-(-frames // len(pictures))):
            with av.open(once) as source:
                video = source.streams.video[0]
                copy = looped.streams.video[0] if lap else looped.add_stream_from_template(video)
                shift = round(lap * len(pictures) / 30 / video.time_base)
                for packet in filter(lambda packet: packet.size, source.demux(video)):
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + shift,
                        packet.dts + shift,
                        copy,
                    )
                    looped.mux(packet)


def run_predict(*arguments):
    """Seconds from the shell, what the command printed, and its resident megabytes over time."""
    command = [sys.executable, "-m", "distill_depth", "predict", *map(str, arguments)]
    started, megabytes = time.perf_counter(), []
    with psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while process.poll() is None:
            megabytes.append(process.memory_info().rss / 1e6)
            time.sleep(0.01)
        printed = process.stdout.read().strip()
    if process.returncode:
        sys.exit(printed)
    return time.perf_counter() - started, printed.splitlines()[-1], megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a run of `tiny`; random weights by default")
    parser.add_argument("--video", type=Path, help="footage to loop; rendered by default")
    parser.add_argument("--frames", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model = arguments.model or random_checkpoint("tiny", scratch)
        file = dd.export(model, scratch / "tiny.onnx")["file"]
        pictures = footage(arguments.video)
        write_loop(scratch / "clip.mp4", pictures, arguments.frames)
        write_picture(scratch / "photo.jpg", pictures[0])
        out = ("--out", scratch / "out")

        runs = [run_predict(file, scratch / "photo.jpg", *out)[0] for _ in range(5)]
        print(f"One photo through the exported file: {statistics.median(runs):.2f} s")
        rows = {"exported": (file, arguments.frames), "checkpoint": (model, arguments.frames // 8)}
        for name, (source, frames) in rows.items():
            seconds, printed, memory = run_predict(
                source, scratch / "clip.mp4", *out, "--max-frames", frames
            )
            print(f"Video, {name}: {frames / seconds:.1f} frames a second with start-up. {printed}")
            marks = (
                f"{memory[len(memory) * at // 100]:.0f} MB at {at}%" for at in (25, 50, 75, 95)
            )
            print(f"  Resident memory: {', '.join(marks)}")


if __name__ == "__main__":
    main()
