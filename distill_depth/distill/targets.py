"""A teacher's targets for a set of frames, computed once and kept small."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import frame_size
from distill_depth.config.schema import Recipe
from distill_depth.data.cache.pictures import fit_sample, stack
from distill_depth.data.cache.store import Rows, cached_rows
from distill_depth.data.frames import Frame
from distill_depth.distill.teacher import Teacher
from distill_depth.models.hardware import autocast_dtype
from distill_depth.models.resampling import regrid, resize
from distill_depth.training import frozen
from distill_depth.training.batches import Arrays, Batch, camera_factor, to_arrays, to_batch, upload
from distill_depth.training.distributed import Cluster
from distill_depth.training.task import reads

CALIBRATION_FRAMES = 64
SCALE_TOLERANCE = 1.15
_WIDTH_STEP = 112
# Up to here, a frozen encoder's features are worth their disk: the teacher's own training has
# cached them, and the next student needs them again.
_MOST_SHARED_FRAMES = 4000


class Labeller:
    """Runs one teacher over frames, for one student's recipe."""

    def __init__(self, teacher: Teacher, recipe: Recipe, aspect: float, cluster: Cluster) -> None:
        self.teacher, self.recipe, self.aspect, self.cluster = teacher, recipe, aspect, cluster
        self.size = teacher.input_size(aspect)
        # Rounded up, so that students of similar sizes share one cache.
        self.grid = frame_size(-(-recipe.model.size[1] // _WIDTH_STEP) * _WIDTH_STEP, aspect)
        self.hinted = sorted({reads(name) for name in recipe.distil.hints})
        self._calibration: Arrays | None = None

    @property
    def scale(self) -> float:
        """The teacher's depth over the measured depth, where that is too far from 1 to ignore."""
        found = 1.0 if self._calibration is None else float(self._calibration["scale"])
        return 1.0 if 1 / SCALE_TOLERANCE < found < SCALE_TOLERANCE else found

    def label(
        self, frames: Sequence[Frame], measured: bool, deadline: float | None
    ) -> tuple[Rows, np.ndarray]:
        """The cached targets, and each frame's row among them, or -1 if time ran out."""
        order = frozen.shuffled(len(frames))
        views = [(frames[index], 0) for index in order]
        network, features, at = self.teacher.network, None, np.arange(len(order))
        shares = measured and len(frames) <= _MOST_SHARED_FRAMES
        if shares and network is not None and network.config.frozen_stages == "all":
            features = frozen.cache_features(
                network, self.size, self.aspect, views, self.cluster, deadline
            )
            at, deadline = np.flatnonzero(features.present), None

        def read(positions: Sequence[int]) -> Batch:
            chosen = at[list(positions)]
            if features is not None:
                return upload(features.take(chosen), self.cluster.device)
            size = frame_size(self.size[1], self.aspect)
            return upload(frozen.read_views([views[i] for i in chosen], size), self.cluster.device)

        keys = [views[position][0].key for position in at]
        batch_size = frozen.batch_size_for(self.cluster.device)
        if self._calibration is None:
            sample = range(min(CALIBRATION_FRAMES, len(at)))
            chunks = [sample[start : start + batch_size] for start in sample[::batch_size]]
            fitted = cached_rows(
                "teacher calibration",
                self._identity(),
                ["/".join(keys[: len(sample)])],
                lambda _: self._calibrate([read(chunk) for chunk in chunks], self.hinted),
                batch_size=1,
            )
            own = {name: values[0] for name, values in fitted.take([0]).items()}
            # Principal axes are unique only up to sign, so every process uses the first one's.
            self._calibration = self.cluster.gather(own)[0]
        digest = hashlib.sha256(b"".join(each.tobytes() for each in self._calibration.values()))
        rows = cached_rows(
            "teacher targets",
            self._identity() | {"calibration": digest.hexdigest(), "measured": measured},
            keys,
            lambda positions: self._compact(self._teach(read(positions), measured, self.scale)),
            batch_size=batch_size,
            shard=self.cluster.shard,
            deadline=deadline,
        )
        row_of = np.full(len(frames), -1)
        row_of[order[at[rows.present]]] = np.flatnonzero(rows.present)
        return rows, row_of

    def _identity(self) -> dict[str, object]:
        distil = self.recipe.distil
        return {
            "teacher": self.teacher.identity,
            "sizes": [self.size, self.grid, round(self.aspect, 3)],
            "maps": self.hinted,
            "settings": [distil.channels, distil.whiten, distil.hints_see_depth],
            "precision": autocast_dtype(self.cluster.device),
        }

    def measure_scale(self, frames: Sequence[Frame]) -> None:
        """Calibrate for a live teacher, which has no cached targets."""
        size = frame_size(self.size[1], self.aspect)
        rows = (stack([fit_sample(frame.read(), size)]) for frame in frames)
        fitted = self._calibrate([upload(row, self.cluster.device) for row in rows], hinted=())
        self._calibration = {"scale": self.cluster.gather(fitted["scale"][0])[0]}

    def _teach(self, rows: Batch, measured: bool, scale: float = 1.0) -> Batch:
        """Targets for these rows, with `pseudo` in true metres."""
        card, sees_depth = self.teacher.card, self.recipe.distil.hints_see_depth
        batch = to_batch(rows, card.focal)
        image, maps = (
            (batch["image"], None) if "image" in batch else frozen.colour_maps(batch, self.size)
        )
        given = batch["depth"] if measured or card.depth_input == "required" else None
        targets = self.teacher.teach(
            image, given, hints_see_depth=sees_depth, scale=scale, maps=maps
        )
        factor = 1 if card.relative else camera_factor(rows, card.focal)
        return targets | {"pseudo": targets["pseudo"] * factor}

    def _calibrate(self, chunks: Sequence[Batch], hinted: Sequence[str]) -> Arrays:
        """Each hinted map's principal axes, and the teacher's scale against measured depth."""
        samples: dict[str, list[Tensor]] = {name: [] for name in hinted}
        ratios = []
        for rows in chunks:
            targets = self._teach(rows, self.recipe.distil.hints_see_depth)
            for name, cells in samples.items():
                cells.append(self._coarse(targets[name], 4).permute(0, 2, 3, 1).flatten(0, 2).cpu())
            depth = rows["depth"][:, None].float()
            ratio = resize(targets["pseudo"], depth.shape[2:]) / depth.masked_fill(
                depth == 0, np.nan
            )
            ratios.append(ratio.flatten(1).cpu().nanmedian(1).values)
        scale = torch.cat(ratios).nanmedian().nan_to_num(1.0)
        fitted = {"scale": torch.ones(()) if self.teacher.card.relative or scale <= 0 else scale}
        distil = self.recipe.distil
        for name, cells in samples.items():
            mean, axes = principal_axes(torch.cat(cells), distil.channels, distil.whiten)
            fitted |= {f"{name}_mean": mean, f"{name}_axes": axes}
        return {name: values.numpy()[None] for name, values in fitted.items()}

    def _compact(self, targets: Batch) -> Arrays:
        assert self._calibration is not None
        fitted = upload({k: v for k, v in self._calibration.items() if v.ndim}, self.cluster.device)
        rows = {"pseudo": self._coarse(targets["pseudo"], 2).clamp_max(6e4)}
        for name in self.hinted:
            cells = self._coarse(targets[name], 4).permute(0, 2, 3, 1) - fitted[f"{name}_mean"]
            rows[name] = (cells @ fitted[f"{name}_axes"]).permute(0, 3, 1, 2)
        return to_arrays(rows)

    def _coarse(self, values: Tensor, stride: int) -> Tensor:
        """No finer than `grid` at this stride."""
        size = [-(-side // stride) for side in self.grid]
        return regrid(values, size) if values.shape[3] > size[1] else values


def principal_axes(cells: Tensor, count: int, whiten: float) -> tuple[Tensor, Tensor]:
    """The mean of (N, C) cells, and a (C, count) projection after which their mean square is 1."""
    mean = cells.mean(0)
    centred = cells - mean
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(cells))
    variances, axes = variances.flip(0)[:count].clamp_min(0), axes.flip(1)[:, :count]
    # The floor keeps dead channels from being blown up into noise.
    gains = (variances + 1e-4 * variances[0] + 1e-12) ** (-whiten / 2)
    gains /= (variances * gains**2).mean().sqrt().clamp_min(1e-6)
    return mean, (axes * gains).float().contiguous()
