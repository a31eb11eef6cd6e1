"""A teacher's targets as rows of a table: small, and computed once for each picture."""

import copy
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from distill_depth.camera import depth_factor, frame_size
from distill_depth.card import ModelCard
from distill_depth.config.schema import Recipe
from distill_depth.data.cache.pictures import centre, fit_depth, stack
from distill_depth.data.cache.store import Arrays, Rows
from distill_depth.data.fingerprints import fingerprints, in_order_of_variety
from distill_depth.data.frames import Frame, Sample, map_frames
from distill_depth.distill.targets import Targets, teach
from distill_depth.errors import UserError
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.predictor import Predictor
from distill_depth.losses.hints import principal_axes, reads
from distill_depth.models.resampling import regrid
from distill_depth.models.teaching import TeachingPrecision
from distill_depth.training.batches import DEPTH, IMAGE, Kind, Map, Table
from distill_depth.training.frozen import FeatureMemory, feature_rows
from distill_depth.training.plan import RunContext

PSEUDO = Map("pseudo", Kind.DEPTH)
CALIBRATION_FRAMES = 32
"""Of the measured frames, and as many of the plain pictures."""
SCALE_TOLERANCE = 1.15
# Of a time budget, the most that goes into labelling each of the two sets of pictures.
LABELLING_SHARE = 0.33
_WIDTH_STEP = 112
# Labels are finer than the student's input, so that their edges bear zooming.
_LABEL_DETAIL = 1.5


