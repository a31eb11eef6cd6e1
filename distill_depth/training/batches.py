"""Where batches come from: cached or live rows, in an order that depends only on the step.

A batch is a dict of (B, C, h, w) tensors that all show the same view, each at its own resolution:
`image` from 0 to 1, `depth` in metres as the model's camera would see them, and any targets.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import depth_factor
from distill_depth.data.cache.pictures import fit_sample, resize_depth, stack
from distill_depth.data.frames import Frame, Sample
from distill_depth.errors import UserError
from distill_depth.registry import Registry

Batch = dict[str, Tensor]
Arrays = dict[str, np.ndarray]

TRANSFORMS: Registry[Callable[..., Mapping[str, Any]]] = Registry("transform")
"""Called as Albumentations pipelines are: `transform(image=rgb, mask=depth)` gives both back."""

# The rest of the device's memory is for the network.
_RESIDENT_SHARE = 0.3


class Table(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray) -> Arrays: ...


class LiveFrames:
    """Frames read afresh at every step, for data that is random and must not be cached."""

    def __init__(
        self, frames: Sequence[Frame], size: tuple[int, int], transforms: Sequence[str]
    ) -> None:
        self.frames, self.size = frames, size
        self.transforms = {name: TRANSFORMS[name] for name in transforms}

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, indices: np.ndarray) -> Arrays:
        samples = (self._transformed(self.frames[index].read()) for index in indices)
        return stack([fit_sample(sample, self.size) for sample in samples])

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
        return sample


class Joined:
    """Pictures with the extra rows that some of them have. The others get zeros, or holes."""

    def __init__(self, pictures: Table, extras: Table, extra_of: np.ndarray) -> None:
        """`extra_of` gives each picture's row in `extras`, or -1."""
        self.pictures, self.extras, self.extra_of = pictures, extras, extra_of

    def __len__(self) -> int:
        return len(self.pictures)

    def take(self, indices: np.ndarray) -> Arrays:
        rows = self.extra_of[indices]
        extras = self.extras.take(np.where(rows < 0, self._any_row, rows))
        for values in extras.values():
            values[rows < 0] = 0
        return self.pictures.take(indices) | extras

    @functools.cached_property
    def _any_row(self) -> int:
        return int(self.extra_of.max())


class Source:
    """Endless shuffled passes over some rows of a table, `count` pictures at a time."""

    def __init__(
        self,
        table: Table,
        count: int,
        focal: float | None,
        device: torch.device,
        seed: int,
        rows: np.ndarray | None = None,
    ) -> None:
        self.table, self.count, self.focal, self.device = table, count, focal, device
        self.seed = seed
        self.rows = np.arange(len(table)) if rows is None else rows
        self._order = functools.lru_cache(2)(self._shuffled)
        self._resident: Batch | None = None

    def draw(self, number: int) -> Batch:
        """The `number`-th batch of the run, counting over all processes."""
        places = (divmod(number * self.count + at, len(self.rows)) for at in range(self.count))
        chosen = np.array([self._order(epoch)[offset] for epoch, offset in places])
        if self._resident is None:
            return to_batch(upload(self.table.take(self.rows[chosen]), self.device), self.focal)
        at = upload({"at": chosen}, self.device)["at"]
        return to_batch({name: rows[at] for name, rows in self._resident.items()}, self.focal)

    def keep_on_device(self) -> None:
        """Move all rows to the GPU if they fit."""
        first = upload(self.table.take(self.rows[:1]), self.device)
        needed = len(self.rows) * sum(row.nbytes for row in first.values())
        if needed < _RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            shape = len(self.rows)
            self._resident = {n: row.new_empty(shape, *row.shape[1:]) for n, row in first.items()}
            for start in range(0, len(self.rows), 64):
                chunk = upload(self.table.take(self.rows[start : start + 64]), self.device)
                for name, values in chunk.items():
                    self._resident[name][start : start + 64] = values

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch, len(self.rows)]).permutation(len(self.rows))


def upload(arrays: Arrays, device: torch.device) -> Batch:
    tensors = {name: torch.from_numpy(values) for name, values in arrays.items()}
    if device.type == "cuda":
        return {name: t.pin_memory().to(device, non_blocking=True) for name, t in tensors.items()}
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def to_arrays(maps: Batch) -> Arrays:
    """Maps as cache rows: half precision, channels last."""
    return {name: m.permute(0, 2, 3, 1).half().cpu().numpy() for name, m in maps.items()}


def camera_factor(rows: Batch, model_focal: float | None) -> Tensor:
    """(B, 1, 1, 1): the true depth of these rows over the depth that a model should give."""
    factor = depth_factor(rows["focal"], model_focal) * torch.ones_like(rows["crop"])
    return (factor.nan_to_num(1.0) * rows["crop"]).view(-1, 1, 1, 1)


def to_batch(rows: Batch, model_focal: float | None) -> Batch:
    """From cache rows, whose depth is true metres, to what a model with this camera trains on."""
    batch = {}
    for name, values in rows.items():
        if values.ndim >= 3:
            planes = values[:, None] if values.ndim == 3 else values.permute(0, 3, 1, 2)
            batch[name] = planes.float() / 255 if values.dtype == torch.uint8 else planes.float()
    if "rgb" in batch:
        batch["image"] = batch.pop("rgb")
    factor = camera_factor(rows, model_focal)
    return batch | {name: batch[name] / factor for name in ("depth", "pseudo") if name in batch}


class PairedRows:
    """The old camera's rows, with the new camera's picture beside each as `new_image`."""

    def __init__(self, old: Table, new: Table) -> None:
        self.old, self.new = old, new

    def __len__(self) -> int:
        return len(self.old)

    def take(self, indices: np.ndarray) -> Arrays:
        return self.old.take(indices) | {"new_image": self.new.take(indices)["rgb"]}
