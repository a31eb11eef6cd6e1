"""Reading the calibration files that sensors, scanners and calibrators write."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from distill_depth.camera import Camera
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike, read_text, without_suffix
from distill_depth.io.yaml_files import parse_yaml

Intrinsics = Sequence[float] | PathLike | Camera
"""FX, FY, CX, CY in the picture's pixels, a camera matrix, or a camera file."""
CAMERA_SUFFIXES = (".txt", ".csv", ".json", ".yaml", ".yml", ".xml")
_MATRIX_KEYS = ("camera_matrix", "cameramatrix", "intrinsic_matrix", "cam_k", "k")
_LENS_KEYS = ("distortion_coefficients", "distcoeffs", "dist_coeffs", "dist_coeff", "d")
_NUMBER = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"


class Calibration(NamedTuple):
    camera: Camera
    depth_scale: float | None = None
    """Stored value per metre, if the file states it."""


def as_camera(given: Intrinsics | None) -> Camera | None:
    if given is None or isinstance(given, Camera):
        return given
    if isinstance(given, str | os.PathLike):
        if Path(given).expanduser().is_file():
            found = set(read_calibration(Path(given).expanduser()).values())
            if len(found) != 1:
                raise UserError(f"{given} holds {len(found)} cameras, where one is needed.")
            return found.pop().camera
        given = re.split(r"[,;\s]+", os.fspath(given).strip())  # type: ignore[assignment]
    try:
        numbers = np.array(given, float).ravel().tolist()
        return Camera(*numbers) if len(numbers) == 4 else Camera.from_matrix(numbers)
    except ValueError:
        shown = ",".join(map(str, np.ravel(given)))  # type: ignore[arg-type]
        raise UserError(
            f"Intrinsics are FX,FY,CX,CY in pixels or a camera file, not '{shown}'."
        ) from None


def read_calibration(path: Path) -> dict[str, Calibration]:
    """By the stem of the picture that it is for, or "" for all. Empty if the file has no camera."""
    text, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix == ".json":
            return _from_mapping(json.loads(text), str(path))
        if text.startswith("%YAML") or suffix == ".xml":
            return _from_mapping(_opencv_storage(text), str(path))
        if suffix in (".yaml", ".yml"):
            return _from_mapping(parse_yaml(text, path), str(path))
    except (KeyError, TypeError, ValueError, RecursionError, cv2.error, SystemError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"Cannot read the camera in {path}: {error}.") from error
    rows = [
        row
        for row in text.lower().splitlines()
        if re.fullmatch(rf"[][,;\s]*({_NUMBER}([][,;\s]+|$))+", row[:999])
    ]
    with suppress(ValueError):
        return {
            "": Calibration(
                Camera.from_matrix(re.findall(_NUMBER, " ".join(rows[:5])), origin=str(path))
            )
        }
    return {}


def _opencv_storage(text: str) -> dict[str, Any]:
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    nodes = {name: storage.getNode(name) for name in storage.root().keys()}  # noqa: SIM118
    return {
        name: node.mat() if node.isMap() else node.string() if node.isString() else node.real()
        for name, node in nodes.items()
        if not node.isSeq() and (not node.isMap() or "data" in node.keys())  # noqa: SIM118
    }


def _from_mapping(given: Any, origin: str) -> dict[str, Calibration]:
    if not isinstance(given, dict):
        return {}
    if given and all(str(key).isdecimal() for key in given):  # BOP: by the frame's number
        each = {key: _calibration(entry, origin) for key, entry in given.items()}
        return {f"{int(key):06d}": found for key, found in each.items() if found}
    if isinstance(frames := given.get("frames"), list):  # nerfstudio: a frame's values win
        each = {
            without_suffix(row["file_path"]): _calibration(given | row, origin) for row in frames
        }
        return {stem.removeprefix("./"): found for stem, found in each.items() if found}
    return {"": found} if (found := _calibration(given, origin)) else {}


def _calibration(entries: Mapping[Any, Any], origin: str) -> Calibration | None:
    given = {str(key).lower(): value for key, value in entries.items()}

    def first(*keys: str) -> Any:
        value = next((given[key] for key in keys if given.get(key) is not None), None)
        return value["data"] if isinstance(value, dict) and "data" in value else value

    lens = first(*_LENS_KEYS, "coeffs")
    model = str(first("distortion_model", "camera_model", "model")).lower()
    fisheye = "fisheye" in model or "equidistant" in model
    if lens is None:
        lens = [
            given.get(k, 0)
            for k in (("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3"))
        ]
    more = {
        "width": first("width", "image_width", "w"),
        "height": first("height", "image_height", "h"),
        "distortion": tuple(np.ravel(lens).astype(float).tolist()) if np.any(lens) else (),
        "fisheye": fisheye,
        "origin": origin,
    }
    if len(more["distortion"]) not in (0, 4, 5, 8, 12, 14):
        raise ValueError("a lens has 4, 5, 8, 12 or 14 distortion coefficients")
    if np.size(matrix := first(*_MATRIX_KEYS)) > 1:
        camera = Camera.from_matrix(matrix, **more)
    elif fx := first("fx", "fl_x"):
        fy, cx, cy = (
            x and float(x) for x in (first("fy", "fl_y"), first("cx", "ppx"), first("cy", "ppy"))
        )
        camera = Camera(float(fx), fy, cx, cy, **more)
    else:
        return None
    scale = given.get("depth_scale")
    if "cam_k" in given:  # BOP's is millimetres per stored value
        scale = scale and 1000 / scale
    elif "depth_file_path" in given:
        scale = 1 / given.get("depth_unit_scale_factor", 0.001)
    elif scale and scale < 1:  # RealSense's is metres per stored value
        scale = 1 / scale
    return Calibration(camera, scale and float(scale))
