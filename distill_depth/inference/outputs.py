"""The folder that `predict` fills: depth files, point clouds, and a journal of what is what."""

import io
import json
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distill_depth.camera import (
    Intrinsics,
    checked_intrinsics,
    depth_factor,
    fov_from_focal,
    stated_focal,
)
from distill_depth.card import ModelCard
from distill_depth.errors import UserError
from distill_depth.inference.backends.stored import JOURNAL
from distill_depth.inference.jobs import Job
from distill_depth.io.depth_files import LARGEST_STORED, encode_png, png_scale
from distill_depth.io.outputs import write_file
from distill_depth.io.point_cloud import encode_ply, point_cloud

FORMATS = ("png", "npy", "ply")


class Camera(NamedTuple):
    origin: str
    """fov, intrinsics, EXIF, or model if the picture's own camera is unknown."""
    focal: float | None
    intrinsics: Intrinsics | None


class OutputFolder:
    def __init__(
        self, path: Path, card: ModelCard, fov: float | None, intrinsics: Sequence[float] | None
    ) -> None:
        self.path, self.card, self._fov = path, card, fov
        self._intrinsics = None if intrinsics is None else checked_intrinsics(intrinsics)
        self.cameras: Counter[str] = Counter()
        """How many inputs had each origin of camera."""
        self.png_scales: set[float] = set()
        self._lock = threading.Lock()

    def camera_for(self, job: Job, size: Sequence[int], exif: float | None = None) -> Camera:
        """The user's camera, or else the file's, or else the model's."""
        height, width = size[:2]
        if self._intrinsics:
            return Camera("intrinsics", self._intrinsics.fx / width, self._intrinsics)
        known = {"fov": stated_focal(width, fov=self._fov), "EXIF": exif, "model": self.card.focal}
        for origin, focal in known.items():
            if focal:
                centre = (width - 1) / 2, (height - 1) / 2
                return Camera(origin, focal, Intrinsics(focal * width, focal * width, *centre))
        if "ply" in job.formats:
            raise UserError(
                f"A point cloud needs a camera, and neither {job.origin} nor the model states one. "
                "Give --fov or --intrinsics."
            )
        return Camera("model", None, None)

    def expected_range(self, camera: Camera) -> tuple[float, float] | None:
        """The training depths, as this camera would give them."""
        if self.card.relative or self.card.depth_range is None:
            return None
        factor = float(depth_factor(camera.focal, self.card.focal))
        return self.card.depth_range[0] * factor, self.card.depth_range[1] * factor

    def begin(self, job: Job, camera: Camera) -> None:
        """Claim the job's files before they exist, so that a rerun after a crash knows them."""
        row = {
            "source": job.origin,
            "files": job.files,
            "units": "relative inverse depth" if self.card.relative else "metres",
            "camera": camera.origin,
            "fov": camera.focal and round(fov_from_focal(camera.focal), 2),
        }
        (self.path / job.stem).parent.mkdir(parents=True, exist_ok=True)
        with self._lock, (self.path / JOURNAL).open("a") as journal:
            self.cameras[camera.origin] += 1
            journal.write(json.dumps(row) + "\n")

    def save_depth(
        self, stem: str, kind: str, rgb: np.ndarray, depth: np.ndarray, camera: Camera
    ) -> None:
        if kind == "png":
            content = encode_png(depth, self._png_scale(depth, camera))
        elif kind == "npy":
            np.save(buffer := io.BytesIO(), depth)
            content = buffer.getvalue()
        else:
            assert camera.intrinsics is not None
            content = encode_ply(point_cloud(rgb, depth, camera.intrinsics))
        write_file(self.path / f"{stem}.{kind}", content)

    def _png_scale(self, depth: np.ndarray, camera: Camera) -> float:
        largest = float(depth.max())
        if self.card.relative:
            return (LARGEST_STORED - 1) / (largest or 1)
        # The model's range keeps one step through a video or a folder.
        scale = png_scale(max((largest, *(self.expected_range(camera) or ()))))
        self.png_scales.add(scale)
        return scale
