"""Finding the camera file that lies beside some pictures."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from distill_depth.errors import UserError
from distill_depth.io.camera_files import CAMERA_SUFFIXES, Calibration, read_calibration
from distill_depth.io.folders import is_stray, without_suffix

_NAMED = re.compile(r"intrinsic|calib|^cam|_cam|^ost$|^k$|^transforms$|^metadata$")
_OTHER = {"depth", "ir", "infra", "extrinsic", "extrinsics", "pose", "poses", "right", "trajectory"}
_FOLDERS = ("intrinsic", "intrinsics", "calib", "calibration")


class CameraFiles:
    """Looks in a picture's folder and those above it, as far as `top`. The nearest file wins."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._in = cache(self._read)

    def find(self, picture: str) -> Calibration | None:
        folder, name = os.path.split(picture)
        return next(self._candidates(folder, without_suffix(name)), None)

    def _candidates(self, folder: str, name: str) -> Iterator[Calibration]:
        """`name` is the picture's path from `folder`, without its suffix."""
        stem = name.rpartition("/")[2]
        shared, by_picture = self._in(folder)
        if stem in by_picture:
            yield from read_calibration(by_picture[stem]).values()
        yield from (shared[key] for key in (name, stem, "") if key in shared)
        above, own = os.path.split(folder)
        if len(folder) > len(str(self.top)):
            yield from self._candidates(above, f"{own}/{name}")

    def _read(self, folder: str) -> tuple[dict[str, Calibration], dict[str, Path]]:
        """The cameras that a folder's files state, and the files that may be one picture's own."""
        names = os.listdir(folder) if os.path.isdir(folder) else []  # noqa: PTH112, PTH208
        inner = [Path(folder, name) for name in names if name.lower() in _FOLDERS]
        inside = [
            file
            for each in inner
            for file in each.glob("*")
            if file.suffix.lower() in CAMERA_SUFFIXES
        ]
        beside = [Path(folder, name) for name in names if name.lower().endswith(CAMERA_SUFFIXES)]
        found = {}
        for file in sorted([*beside, *inside]):
            stem = file.stem.lower()
            other = (
                _OTHER & {*re.findall("[a-z]+", stem)}
                or re.search(r"\d{4}", stem)
                or is_stray(file.name)
            )
            if (
                _NAMED.search(stem)
                and not other
                and file.is_file()
                and (stated := read_calibration(file))
            ):
                found[file] = stated
        coloured = {
            file: each
            for file, each in found.items()
            if re.search("colou?r|rgb", file.stem.lower())
        }
        (first, stated), *rest = (coloured or found or {Path(): {}}).items()
        for file, each in rest:
            if {round(c.camera.fx) for c in each.values()} != {
                round(c.camera.fx) for c in stated.values()
            }:
                raise UserError(
                    f"{first} and {file} state different cameras. Name the colour camera's as "
                    "`intrinsics` in a dataset.yaml."
                )
        return stated, {file.stem: file for file in inside}
