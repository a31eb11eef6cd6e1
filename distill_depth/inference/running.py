"""Running `predict`'s jobs. Decoding and writing go on in threads while the network works."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from distill_depth.data.pictures import decode_picture, read_header
from distill_depth.data.threads import core_count, in_background
from distill_depth.errors import UserError
from distill_depth.inference.colours import Preview, typical_range
from distill_depth.inference.jobs import Job
from distill_depth.inference.outputs import Camera, OutputFolder
from distill_depth.inference.pipeline import affordable, batched, batched_alike, prefetched
from distill_depth.inference.predictor import Predictor
from distill_depth.progress import counting, say


class _Picture(NamedTuple):
    job: Job
    camera: Camera
    rgb: np.ndarray


def run_pictures(predictor: Predictor, jobs: Sequence[Job], folder: OutputFolder) -> dict[str, str]:
    """Returns what went wrong, by input."""
    failed: dict[str, str] = {}

    def read(job: Job) -> _Picture:
        header = read_header(str(job.source))
        rgb = decode_picture(str(job.source), header)
        return _Picture(job, folder.camera_for(job, rgb.shape, header.focal), rgb)

    def fail(job: Job, error: UserError) -> None:
        failed[job.origin] = str(error)
        say(str(error))
        advance(1)

    def readable() -> Iterator[_Picture]:
        for job, reading in zip(jobs, in_background(read, jobs, threads, threads), strict=True):
            try:
                yield reading.result()
            except UserError as error:
                fail(job, error)

    def predict(batch: Sequence[_Picture]) -> Iterator[tuple[_Picture, np.ndarray]]:
        job, camera, _ = batch[0]
        try:
            depths = _predict(predictor, job, [picture.rgb for picture in batch], camera)
        except UserError as error:
            if len(batch) == 1:
                fail(job, error)
            else:  # one bad picture must not take its neighbours with it
                yield from (pair for picture in batch for pair in predict([picture]))
        else:
            yield from zip(batch, depths, strict=True)
            advance(len(batch))

    def write(predicted: tuple[_Picture, np.ndarray]) -> None:
        (job, camera, rgb), depth = predicted
        folder.begin(job, camera)
        for kind in job.formats or ["png"]:
            folder.save_depth(job.stem, kind, rgb, depth, camera)
        preview = Preview(*typical_range(depth), depth.shape[1], folder.card.relative)(depth)
        bgr = cv2.cvtColor(preview, cv2.COLOR_RGB2BGR)
        folder.save(job.preview, cv2.imencode(".jpg", bgr)[1].tobytes())

    threads = min(core_count(), 4)
    batches = batched_alike(
        readable(), predictor.best_batch, lambda picture: (picture.rgb.shape, picture.camera.focal)
    )
    with counting("Predicting", len(jobs)) as advance:
        predicted = itertools.chain.from_iterable(map(predict, batches))
        for writing in in_background(write, predicted, threads, threads):
            writing.result()
    return failed


def run_stream(predictor: Predictor, job: Job, folder: OutputFolder, most: int | None) -> int:
    """Returns the number of frames. What was done before a break or Ctrl-C is kept."""
    from distill_depth.inference.streams import h264_writer, open_camera, open_video_file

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
            _predict(predictor, job, [first], camera)[0]
        )
        preview = Preview(*scale, first.shape[1], folder.card.relative)
        folder.begin(job, camera)
        if job.formats:
            (folder.path / job.stem).mkdir(exist_ok=True)
        encode = stack.enter_context(
            h264_writer(folder.path / job.preview, first.shape, stream.rate)
        )
        advance = stack.enter_context(counting(job.stem, most or stream.count))
        written = 0

        def write(frame: tuple[float, np.ndarray, np.ndarray]) -> None:
            nonlocal written
            seconds, rgb, depth = frame
            encode(seconds - start, preview(depth))
            for kind in job.formats:
                folder.save_depth(f"{job.stem}/{written:06d}", kind, rgb, depth, camera)
            written += 1
            advance(1)

        # A camera's frame must not wait for the next ones.
        size = affordable(predictor.best_batch, first.shape) if isinstance(source, Path) else 1

        def predicted() -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
            for batch in batched(itertools.chain([(start, first)], frames), size):
                times, pictures = zip(*batch, strict=True)
                yield from zip(
                    times, pictures, _predict(predictor, job, pictures, camera), strict=True
                )

        try:
            with closing(in_background(write, predicted(), ahead=size + 1)) as writings:
                for writing in writings:
                    writing.result()
        except (UserError, KeyboardInterrupt) as stop:
            if written:
                stack.close()
            # Ctrl-C is how a camera is meant to end.
            if isinstance(source, Path) or isinstance(stop, UserError):
                raise
    return written


def _predict(
    predictor: Predictor, job: Job, pictures: Sequence[np.ndarray], camera: Camera
) -> list[np.ndarray]:
    try:
        depths = predictor.predict_batch(pictures, camera.focal)
    except UserError as error:
        raise UserError(f"{job.origin}: {error}") from error
    if not all(np.isfinite(depth.max()) for depth in depths):
        raise UserError(f"{job.origin}: the model's output is not finite.")
    return depths
