"""Bare exports on OpenCV DNN, ncnn and LiteRT: agreement with torch, and latency.

python tests/benchmarks/bare_runtimes.py ONNX2TF [RUN...]

It needs `pip install ncnn pnnx ai-edge-litert`. ONNX2TF is that converter's command, which is best
kept in an environment of its own. With no RUN it takes the recipes, with random weights.
"""

import contextlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import ncnn
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from peers import random_checkpoint

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.evaluation.timing import time_side_by_side
from distill_depth.io.threads import core_count

run = partial(subprocess.run, check=True, capture_output=True)


def on_opencv(planes):
    network = cv2.dnn.readNetFromONNX("bare.onnx")
    return lambda: (network.setInput(planes), network.forward())[1]


def on_ncnn(planes):
    run([Path(sys.executable).with_name("pnnx"), "bare.onnx", "fp16=0"])
    network = ncnn.Net()
    options = network.opt
    options.use_fp16_storage = options.use_fp16_arithmetic = options.use_fp16_packed = False
    options.num_threads = core_count()
    network.load_param("bare.ncnn.param")
    network.load_model("bare.ncnn.bin")

    def call():
        with network.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(planes[0]).clone())
            return np.array(extractor.extract("out0")[1])

    return call


def on_litert(planes):
    # The converter would download this sample picture.
    np.save(
        "calibration_image_sample_data_20x128x128x3_float32.npy", np.ones((20, 128, 128, 3), "f")
    )
    run([converter, "-i", "bare.onnx", "-o", ".", "-nuo"])
    interpreter = Interpreter("bare_float32.tflite", num_threads=core_count())
    interpreter.allocate_tensors()
    (given,), (found,) = interpreter.get_input_details(), interpreter.get_output_details()

    def call():
        interpreter.set_tensor(given["index"], planes.transpose(0, 2, 3, 1))
        interpreter.invoke()
        return interpreter.get_tensor(found["index"])

    return call


converter = Path(sys.argv[1]).absolute()
for name in [Path(each).absolute() for each in sys.argv[2:]] or ["tiny", "small", "npu"]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        model = name if isinstance(name, Path) else random_checkpoint(name, ".")
        size = dd.export(model, "bare.onnx", bare=True)["size"]
        planes = cv2.dnn.blobFromImage(render_room(0, size).rgb, 1 / 255)
        with torch.no_grad():
            expected = dd.load_checkpoint(model).network(torch.from_numpy(planes)).numpy().squeeze()
        calls = {each.__name__[3:]: each(planes) for each in (on_opencv, on_ncnn, on_litert)}
        for runtime, row in time_side_by_side(calls, 1).items():
            worst = np.abs(np.exp(calls[runtime]().squeeze()) / expected - 1).max()
            print(f"| {Path(name).name} | {runtime} | {worst:.4%} | {row['median_ms']:.1f} ms |")
