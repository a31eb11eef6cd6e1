"""The commands that use a trained model: predict, export, benchmark and label."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.shared import AsJson, DepthScale, Device, Model, Runtime, call
from distill_depth.errors import UserError

Fov = Annotated[float | None, Option(metavar="DEG", help="The camera's horizontal field of view.")]
Intrinsics = Annotated[
    str | None, Option(metavar="FX,FY,CX,CY|FILE", help="The camera, in the picture's pixels.")
]


def predict(
    model: Model,
    inputs: Annotated[
        list[str], Argument(help="Pictures, videos, folders, globs or a camera's index.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where the outputs go.")],
    format: Annotated[
        list[str] | None,
        Option(
            metavar="png|npy|ply",
            help="May be repeated. Default: png for a picture, and only the preview for a video.",
        ),
    ] = None,
    fov: Fov = None,
    intrinsics: Intrinsics = None,
    depth: Annotated[
        Path | None,
        Option(metavar="FILE_OR_DIR", help="Measured depth to pull onto, named as the pictures."),
    ] = None,
    depth_fov: Annotated[
        float | None, Option(metavar="DEG", help="--depth is the grid of a sensor this wide.")
    ] = None,
    depth_scale: DepthScale = None,
    steady: Annotated[
        bool, Option("--steady", help="Remove flicker, from video or from pictures in order.")
    ] = False,
    max_frames: Annotated[
        int | None, Option(help="Stop each video or camera after this many frames.")
    ] = None,
    runtime: Runtime = None,
    device: Device = None,
) -> None:
    """Write depth and a coloured preview for pictures, videos or a camera."""
    result = call(dd.predict, locals())
    done, failed = len(result["files"]), len(result["failed"])
    if done:
        rate = result["frames"] / result["seconds"]
        print(f"Wrote depth to {out} (frames: {result['frames']}, {rate:.1f} a second).")
    if failed:
        raise UserError(f"{failed} of {done + failed} inputs failed, for the reasons above.")


def calibrate(
    model: Model,
    out: Annotated[
        Path, Option(metavar="RUN", help="A new folder, or for an export a .onnx file.")
    ],
    data: Annotated[str | None, Option(metavar="SET", help="RGB-D frames of the camera.")] = None,
    points: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Or rows of picture, x, y, metres.")
    ] = None,
    fov: Fov = None,
    intrinsics: Intrinsics = None,
    depth_scale: DepthScale = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Fix a model's scale for a new camera."""
    result = call(dd.calibrate, locals())
    print(
        "Wrote {out}. Its depth is multiplied by {factor:.3f} (95% interval {low:.3f} to "
        "{high:.3f}, from {pictures} pictures).".format(**result)
    )


def export(
    model: Annotated[str, Argument(help="A run folder or a checkpoint.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    size: Annotated[
        str | None, Option(metavar="WxH", help="The pictures' size; makes shapes static.")
    ] = None,
    fov: Fov = None,
    intrinsics: Intrinsics = None,
    bare: Annotated[
        bool, Option("--bare", help="The network alone, for NPUs and mobile runtimes.")
    ] = False,
    int8: Annotated[bool, Option("--int8", help="Quantise. Needs --data.")] = False,
    data: Annotated[str | None, Option(help="Frames to calibrate and score int8 on.")] = None,
    depth_scale: DepthScale = None,
    as_json: AsJson = False,
) -> None:
    """Write one ONNX file that turns a picture into metres, checked against torch."""
    result = call(dd.export, locals())
    print(f"Wrote {out}: {result['file_bytes'] / 1e6:.1f} MB, ONNX opset {result['opset']}.")
    if result["fov"]:
        print(f"It is for a camera {result['fov']:.1f} degrees wide.")
    print(f"In fp32 it agrees with torch to {result['difference']:.4%}.")
    print(f"It leaves out: {'; '.join(result['left_out'])}.")
    if cost := result.get("int8"):
        from distill_depth.card import scored_on

        print(f"int8 in {cost['int8_layers']} of {cost['layers']} layers.", end=" ")
        print(f"Validated {scored_on(cost['int8'])}:")
        for metric in ("delta1", "abs_rel", "rmse"):
            before, after = cost["fp32"][metric], cost["int8"][metric]
            print(f"  {metric:8} fp32 {before:.4f}  int8 {after:.4f}  ({after - before:+.4f})")


def benchmark(
    model: Model,
    runtimes: Annotated[
        list[str] | None, Option("--runtime", help="torch, onnxruntime or openvino. Default: all.")
    ] = None,
    seconds: Annotated[float, Option(help="How long to time each runtime.")] = 2.0,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's size, memory and latency on each installed runtime."""
    result = call(dd.benchmark, locals())
    size, frame = ("{1}x{0}".format(*result[key]) for key in ("size", "frame"))
    file = f", {result['file_bytes'] / 1e6:.1f} MB on disk" if result["file_bytes"] else ""
    print(f"{result['parameters'] / 1e6:.2f}M parameters{file}, {result['precision']}")
    print(f"{result['macs'] / 1e9:.3f} GMAC at {size}")
    print(f"Batch 1, a {frame} frame in and depth out, {result['cores']} cores:")
    print(f"{'runtime':12} {'median ms':>10} {'95% ms':>10} {'memory MB':>10}")
    for name, row in result["runtimes"].items():
        memory = f"{row['memory_mb']:.0f}" if row["memory_mb"] else "unknown"
        print(f"{name:12} {row['median_ms']:10.2f} {row['p95_ms']:10.2f} {memory:>10}")


def label(
    teacher: Model,
    inputs: Annotated[list[str], Argument(help="Pictures, videos, folders or a data set.")],
    out: Annotated[Path, Option(metavar="DIR", help="The new data set's folder.")],
    depth_input: Annotated[
        str, Option(metavar="none|all", help="all: complete a data set's measured depth.")
    ] = "none",
    depth_scale: DepthScale = None,
    device: Device = None,
) -> None:
    """Write a teacher's depth as a model-labelled data set. Run it again to continue."""
    result = call(dd.label, locals())
    print(f"{out} has {result['frames']} model-labelled frames, {result['new']} of them new.")
    if result["failed"]:
        raise UserError(f"{len(result['failed'])} frames were left out, for the reasons above.")
