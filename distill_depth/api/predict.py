"""Depth for pictures, folders, videos and cameras."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distill_depth.camera import fov_from_focal
from distill_depth.errors import UserError, unknown_name
from distill_depth.inference.jobs import Input, plan_jobs
from distill_depth.inference.loading import Model, load
from distill_depth.inference.outputs import FORMATS, OutputFolder
from distill_depth.inference.predictor import stated_focal
from distill_depth.inference.running import run_pictures, run_stream
from distill_depth.progress import say


def predict(
    model: Model,
    inputs: Input | Sequence[Input],
    out: str | os.PathLike[str],
    *,
    format: str | Sequence[str] = (),
    fov: float | None = None,
    intrinsics: Sequence[float] | None = None,
    max_frames: int | None = None,
    runtime: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write depth and a preview into `out` for each picture, video, folder, glob or camera index.

    `format` is png, npy, ply or several of them. With none, a picture gets a png and a video only
    its preview. Returns `files` (the outputs of each input), `failed` (what went wrong with each
    bad input; the others are finished), `frames` and `seconds`.
    """
    formats = list(dict.fromkeys([format] if isinstance(format, str) else format))
    for kind in formats:
        if kind not in FORMATS:
            raise unknown_name("format", kind, FORMATS)
    if max_frames is not None and max_frames < 1:
        raise UserError(f"--max-frames must be at least 1, not {max_frames}.")
    stated_focal(1, fov=fov, intrinsics=intrinsics)
    out = Path(out).expanduser()
    listed = [inputs] if isinstance(inputs, str | os.PathLike | int) else inputs
    jobs = plan_jobs(listed, out, formats)
    predictor = load(model, device, runtime)
    if predictor.card.depth_input == "required":
        raise UserError("This model needs measured depth. `label --depth-input all` gives it that.")
    if predictor.card.relative and "ply" in formats:
        raise UserError("A relative model gives no metres, so it cannot make a point cloud.")
    folder = OutputFolder(out, predictor.card, fov, intrinsics)
    for job in jobs:
        if isinstance(job.source, Path) and Path(job.stem).name != job.source.stem:
            say(f"{job.origin} is written as {job.stem}, because its own name is taken.")

    started = time.perf_counter()
    pictures = [job for job in jobs if not job.moving]
    failed = run_pictures(predictor, pictures, folder)
    frames = len(pictures) - len(failed)
    for job in jobs:
        if job.moving:
            try:
                frames += run_stream(predictor, job, folder, max_frames)
            except UserError as error:
                failed[job.origin] = str(error)
                say(str(error))
    seconds = time.perf_counter() - started
    _explain(folder)
    files = {j.origin: [out / file for file in j.files] for j in jobs if j.origin not in failed}
    return {"files": files, "failed": failed, "frames": frames, "seconds": seconds}


def _explain(folder: OutputFolder) -> None:
    """Say which camera was used, and any unit that is not the usual one."""
    card = folder.card
    if card.relative:
        say("This model is relative: its output is inverse depth of unknown scale, not metres.")
        return
    own = (
        f"the model's own, {fov_from_focal(card.focal):.1f} degrees wide" if card.focal else "none"
    )
    for origin, count in folder.cameras.items():
        source = {"model": f"{own} (--fov or --intrinsics gives yours)", "EXIF": "from EXIF"}
        say(f"Camera for {count} of the inputs: {source.get(origin, f'from --{origin}')}.")
    if card.focal is None and set(folder.cameras) - {"model"}:
        say("The model's training camera is unknown, so depth was not rescaled for yours.")
    if folder.png_scales - {1000}:
        steps = " or ".join(f"{1000 / scale:g}" for scale in sorted(folder.png_scales))
        say(f"For this range the PNGs are in steps of {steps} mm. Each states its depth_scale.")
