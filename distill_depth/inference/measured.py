"""The measured depth that `predict --depth` finds for each picture or frame."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from distill_depth.data.layouts.manifest import manifest_above, stated_scale
from distill_depth.data.pairs import same_aspect
from distill_depth.errors import UserError
from distill_depth.inference.anchoring import MOST_ZONES
from distill_depth.inference.jobs import Job
from distill_depth.io.depth_files import (
    DEPTH_SUFFIXES,
    PLAUSIBLE_METRES,
    Units,
    png_notes,
    read_stored,
)
from distill_depth.io.folders import list_files, natural_order, without_suffix


class MeasuredDepth:
    """One file for one picture, or a folder: by a picture's name, or in order for a video."""

    def __init__(self, path: Path, jobs: list[Job], scale: float | None, fov: float | None) -> None:
        if not path.exists():
            raise UserError(f"--depth {path} does not exist.")
        self.path, self.fov = path, fov
        self._scale = scale or ((manifest := manifest_above(path / "x")) and stated_scale(manifest))
        files = list_files(path) if path.is_dir() else []
        self._files = sorted(
            (f for f in files if f.lower().endswith(DEPTH_SUFFIXES)), key=natural_order
        )
        self._by_stem = defaultdict(list)
        for file in self._files:
            for stem in {without_suffix(file), Path(file).stem}:
                self._by_stem[stem].append(file)
        moving = any(job.moving for job in jobs)
        if (len(jobs) > 1 and (moving or path.is_file())) or (moving and path.is_file()):
            raise UserError(
                "--depth is a file for one picture, a folder of files named as the pictures are, "
                "or a folder with a file for each frame of one video."
            )

    def of(self, job: Job, size: tuple[int, ...], frame: int | None = None) -> np.ndarray:
        file = self.path if self.path.is_file() else self.path / self._find(job, frame)
        stored = read_stored(file)[0]
        if self.fov is None and not same_aspect(size, stored.shape):
            advice = " For a sensor's grid, give --depth-fov." * (max(stored.shape) <= MOST_ZONES)
            raise UserError(f"{file} has another shape than its picture.{advice}")
        noted = png_notes(file).get("depth_scale") if file.suffix.lower() == ".png" else None
        depth = Units(float(noted) if noted else self._scale or None).metres(stored, file)
        if (
            depth.any()
            and not PLAUSIBLE_METRES[0] <= np.median(depth[depth > 0]) <= PLAUSIBLE_METRES[1]
        ):
            raise UserError(f"{file} does not hold metres. Give its unit with --depth-scale.")
        return depth

    def _find(self, job: Job, frame: int | None) -> str:
        if frame is not None:
            if frame >= len(self._files):
                raise UserError(f"{self.path} has depth for only {frame} frames of {job.origin}.")
            return self._files[frame]
        found = self._by_stem.get(job.stem) or self._by_stem.get(Path(str(job.source)).stem, [])
        if len(found) != 1:
            raise UserError(f"{self.path} has {len(found) or 'no'} depth files for {job.origin}.")
        return found[0]
