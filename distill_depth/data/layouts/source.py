"""What a layout is given, and how it makes frames and a data set."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from distill_depth.camera import Camera
from distill_depth.data.frames import SPLITS, DataSet, Frame
from distill_depth.data.layouts.cameras import CameraFiles
from distill_depth.data.layouts.names import name_of, scene_of, unstated_kind
from distill_depth.data.layouts.packs import NYU_CAMERA, Pack, is_genuine, pack_named
from distill_depth.data.pairs import PairFrame
from distill_depth.io.depth_files import Units, UnknownUnitsError
from distill_depth.io.folders import list_files


@dataclass
class Source:
    """A file or folder to read as a data set, with what the user has said about it."""

    path: Path
    root: Path
    """The absolute folder that `files` and frames' names are relative to."""
    units: Units = field(default_factory=Units)
    camera: Camera | None = None
    spare_scale: float | None = None
    """For integers whose unit nothing else states: a mix's --depth-scale."""
    spare_camera: Camera | None = None
    """That of a data set around this one."""
    left_out: Counter[str] = field(default_factory=Counter)
    by_folder: bool = True
    """Whether the folders in a list's paths decide the split."""

    def __post_init__(self) -> None:
        self._packs: dict[Pack, bool] = {}
        self._cameras = CameraFiles(self.root.parent)
        self._units = cache(partial(replace, self.units))

    @cached_property
    def files(self) -> list[str]:
        """Everything at or below `path`, without stray system files or this product's outputs."""
        place = self.relative(self.path)
        if not self.path.is_dir():
            return [place]
        return [file if place == "." else f"{place}/{file}" for file in list_files(self.path)]

    def at(self, path: Path) -> "Source":
        return replace(self, path=path)

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    def absolute(self, file: str) -> str:
        return os.path.normpath(f"{self.root}/{file}")

    def pair(
        self,
        colour: str,
        depth: str,
        *,
        scene: str | None = None,
        scale: float | None = None,
        camera: Camera | None = None,
        frame_type: type[PairFrame] = PairFrame,
        mask: str | None = None,
        **units: Any,
    ) -> PairFrame:
        """A frame of two `files`. The user's scale and camera win over those given here."""
        paths, origin = (self.absolute(colour), self.absolute(depth)), "the layout"
        if not (self.camera or camera) and (stated := self._cameras.find(paths[0])):
            camera, scale, origin = stated.camera, scale or stated.depth_scale, stated.camera.origin
        if pack := self._pack(*paths, camera):
            scale, origin = pack.scale, pack.name
            camera = camera or self.spare_camera or (NYU_CAMERA if pack.protocol == "nyu" else None)
        if not (scale or self.units.integer_scale):
            scale, origin = self.spare_scale, "--depth-scale"
        if scale and not self.units.scale:
            units |= {"integer_scale": scale, "origin": origin}
        if not (self.units.kind or units.get("kind")) and (
            shown := unstated_kind(f"{self.root.name}/{depth}")
        ):
            raise UnknownUnitsError(_UNSTATED[shown].format(paths[1]))
        scene = scene or scene_of(colour.rpartition("/")[0])
        camera = self.camera or camera or self.spare_camera
        return frame_type(
            name_of(colour),
            scene,
            *paths,
            self._units(**units),
            camera,
            mask=mask and self.absolute(mask),
        )

    def _pack(self, colour: str, depth: str, camera: Camera | None = None) -> Pack | None:
        if (pack := pack_named(depth)) and pack not in self._packs:
            self._packs[pack] = is_genuine(pack, colour, depth, camera)
        return pack if pack and self._packs[pack] else None

    def dataset(
        self,
        frames: Iterable[tuple[str, Frame]],
        protocol: str | None = None,
        unpaired: Iterable[str] = (),
    ) -> DataSet | None:
        """A data set of (split, frame) items, or None if there are none."""
        items = list(frames)
        if not items:
            return None
        splits = {name: [frame for split, frame in items if split == name] for name in SPLITS}
        if isinstance(first := items[0][1], PairFrame) and (
            pack := self._packs and self._pack(first.colour, first.depth)
        ):
            # Another camera's frames must not get NYU's crop and range.
            other = (
                pack.protocol == "nyu" and first.camera and abs(first.camera.fx - NYU_CAMERA.fx) > 1
            )
            protocol = None if other else pack.protocol
        return DataSet(
            str(self.path),
            {split: frames for split, frames in splits.items() if frames},
            protocol,
            self.units.min_depth,
            self.units.max_depth,
            unpaired=[self.absolute(file) for file in unpaired],
            left_out=self.left_out,
        )


_UNSTATED = {
    "disparity": "By its name, {} holds disparity, not metres. If so, put `depth_kind: "
    "disparity`, the `baseline` in metres and the `intrinsics` in dataset.yaml. If it is depth "
    "after all, put `depth_kind: z`.",
    "ray": "By its name, {} holds distance along the ray. If so, put `depth_kind: ray` and the "
    "`intrinsics` in dataset.yaml. If it is depth along the optical axis, put `depth_kind: z`.",
}
