"""The folder that `predict` fills: depth files, point clouds, and a journal of what is what."""

import io
import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from distill_depth.camera import (
    Camera,
    depth_factor,
    fov_from_focal,
)
from distill_depth.data.layouts.names import COLOUR_FOLDERS, DEPTH_FOLDERS
from distill_depth.data.unlabelled import CamerasAround
from distill_depth.errors import UserError
from distill_depth.inference.cameras import Choice, choose_camera
from distill_depth.inference.jobs import Job
from distill_depth.inference.predictor import Predictor
from distill_depth.io.depth_files import DEPTH_SUFFIXES, LARGEST_STORED, encode_png, png_scale
from distill_depth.io.folders import JOURNAL, list_files, read_journal
from distill_depth.io.outputs import MARK, is_marked, write_file
from distill_depth.io.pictures import Header
from distill_depth.io.point_cloud import encode_ply, point_cloud
from distill_depth.progress import say

FORMATS = ("png", "npy", "ply")


class OutputFolder:
    def __init__(
        self, path: Path, predictor: Predictor, fov: float | None, camera: Camera | None
    ) -> None:
        self.path, self.card, self._fov, self._camera = path, predictor.card, fov, camera
        self._model = predictor.identity
        self.cameras: Counter[str] = Counter()
        """How many inputs had each origin of camera."""
        self.png_scales: set[float] = set()
        self._earlier: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in read_journal(path):
            self._earlier[row["source"]].append(row)
        self._lock, self._around = threading.Lock(), CamerasAround()

    def camera_for(self, job: Job, size: Sequence[int], header: Header | None = None) -> Choice:
        around = self._around(job.origin) if isinstance(job.source, Path) else None
        choice = choose_camera(size, None, self._fov, self._camera, header, around)
        if "ply" in job.formats and not (choice.focal or self.card.focal):
            raise UserError(
                f"A point cloud needs a camera, and neither {job.origin} nor the model states one. "
                "Give --fov or --intrinsics."
            )
        return choice._replace(focal=choice.focal or self.card.focal)

    def expected_range(self, camera: Choice) -> tuple[float, float] | None:
        """The training depths, as this camera would give them."""
        if self.card.relative or self.card.depth_range is None:
            return None
        factor = float(depth_factor(camera.focal, self.card.focal))
        return self.card.depth_range[0] * factor, self.card.depth_range[1] * factor

    def begin(self, job: Job, camera: Choice) -> None:
        """Claim the job's files before they exist, so that a rerun after a crash knows them."""
        row = {
            "source": job.origin,
            "files": job.files,
            "units": "relative inverse depth" if self.card.relative else "metres",
            "model": self._model,
            "camera": Path(camera.origin).name,
            "fov": camera.focal and round(fov_from_focal(camera.focal), 2),
        }
        (self.path / job.stem).parent.mkdir(parents=True, exist_ok=True)
        for earlier in self._earlier[job.origin]:
            self._clear(earlier, job)
        with self._lock, (self.path / JOURNAL).open("a") as journal:
            self.cameras[camera.origin] += 1
            journal.write(json.dumps(row) + "\n")

    def _clear(self, row: Mapping[str, Any], job: Job) -> None:
        """Remove what an earlier run made of this input, where it would pass for this run's."""
        if not isinstance(job.source, Path):
            return
        other_model = row.get("model", self._model) != self._model
        for path in (
            self.path / file
            for file in row["files"]
            if ".." not in Path(file).parts and not Path(file).is_absolute()
        ):
            if path.is_dir():
                kinds = FORMATS if other_model else job.formats
                for frame in (
                    frame for kind in kinds for frame in path.glob(f"{'[0-9]' * 6}.{kind}")
                ):
                    frame.unlink()
            elif other_model and path.suffix[1:] in FORMATS:
                path.unlink(missing_ok=True)

    def save_depth(
        self, stem: str, kind: str, rgb: np.ndarray, depth: np.ndarray, camera: Choice
    ) -> None:
        """`depth` lies as the picture does, with its lens's distortion."""
        if kind == "png":
            content = encode_png(depth, self._png_scale(depth, camera), Software=MARK.decode())
        elif kind == "npy":
            np.save(buffer := io.BytesIO(), depth)
            content = buffer.getvalue()
        else:
            lens = camera.camera or Camera(camera.focal or 0, width=1).at(rgb.shape)
            content = encode_ply(point_cloud(lens.undistorted(rgb), lens.undistorted(depth), lens))
        write_file(self.path / f"{stem}.{kind}", content)

    def _png_scale(self, depth: np.ndarray, camera: Choice) -> float:
        largest = float(depth.max())
        if self.card.relative:
            return (LARGEST_STORED - 1) / (largest or 1)
        # The model's range keeps one step through a video or a folder.
        scale = png_scale(max((largest, *(self.expected_range(camera) or ()))))
        self.png_scales.add(scale)
        return scale


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold the folder, so that two commands never choose the same names."""
    beside = {folder.name.lower() for folder in out.resolve().parent.glob("*/")}
    in_data = out.name.lower() in DEPTH_FOLDERS and beside & {*COLOUR_FOLDERS} and out.is_dir()
    if in_data and any(file.lower().endswith(DEPTH_SUFFIXES) for file in list_files(out)):
        raise UserError(f"{out} holds a data set's measured depth. Choose another --out.")
    if (
        (journal := out / JOURNAL).exists()
        and journal.stat().st_size
        and not is_marked(journal, [b'{"source": '])
    ):
        raise UserError(
            f"{journal} exists, and distill-depth did not write it. Choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command that writes to {out}.")
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # whoever waits for it makes a new one
            Path(lock.lock_file).unlink()
        lock.release()
