"""NYU Depth V2 in HDF5: the labelled .mat file and the FastDepth pack."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.layouts.names import name_of, scene_of, split_of
from distill_depth.data.layouts.packs import NYU_CAMERA
from distill_depth.data.layouts.source import Source
from distill_depth.data.nyu.kinect import DUMP_FILE
from distill_depth.data.pairs import as_sample
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units, one_channel, reading
from distill_depth.io.pictures import check_pixels


@dataclass(frozen=True, slots=True)
class Hdf5Frame(Frame):
    file: str
    position: int | None
    """Which frame of the labelled file; None for a FastDepth file, which holds one."""
    units: Units
    camera: Camera | None

    @property
    def files(self) -> Sequence[str]:
        return (self.file,)

    def read(self) -> Sample:
        import h5py

        # Opened for each read, because a handle survives neither a fork nor pickling.
        with reading(self.file), h5py.File(self.file, "r") as file:
            names = ("rgb", "depth") if self.position is None else ("images", "depths")
            for name in names:
                check_pixels(
                    self.file,
                    max(np.prod(file[name].shape[-2:]), file[name].size // len(file[name])),
                )
            if self.position is None:
                rgb, stored = file["rgb"][()], file["depth"][()]
                rgb = rgb.transpose(1, 2, 0) if rgb.ndim == 3 and len(rgb) == 3 else rgb
            else:  # MATLAB's axes come reversed
                rgb, stored = file["images"][self.position].T, file["depths"][self.position].T
        if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
            raise UserError(f"{self.file}: colour must be uint8 RGB, not {rgb.dtype} {rgb.shape}.")
        return as_sample(
            np.ascontiguousarray(rgb),
            one_channel(stored, self.file),
            self.units,
            self.camera,
            self.file,
        )


def labelled_mat(source: Source) -> DataSet | None:
    candidates = [Path(source.absolute(f)) for f in source.files if f.lower().endswith(".mat")]
    for path in (path for path in candidates if path.name != "splits.mat"):
        import h5py

        if "nyu" not in path.name.lower() and not h5py.is_hdf5(path):
            continue
        with reading(path), h5py.File(path, "r") as file:
            if "images" not in file or "depths" not in file:
                continue
            scenes: list[str | None] = [None] * len(file["images"])
            if "scenes" in file:
                scenes = ["".join(map(chr, file[name][()].ravel())) for name in file["scenes"][0]]
        camera = source.camera or NYU_CAMERA
        frames = [
            (split, Hdf5Frame(f"{at + 1:04d}", scenes[at], str(path), at, source.units, camera))
            for split, positions in _official_splits(path, len(scenes)).items()
            for at in positions
        ]
        return source.dataset(frames, "nyu")
    return None


def _official_splits(labelled: Path, count: int) -> dict[str, list[int]]:
    import scipy.io

    path = labelled.with_name("splits.mat")
    if not path.exists():
        raise UserError(
            f"{labelled} needs splits.mat beside it, to keep the test frames out of training. "
            f"Get it with: distill-depth data download nyu --out {labelled.parent}"
        )
    try:
        stored = scipy.io.loadmat(path)
        splits = {s: stored[f"{s}Ndxs"].ravel().astype(int) - 1 for s in ("train", "test")}
    except (
        OSError,
        ValueError,
        KeyError,
        IndexError,
        NotImplementedError,
        scipy.io.matlab.MatReadError,
    ) as error:
        raise UserError(f"Cannot read trainNdxs and testNdxs from {path}: {error}") from error
    if not all(0 <= at < count for positions in splits.values() for at in positions):
        raise UserError(f"{path} names frames outside 1 to {count}, which {labelled.name} holds.")
    return {split: positions.tolist() for split, positions in splits.items()}


def fastdepth(source: Source) -> DataSet | None:
    files = [file for file in source.files if file.lower().endswith((".h5", ".hdf5"))]
    if not any(_holds_both(source.absolute(file)) for file in files[:8]):
        return None
    # The pack calls NYU's 654 test frames "val". Choosing a checkpoint on them would be a leak.
    official = {f for f in files if "/val/official/" in Path(source.absolute(f)).as_posix()}
    is_nyu = re.search(
        r"/nyudepthv2/(train|val)/[^/]+/\d{5}\.h5$", Path(source.absolute(files[0])).as_posix()
    )
    camera = source.camera or (NYU_CAMERA if is_nyu else source.spare_camera)
    frames, units = [], replace(source.units, integer_scale=source.spare_scale)
    for file in files:
        scene = scene_of(file.rpartition("/")[0])
        frame = Hdf5Frame(name_of(file), scene, source.absolute(file), None, units, camera)
        frames.append(("test" if file in official else split_of(file), frame))
    return source.dataset(frames, "fastdepth" if is_nyu else None)


def raw_dumps(source: Source) -> None:
    """These would pair up by time, but hold neither metres nor the colour camera's view."""
    if any(file.endswith(".pgm") and DUMP_FILE.fullmatch(file) for file in source.files):
        raise UserError(f"{source.path} holds raw dumps. Run `distill-depth data prepare` on it.")


def _holds_both(path: str) -> bool:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            return "rgb" in file and "depth" in file
    except OSError:
        return False
