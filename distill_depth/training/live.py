"""Frames read afresh at every step, for data that is random and must not be cached."""

import copy
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from distill_depth.config.schema import AugmentConfig
from distill_depth.data.cache.pictures import fit_sample, resize_depth, stack, view_of
from distill_depth.data.frames import Frame, Sample
from distill_depth.errors import UserError
from distill_depth.io.threads import core_count
from distill_depth.registry import Registry
from distill_depth.training.seeding import own_generators, seed_everything

TRANSFORMS: Registry[Callable[..., Mapping[str, Any]]] = Registry("transform")
"""Called as Albumentations pipelines are: `transform(image=rgb, mask=depth)` gives both back."""


class LiveFrames:
    """Gives the rows of `fit_sample`. With `crop`, those of a random crop, and its `samples`."""

    def __init__(
        self,
        frames: Sequence[Frame],
        size: tuple[int, int],
        augment: AugmentConfig,
        crop: bool = False,
    ) -> None:
        self.frames, self.size, self.augment, self.crop = frames, size, augment, crop
        self.transforms = {name: TRANSFORMS[name] for name in augment.transforms}

    def __call__(self, indices: np.ndarray) -> dict[str, Any]:
        samples = [self._transformed(self.frames[index].read()) for index in indices]
        rows = stack([fit_sample(sample, self.size) for sample in samples])
        return {**rows, "samples": samples} if self.crop else rows

    def _transformed(self, sample: Sample) -> Sample:
        for name, transform in self.transforms.items():
            size = sample.rgb.shape[0], sample.rgb.shape[1]
            depth = np.zeros(size, np.float32) if sample.depth is None else sample.depth
            if hasattr(transform, "set_random_seed"):  # its own generator would not resume
                transform.set_random_seed(int(np.random.randint(2**31)))
            result = transform(image=sample.rgb, mask=resize_depth(depth, size))
            if not isinstance(result, Mapping) or np.asarray(result["image"]).dtype != np.uint8:
                raise UserError(f"The transform '{name}' must return a uint8 `image` and a `mask`.")
            sample = sample._replace(rgb=np.asarray(result["image"]), depth=result["mask"])
        if not self.crop:
            return sample
        amount, top, left, side = np.random.random(4)
        zoom, augment = self.augment.draw_zoom(amount), self.augment
        return view_of(sample, zoom, top, left, side < augment.flip, augment.rescale_depth)


@dataclass
class _Draws(Dataset[Any]):
    take: Callable[[np.ndarray], Any]
    seed: int

    def __getitem__(self, draw: Any) -> Any:
        with own_generators():
            seed_everything(self.seed, draw[0], 1 << 31)
            try:
                return self.take(draw[1])
            except UserError as error:  # raised in a worker, its message would gain a traceback
                return error


def read_in_workers(
    take: Callable[[np.ndarray], Any],
    draws: Iterator[tuple[int, np.ndarray]],
    seed: int,
    workers: int | str,
) -> Iterator[Any]:
    """`take` of each numbered draw. Its randomness depends on the number, and on no worker."""
    # Elsewhere a worker imports the user's script again, which few scripts are written for.
    forks = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = workers if isinstance(workers, int) else forks * min(core_count() // 2, 8)
    for taken in DataLoader(
        _Draws(take, seed),
        batch_size=None,
        sampler=draws,
        num_workers=count,
        collate_fn=copy.copy,  # which leaves arrays as they are
        multiprocessing_context="fork" if count and forks else None,
        generator=torch.Generator(),
    ):
        if isinstance(taken, UserError):
            raise taken
        yield taken
