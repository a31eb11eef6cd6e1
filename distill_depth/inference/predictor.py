"""The interface that checkpoints, exports, Hugging Face models and stored predictions share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from distill_depth.camera import depth_factor, narrowing
from distill_depth.card import ModelCard
from distill_depth.data.frames import Sample
from distill_depth.data.unlabelled import CamerasAround
from distill_depth.errors import UserError
from distill_depth.inference.anchoring import anchor, sensor_extent
from distill_depth.inference.cameras import choose_camera, pinhole_sample
from distill_depth.inference.steady import Stream
from distill_depth.io.camera_files import Intrinsics, as_camera
from distill_depth.io.folders import PathLike
from distill_depth.io.pictures import decode_picture, read_header
from distill_depth.io.threads import batched_alike
from distill_depth.progress import say

MAX_ASPECT = 16
"""A picture's longer side may be this many times its shorter one."""


Key = TypeVar("Key")
Named = dict[str, np.ndarray]
"""A model's outputs for one picture: `depth` (H, W), and inner maps (h, w, C) at their own size."""
ERROR_OUTPUTS = ("errors", "strangeness")
"""Those of an `ErrorModel`."""


class Estimate(NamedTuple):
    depth: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """(H, W) metres. On frames like the held-out ones, 90% of true depths lie between the two."""
    unfamiliar: bool
    """The picture is unlike any that the model learnt from, so trust neither depth nor interval."""


