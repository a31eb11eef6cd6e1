"""Depth for pictures, videos and cameras. Threads decode and write while the network works."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from distill_depth.camera import elongation, fov_from_focal, stated_focal
from distill_depth.data.frames import Sample
from distill_depth.errors import UserError, unknown_name
from distill_depth.inference.backends.exported import ExportedPredictor
from distill_depth.inference.cameras import Choice, pinhole_sample
from distill_depth.inference.jobs import Input, Job, find_sources, plan_jobs
from distill_depth.inference.loading import Model, load
from distill_depth.inference.measured import MeasuredDepth
from distill_depth.inference.outputs import FORMATS, OutputFolder, claimed
from distill_depth.inference.predictor import Predictor, is_unfamiliar
from distill_depth.inference.steady import Steadier
from distill_depth.io.camera_files import Intrinsics, as_camera
from distill_depth.io.colours import Preview, typical_range
from distill_depth.io.folders import PathLike
from distill_depth.io.pictures import decode_picture, read_header, write_figure
from distill_depth.io.threads import (
    in_background,
    in_threads,
    prefetched,
)
from distill_depth.progress import counting, say


def predict(
    model: Model,
    inputs: Input | Sequence[Input],
    out: PathLike,
    *,
    format: str | Sequence[str] = (),
    fov: float | None = None,
    intrinsics: Intrinsics | None = None,
    depth: PathLike | None = None,
    depth_fov: float | None = None,
    depth_scale: float | None = None,
    steady: bool = False,
    max_frames: int | None = None,
    runtime: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write depth and a preview into `out` for each picture, video, folder, glob or camera index.

    `format` is png, npy, ply or several of them. With none, a picture gets a png and a video only
    its preview. `depth` and `depth_fov` are as in `Predictor.predict`, but as files. `steady`
    removes flicker. Returns `files` (the outputs of each input), `failed` (what went wrong with
    each bad input; the others are finished), `frames`, how many were `unfamiliar`, and `seconds`.
    """
    formats = list(dict.fromkeys([format] if isinstance(format, str) else format))
    for kind in formats:
        if kind not in FORMATS:
            raise unknown_name("format", kind, FORMATS)
    if max_frames is not None and max_frames < 1:
        raise UserError(f"--max-frames must be at least 1, not {max_frames}.")
    camera = as_camera(intrinsics)
    if fov is not None:
        stated_focal((1, 1), fov=fov, camera=camera)
    out = Path(out).expanduser()
    sources = find_sources([inputs] if isinstance(inputs, str | os.PathLike | int) else inputs, out)
    predictor = load(model, device, runtime)
    if depth is None and (depth_fov or predictor.card.depth_input == "required"):
        raise UserError(
            f"{'--depth-fov' if depth_fov else 'This model'} needs measured depth, from --depth."
        )
    if predictor.card.relative and "ply" in formats:
        raise UserError("A relative model gives no metres, so it cannot make a point cloud.")
    with claimed(out):
        jobs = plan_jobs(sources, out, formats)
        measured = depth and MeasuredDepth(Path(depth).expanduser(), jobs, depth_scale, depth_fov)
        work = Work(predictor, measured or None, steady)
        return _run(work, jobs, OutputFolder(out, predictor, fov, camera), max_frames)


class Work:
    """What is done to each picture between reading and writing."""

    def __init__(self, predictor: Predictor, measured: MeasuredDepth | None, steady: bool) -> None:
        self.predictor, self.measured, self.steady = predictor, measured, steady
        self.depth_fov = measured.fov if measured else None
        self.unfamiliar = self.other_aspect = 0

    def sample(self, job: Job, rgb: np.ndarray, camera: Choice, frame: int | None = None) -> Sample:
        depth = self.measured.of(job, rgb.shape, frame) if self.measured else None
        return pinhole_sample(rgb, depth, camera.focal, camera.camera, self.depth_fov)

    def depths(self) -> Callable[[Sequence[Sample]], list[np.ndarray]]:
        """A function for the batches of one sequence."""
        predictor, steadier = self.predictor, Steadier()
        names = [name for name in ("depth", "strangeness") if name in predictor.outputs]

        def run(samples: Sequence[Sample]) -> list[np.ndarray]:
            found = predictor.run(samples, names, self.depth_fov)
            depths = [outputs["depth"] for outputs in found]
            if not all(np.isfinite(depth.max()) for depth in depths):
                raise UserError("The model's output is not finite.")
            self.unfamiliar += sum(map(is_unfamiliar, found))
            self.other_aspect += sum(elongation(predictor.card, d.shape) != 1 for d in depths)
            return list(map(steadier, (s.rgb for s in samples), depths)) if self.steady else depths

        return run