class Labeller:
    """Runs one teacher over frames, for one student's recipe."""

    def __init__(
        self, context: RunContext, teacher: Predictor, recipe: Recipe, card: ModelCard
    ) -> None:
        self.context, self.teacher, self.recipe, self.card = (
            context,
            copy.copy(teacher),
            recipe,
            card,
        )
        self.aspect = card.picture_aspect
        # Rounded up, so that students of similar sizes share one cache.
        self.width = -(-card.size[1] // _WIDTH_STEP) * _WIDTH_STEP
        self.hinted = sorted({reads(name) for name in recipe.distil.hints})
        distil = recipe.distil
        self.teach = partial(
            teach, self.teacher, hints=self.hinted, hints_see_depth=distil.hints_see_depth
        )
        self.identity = {
            "teacher": [teacher.identity, TeachingPrecision(context.cluster.device)],
            "maps": [self.hinted, self.width, _LABEL_DETAIL, round(self.aspect, 3)],
            "settings": [distil.channels, distil.whiten, distil.hints_see_depth],
        }
        self.scale = 1.0
        """The teacher's depth over the measured depth, where that is too far from 1 to ignore."""
        self.plain: Sequence[Frame] = ()
        """The plain pictures that are used."""
        self._fresh: dict[str, tuple[Sample, Targets]] = {}

    def tables(self, measured: Sequence[Frame], plain: Sequence[Frame], live: bool) -> list[Table]:
        """One for each set that has frames. Plain pictures that got no labels are left out."""
        sets = [in_order_of_variety(frames) for frames in (measured, plain) if frames]
        if isinstance(self.teacher, NetworkPredictor):  # its own training has cached these features
            network, card = self.teacher.network, self.teacher.card
            stored = feature_rows(network, card, [(frame, 0) for frame in measured if not live])
            self.teacher.encode = FeatureMemory(network, self.teacher.best_batch, stored)
        self.projection = self._projection(sets, live)
        self.plain = plain
        if live:
            return [self._live(frames) for frames in sets]
        return [self._cached(frames, frames is sets[0] and bool(measured)) for frames in sets]

    def measure_fit(self, table: Table) -> None:
        """Take the teacher's scale from measured frames, and refuse one that swaps near and far."""
        rows = table.finish(table.take(table.rows[:CALIBRATION_FRAMES]))
        fits = rows["fit"]
        if not self.teacher.card.relative:
            factor = depth_factor(self.card.focal, self.teacher.card.focal)
            fits = fits * np.where(np.isnan(rows["depth/focal"]), factor, 1)
        fits = fits[np.isfinite(fits) & (fits != 0)]
        fit = self.context.cluster.gather(float(np.median(fits)) if fits.size else 1.0)[0]
        if self.teacher.card.relative and fit < -0.5:
            raise UserError(
                f"{self.teacher.name} was taken to give inverse depth, but its output rises with "
                "the measured depth. If it gives metres, name it hf:NAME:metric."
            )
        if not (self.teacher.card.relative or 1 / SCALE_TOLERANCE < fit < SCALE_TOLERANCE):
            self.scale = fit
            self.context.cluster.say(
                f"The teacher's depth is {fit:.2f} times the measured depth, so its labels "
                "are divided by that. Check depth_scale and the intrinsics if this is a surprise."
            )

    def _cached(self, frames: Sequence[Frame], is_measured: bool) -> Table:
        cluster, digests = self.context.cluster, fingerprints(frames).digests

        def compute(positions: Sequence[int]) -> Arrays:
            return self._rows(
                self._taught([frames[at] for at in positions], [digests[at] for at in positions])
            )

        basis = hashlib.sha256(
            b"".join(each.tobytes() for each in self.projection.values())
        ).hexdigest()
        targets = Rows(
            "teacher targets",
            self.identity | {"projection": basis},
            digests,
            compute,
            self.teacher.best_batch,
        )
        run = self.context.run
        begun_with = run.record.get("unlabelled_used") if run.has_weights and not is_measured else 0
        # A resumed run has had its time for labelling.
        if not 0 < (begun_with or 0) <= targets.present.sum():
            targets.fill(cluster.shard, self.context.clock.deadline(LABELLING_SHARE))
        taught = np.flatnonzero(targets.present)
        if len(taught) < len(frames):
            cluster.say(f"The teacher had time for {len(taught)} of {len(frames)} pictures.")
        # A measured frame trains even without the teacher's targets.
        kept = np.r_[taught, np.flatnonzero(~targets.present & is_measured)]
        used = [frames[at] for at in kept]
        pictures, self.plain = (
            self.context.pictures(used, self.recipe, self.aspect),
            () if is_measured else used,
        )

        def take(indices: np.ndarray) -> Arrays:
            rows = targets.take(kept[np.where(indices < len(taught), indices, 0)])
            for name, values in rows.items():  # holes, from an unknown camera
                values[indices >= len(taught)] = np.nan if name.endswith("/focal") else 0
            return pictures.take(indices) | rows

        return replace(pictures, maps=self._maps, take=take, finish=self._rescaled)

    def _live(self, frames: Sequence[Frame]) -> Table:
        def finish(rows: dict[str, Any]) -> Arrays:
            samples = rows.pop("samples")
            return self._rescaled(rows | self._rows(zip(samples, self.teach(samples), strict=True)))

        pictures = self.context.pictures(frames, self.recipe, self.aspect, crop=True)
        return replace(pictures, maps=self._maps, finish=finish)

    @property
    def _maps(self) -> list[Map]:
        return [IMAGE, DEPTH, PSEUDO, *(Map(name, Kind.FEATURE) for name in self.hinted)]

    def _rescaled(self, rows: Arrays) -> Arrays:
        scale = np.where(rows["aided"], 1, self.scale).astype(np.float32)[:, None, None]
        return rows | {"pseudo": rows["pseudo"] / scale}

    def _taught(
        self, frames: Sequence[Frame], digests: Sequence[str]
    ) -> list[tuple[Sample, Targets]]:
        new = {
            digest: frame
            for frame, digest in zip(frames, digests, strict=True)
            if digest not in self._fresh
        }
        samples = list(
            map_frames(
                lambda frame: frame.read_reduced(2 * max(self.teacher.card.size)),
                list(new.values()),
            )
        )
        taught = self._fresh | dict(
            zip(new, zip(samples, self.teach(samples), strict=True), strict=True)
        )
        return [taught[digest] for digest in digests]

    def _rows(self, taught: Iterable[tuple[Sample, Targets]]) -> Arrays:
        def row(sample: Sample, targets: Targets) -> Arrays:
            label = Sample(sample.rgb, targets.depth, targets.focal)
            hints = {
                name: self._compact(name, targets.hints[name], sample.rgb.shape)
                for name in self.hinted
            }
            facts = {"aided": np.array(targets.aided), "fit": np.array(targets.fit, np.float32)}
            return (
                fit_depth("pseudo", label, frame_size(_LABEL_DETAIL * self.width, self.aspect))
                | hints
                | facts
            )

        return stack(list(itertools.starmap(row, taught)))

    def _compact(self, name: str, cells: np.ndarray, picture: Sequence[int]) -> np.ndarray:
        """A hint's leading components, over the part of the picture that training keeps."""
        if self.recipe.distil.channels != "all":
            mean, axes = (
                torch.from_numpy(self.projection[f"{name}/{part}"]) for part in ("mean", "axes")
            )
            # In torch, since NumPy's threads would spin against the teacher's.
            cells = ((torch.from_numpy(cells) - mean) @ axes).numpy()
        if centre(cells, self.aspect, picture).shape != cells.shape:  # finer, to crop between cells
            cells = centre(cells.repeat(4, 0).repeat(4, 1), self.aspect, picture)
        size = frame_size(float(self.projection[f"{name}/width"]), self.aspect)
        return (
            regrid(torch.from_numpy(cells).movedim(2, 0)[None], size)[0]
            .movedim(0, 2)
            .half()
            .numpy()
        )

    def _projection(self, sets: Sequence[Sequence[Frame]], live: bool) -> Arrays:
        """Each hint's principal axes. They are filed under one of the pictures, and serve any data
        that has it, so that more frames or a copy of them need no new labels."""
        sample = [frame for frames in sets for frame in frames[:CALIBRATION_FRAMES]]

        def fit(_: Sequence[int]) -> Arrays:
            digests = fingerprints(sample).digests
            self._fresh = dict(zip(digests, self._taught(sample, digests), strict=True))
            distil, fitted = self.recipe.distil, {}
            for name in self.hinted:
                maps = [targets.hints[name] for _, targets in self._fresh.values()]
                fitted[f"{name}/width"] = np.array(min(maps[0].shape[1], self.width / 4))
                if distil.channels != "all":
                    cells = torch.from_numpy(
                        np.concatenate([each.reshape(-1, each.shape[2]) for each in maps])
                    )
                    mean, axes = principal_axes(cells, distil.channels, distil.whiten)
                    fitted |= {f"{name}/mean": mean.numpy(), f"{name}/axes": axes.numpy()}
            return stack([fitted])

        if not self.hinted:
            return {}
        digests = fingerprints(
            sample if live else [frame for frames in sets for frame in frames]
        ).digests
        filed = Rows("hint projections", self.identity, digests, fit).present
        anchor = digests[filed.argmax()] if filed.any() else min(digests)
        row = Rows("hint projections", self.identity, [anchor], fit).fill().take([0])
        return self.context.cluster.gather({name: values[0] for name, values in row.items()})[0]