class Predictor(ABC):
    card: ModelCard
    name = "a loaded model"
    outputs: Sequence[str] = ("depth",)
    """The names that `run` can be asked for."""
    trained_on: Sequence[str] = ()
    """Names of the training frames, where they are known."""
    _warned = False
    best_batch = 1
    """How many pictures should run at once, for the most pictures a second."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest of the weights, for caches."""

    @property
    def anchors(self) -> bool:
        """Whether its output is pulled onto measured depth, which else only its network reads."""
        return self.card.depth_input == "never"

    def cost(self) -> dict[str, int]:
        """`parameters` and `macs` for one picture, if there is a network to count."""
        return {}

    def save_scaled(self, path: Path, factor: float, card: ModelCard) -> None:
        """Write a copy with this card, whose depth is `factor` times as large."""
        raise NotImplementedError

    def predict(
        self,
        rgb: np.ndarray | PathLike,
        depth: np.ndarray | None = None,
        *,
        focal: float | None = None,
        fov: float | None = None,
        intrinsics: Intrinsics | None = None,
        depth_fov: float | None = None,
    ) -> np.ndarray:
        """Float32 metres (H, W) for a uint8 RGB picture (H, W, 3), or for a picture's file.

        `depth` is measured metres of the same view, of any size, with 0 where unknown. With
        `depth_fov` it is the grid of a range sensor that is that many degrees wide and looks
        the same way. The camera is one of `focal` (over the picture's width), `fov` (horizontal,
        in degrees) and `intrinsics` (fx, fy, cx, cy in this picture's pixels, or a camera file).
        A file's own is found as the command finds it. A relative model returns inverse depth of
        unknown scale and shift.
        """
        sample, as_taken = self._view_of(rgb, depth, focal, fov, intrinsics, depth_fov)
        return as_taken(self.run([sample], depth_fov=depth_fov)[0]["depth"])

    def estimate(
        self,
        rgb: np.ndarray | PathLike,
        *,
        focal: float | None = None,
        fov: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Estimate:
        """`predict` from the picture alone, with how far to trust it."""
        if self.card.interval is None or "errors" not in self.outputs:
            raise UserError(
                f"{self.name} has no error model. A finished run of a recipe with "
                "`intervals: true` has one, as the shipped students do."
            )
        sample, as_taken = self._view_of(rgb, None, focal, fov, intrinsics)
        (found,) = self.run([sample], ["depth", *ERROR_OUTPUTS])
        depth, reach = (
            as_taken(found["depth"]),
            np.exp(self.card.interval * found["errors"][..., 0]),
        )
        reach = as_taken(cv2.resize(reach, depth.shape[::-1]))
        low = depth / reach
        return Estimate(depth, low, np.multiply(depth, reach, out=reach), is_unfamiliar(found))

    def stream(self) -> Stream:
        """For video: its `predict` takes frame after frame, and gives depth without flicker."""
        return Stream(self.predict)

    def _view_of(
        self,
        rgb: np.ndarray | PathLike,
        depth: np.ndarray | None,
        focal: float | None,
        fov: float | None,
        intrinsics: Intrinsics | None,
        depth_fov: float | None = None,
    ) -> tuple[Sample, Callable[[np.ndarray], np.ndarray]]:
        """The picture as a pinhole would see it, and what takes a map back to the real lens."""
        header = around = None
        if isinstance(rgb, str | os.PathLike):
            file = os.path.abspath(Path(rgb).expanduser())  # noqa: PTH100
            rgb, around = decode_picture(file, header := read_header(file)), CamerasAround()(file)
        rgb = checked_picture(rgb)
        _, focal, camera = choose_camera(
            rgb.shape, focal, fov, as_camera(intrinsics), header, around
        )
        if focal and self.card.focal is None and not self.card.relative and not self._warned:
            self._warned = True
            say("The model's training camera is unknown, so depth is not rescaled for yours.")
        sample = pinhole_sample(rgb, depth, focal, camera, depth_fov)
        return sample, partial(camera.undistorted, back=True) if camera else np.asarray

    def run(
        self,
        samples: Sequence[Sample],
        names: Sequence[str] = ("depth",),
        depth_fov: float | None = None,
    ) -> list[Named]:
        """The named outputs for each sample. A sample's depth, if it has any, is an input."""
        results: list[Named] = []
        checked = (
            Sample(checked_picture(rgb), self._checked_depth(depth), focal)
            for rgb, depth, focal in samples
        )
        for batch in batched_alike(checked, self.best_batch, _view):
            pictures, depths, focals = zip(*batch, strict=True)
            first, asked, given, extent = depths[0], ["depth", *names], None, None
            if first is not None:
                asked += ["errors"] * ("errors" in self.outputs)
                if depth_fov is not None:
                    focal = focals[0] or self.card.focal
                    extent = sensor_extent(depth_fov, first.shape, pictures[0].shape, focal)
                # A depth encoder has seen maps of the picture's view, and never a sensor's zones.
                if extent is None and self.card.depth_input != "never":
                    given = np.stack(depths)
                elif not self.anchors:
                    raise UserError(f"{self.name} takes depth of the picture's whole view.")
            stacked = self._run_alike(
                _stacked(pictures), given, focals[0], list(dict.fromkeys(asked))
            )
            for at, measured in enumerate(depths):
                own = {name: values[at] for name, values in stacked.items()}
                if measured is not None and self.anchors:
                    own["depth"] = anchor(own["depth"], measured, own.get("errors"), extent)
                results.append({name: own[name] for name in names})
        return results

    def over(
        self,
        items: Iterable[tuple[Key, Sample]],
        work: Callable[[Sequence[Sample]], Sequence[Any]] | None = None,
        failed: Callable[[Key, UserError], None] | None = None,
    ) -> Iterator[tuple[Key, Any]]:
        """`run`, or `work` that calls it, over a stream. With `failed`, bad items are passed by."""
        for batch in batched_alike(items, self.best_batch, lambda item: _view(item[1])):
            keys, samples = zip(*batch, strict=True)
            try:
                results = (work or self.run)(samples)
            except UserError as error:
                if failed is None:
                    raise
                if len(batch) == 1:
                    failed(keys[0], error)
                else:  # one bad picture must not take its neighbours with it
                    yield from (pair for item in batch for pair in self.over([item], work, failed))
            else:
                yield from zip(keys, results, strict=True)

    def _run_alike(
        self,
        pictures: np.ndarray,
        depth: np.ndarray | None,
        focal: float | None,
        names: Sequence[str],
    ) -> Named:
        """Stacked outputs for stacked pictures of one camera, by the camera rule."""
        narrower = narrowing(self.card, pictures.shape[1:], focal)
        factor = 1 if self.card.relative else depth_factor(focal, self.card.focal) / narrower
        outputs = self._infer(pictures, None if depth is None else depth / factor, narrower, names)
        return outputs if factor == 1 else outputs | {"depth": outputs["depth"] * factor}

    def _infer(
        self, pictures: np.ndarray, depth: np.ndarray | None, narrower: float, names: Sequence[str]
    ) -> Named:
        """The same for the middle of the card's own view, which is `narrower` times as wide."""
        raise NotImplementedError

    def _checked_depth(self, depth: np.ndarray | None) -> np.ndarray | None:
        if depth is None:
            if self.card.depth_input == "required":
                raise UserError("This model needs measured depth beside the picture.")
            return None
        if self.card.relative:
            raise UserError("This model is relative, so measured metres cannot correct it.")
        depth = np.asarray(depth)
        if depth.ndim != 2 or depth.dtype.kind != "f" or not depth.size:
            raise UserError(
                f"Depth must be float metres of shape (H, W), not {depth.dtype} {depth.shape}."
            )
        depth = depth.astype(np.float32, copy=False)
        if depth.min() >= 0 and np.isfinite(depth.max()):
            return depth
        return np.where(np.isfinite(depth) & (depth > 0), depth, 0)


def is_unfamiliar(outputs: Named) -> bool:
    return "strangeness" in outputs and not outputs["strangeness"].max() <= 1


def _stacked(pictures: Sequence[np.ndarray]) -> np.ndarray:
    return (
        pictures[0][None]
        if len(pictures) == 1 and pictures[0].flags.writeable
        else np.stack(pictures)
    )


def _view(sample: Sample) -> tuple[Sequence[int], object]:
    return sample.rgb.shape, (getattr(sample.depth, "shape", None), sample.focal)


def checked_picture(rgb: np.ndarray) -> np.ndarray:
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise UserError(
            f"A picture must be uint8 RGB of shape (H, W, 3), not {rgb.dtype} {rgb.shape}."
        )
    height, width = rgb.shape[:2]
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise UserError(f"A {width}x{height} picture is past the limit of {MAX_ASPECT} to 1.")
    return np.ascontiguousarray(rgb)
