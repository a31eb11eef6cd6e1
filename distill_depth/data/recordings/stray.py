"""The folders of Stray Scanner, an iPhone app: a video, and lidar depth for each of its frames."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from distill_depth.data.recordings.shots import Recording, Shot
from distill_depth.errors import UserError
from distill_depth.io.camera_files import as_camera
from distill_depth.io.depth_files import read_depth, read_stored
from distill_depth.io.video import decode_all, open_video

CAMERA, VIDEO = "camera_matrix.csv", "rgb.mp4"


def is_scan(path: Path) -> bool:
    return (path / CAMERA).is_file() and (path / "depth").is_dir() and not (path / "rgb").is_dir()


def open_scan(path: Path, with_depth: bool, depth_scale: float | None = None) -> Recording:
    if not (path / VIDEO).is_file():
        raise UserError(f"{path} is a Stray Scanner folder without its {VIDEO}.")
    maps = {
        int(file.stem): file for file in (path / "depth").glob("[0-9]*") if file.stem.isdecimal()
    }
    notes = ["Its depth is millimetres, without the pixels of low confidence."] * with_depth
    left_out: Counter[str] = Counter()

    def metres(file: Path) -> np.ndarray:
        depth = read_depth(file, depth_scale or 1000)
        if (rated := path / "confidence" / f"{file.stem}.png").exists():
            if (confidence := read_stored(rated)[0]).shape != depth.shape:
                raise UserError(f"{rated} has another size than {file}.")
            depth[confidence == 0] = 0
        return depth

    def shots() -> Iterator[Shot]:
        with open_video(str(path / VIDEO)) as video:
            try:
                for number, (seconds, rgb) in enumerate(decode_all(VIDEO, video)):
                    if not with_depth:
                        yield Shot(seconds, partial(np.asarray, rgb))
                    elif number in maps:
                        yield Shot(seconds, partial(np.asarray, rgb), partial(metres, maps[number]))
                    else:
                        left_out["pictures have no depth file"] += 1
            except UserError as cut:
                notes.append(f"{cut} Its whole frames are used.")

    return Recording(shots(), as_camera(path / CAMERA), notes, left_out)