def _run(
    work: Work, jobs: Sequence[Job], folder: OutputFolder, max_frames: int | None
) -> dict[str, Any]:
    for job in jobs:
        if isinstance(job.source, Path) and Path(job.stem).name != job.source.stem:
            say(f"{job.origin} is written as {job.stem}, because its own name is taken.")

    started = time.perf_counter()
    pictures = [job for job in jobs if not job.moving]
    failed = run_pictures(work, pictures, folder)
    frames = len(pictures) - len(failed)
    for job in jobs:
        if job.moving:
            try:
                frames += run_stream(work, job, folder, max_frames)
            except UserError as error:
                failed[job.origin] = str(error)
                say(str(error))
    seconds = time.perf_counter() - started
    _explain(folder)
    if work.unfamiliar:
        say(f"{work.unfamiliar} of {frames} frames are unlike any that the model learnt from.")
    if work.other_aspect and isinstance(work.predictor, ExportedPredictor):
        say(
            f"{work.other_aspect} frames have another aspect than this file is made for, which "
            "costs accuracy and time. Export the model again with their --size."
        )
    files = {
        j.origin: [folder.path / file for file in j.files] for j in jobs if j.origin not in failed
    }
    return {
        "files": files,
        "failed": failed,
        "frames": frames,
        "unfamiliar": work.unfamiliar,
        "seconds": seconds,
    }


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
        source = {
            "model": f"{own} (--fov or --intrinsics gives yours)",
            "fov": "from --fov",
            "intrinsics": "from --intrinsics",
        }
        say(f"Camera for {count} of the inputs: {source.get(origin, f'from {origin}')}.")
    if card.focal is None and set(folder.cameras) - {"model"}:
        say("The model's training camera is unknown, so depth was not rescaled for yours.")
    if folder.png_scales - {1000}:
        steps = " or ".join(f"{1000 / scale:g}" for scale in sorted(folder.png_scales))
        say(f"For this range the PNGs are in steps of {steps} mm. Each states its depth_scale.")


def run_pictures(work: Work, jobs: Sequence[Job], folder: OutputFolder) -> dict[str, str]:
    """Returns what went wrong, by input."""
    failed: dict[str, str] = {}

    def read(job: Job) -> tuple[Any, Sample]:
        header = read_header(str(job.source))
        rgb = decode_picture(str(job.source), header)
        camera = folder.camera_for(job, rgb.shape, header)
        return (job, camera, rgb), work.sample(job, rgb, camera)

    def fail(job: Job, error: UserError) -> None:
        named = str(job.source) in str(error)
        failed[job.origin] = str(error) if named else f"{job.origin}: {error}"
        say(failed[job.origin])
        advance(1)

    def write(predicted: tuple[Any, np.ndarray]) -> None:
        (job, camera, rgb), depth = predicted
        depth = camera.camera.undistorted(depth, back=True) if camera.camera else depth
        folder.begin(job, camera)
        for kind in job.formats or ["png"]:
            folder.save_depth(job.stem, kind, rgb, depth, camera)
        preview = Preview(*typical_range(depth), depth.shape[1], folder.card.relative)
        write_figure(folder.path / job.preview, preview(depth))
        advance(1)

    with counting("Predicting", len(jobs)) as advance:
        pictures = in_threads(read, jobs, fail)
        predicted = work.predictor.over(
            pictures, work.depths(), lambda key, error: fail(key[0], error)
        )
        deque(in_threads(write, predicted), 0)
    return failed


def run_stream(work: Work, job: Job, folder: OutputFolder, most: int | None) -> int:
    """Returns the number of frames. What was done before a break or Ctrl-C is kept."""
    from distill_depth.io.streams import h264_writer, open_camera, open_video_file

    predictor, depths = work.predictor, work.depths()
    with ExitStack() as stack:
        source = job.source
        stream = stack.enter_context(
            open_video_file(source) if isinstance(source, Path) else open_camera(source)
        )
        frames = stack.enter_context(
            closing(prefetched(itertools.islice(stream.frames, most), predictor.best_batch + 1))
        )
        start, first = next(frames)
        camera = folder.camera_for(job, first.shape)
        scale = folder.expected_range(camera) or typical_range(
            predictor.run([work.sample(job, first, camera, 0)], depth_fov=work.depth_fov)[0][
                "depth"
            ]
        )
        preview = Preview(*scale, first.shape[1], folder.card.relative)
        folder.begin(job, camera)
        if job.formats:
            (folder.path / job.stem).mkdir(exist_ok=True)
        encode = stack.enter_context(
            h264_writer(folder.path / job.preview, (len(first), 2 * first.shape[1]), stream.rate)
        )
        advance = stack.enter_context(counting(job.stem, most or stream.count))
        written = 0

        def write(frame: tuple[tuple[float, np.ndarray], np.ndarray]) -> None:
            nonlocal written
            (seconds, rgb), depth = frame
            depth = camera.camera.undistorted(depth, back=True) if camera.camera else depth
            encode(seconds - start, cv2.hconcat([rgb, preview(depth)]))
            for kind in job.formats:
                folder.save_depth(f"{job.stem}/{written:06d}", kind, rgb, depth, camera)
            written += 1
            advance(1)

        stamped = itertools.chain([(start, first)], frames)
        samples = (
            (frame, work.sample(job, frame[1], camera, at)) for at, frame in enumerate(stamped)
        )
        # A camera's frame must not wait for the next ones.
        parts = [samples] if isinstance(source, Path) else ([each] for each in samples)
        predicted = (pair for part in parts for pair in predictor.over(part, depths))
        try:
            with closing(
                in_background(write, predicted, ahead=predictor.best_batch + 1)
            ) as writings:
                for writing in writings:
                    writing.result()
        except (UserError, KeyboardInterrupt) as stop:
            if written:
                stack.close()
            # Ctrl-C is how a camera is meant to end.
            if isinstance(source, Path) or isinstance(stop, UserError):
                raise
    return written
