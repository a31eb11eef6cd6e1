"""Matching frames with the same views from another camera."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from distill_depth.data.frames import Frame, Sample
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike
from distill_depth.io.pictures import find_pictures, read_picture


@dataclass(frozen=True, slots=True)
class RetakenFrame(Frame):
    """A frame's depth and camera, with another camera's picture of the same view."""

    original: Frame
    file: str

    @property
    def files(self) -> Sequence[str]:
        return [self.file, *self.original.files]

    def read(self) -> Sample:
        sample, rgb = self.original.read(), read_picture(Path(self.file))
        (height, width), (rows, columns) = sample.rgb.shape[:2], rgb.shape[:2]
        if abs(math.log(width * rows / (height * columns))) > 0.02:
            raise UserError(
                f"{self.file} is {columns}x{rows}, so it cannot be aligned with {self.name}, "
                f"which is {width}x{height}."
            )
        return sample._replace(rgb=rgb)


def pair_with_new_images(frames: Sequence[Frame], folder: PathLike) -> dict[str, RetakenFrame]:
    """Partners by frame name. Stems decide, and where a stem repeats, the folders above it."""
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise UserError(f"The folder of new images, {folder}, does not exist.")
    by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for file in map(Path, find_pictures(root)):
        for part in {"", *file.relative_to(root).parts[:-1]}:
            by_folder[file.stem.lower(), part.lower()].append(file)

    def shared(name: PurePosixPath, file: Path) -> int:
        return len({part.lower() for part in file.relative_to(root).parts[:-1]} & {*name.parts})

    claims: dict[Path, list[tuple[int, Frame]]] = defaultdict(list)
    for frame in frames:
        name = PurePosixPath(frame.name.lower())
        lists = [
            by_folder[key] for p in ("", *name.parts[:-1]) if (key := (name.name, p)) in by_folder
        ]
        if not lists:
            continue
        ranked = sorted(((shared(name, file), file) for file in min(lists, key=len)), reverse=True)
        for count, file in ranked:
            if count == ranked[0][0]:
                claims[file].append((count, frame))

    partners: dict[str, RetakenFrame] = {}
    for file, claimants in claims.items():
        most = max(count for count, _ in claimants)
        frame, *rivals = (frame for count, frame in claimants if count == most)
        if rivals:
            raise UserError(
                f"{file} matches both {frame.name} and {rivals[0].name}. Put the new images in "
                "sub-folders named like those of the data."
            )
        if taken := partners.get(frame.name):
            raise UserError(f"Both {taken.file} and {file} match the frame {frame.name}.")
        partners[frame.name] = RetakenFrame(frame.name, frame.scene, frame, str(file))
    if not partners:
        raise UserError(
            f"No picture in {folder} has the file stem of a frame, such as {frames[0].name}."
        )
    return partners
