"""A frozen encoder's features, computed once for a few real views of each frame.

They are the input of a decoder, so unlike targets they cannot be warped.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from distill_depth.camera import frame_size
from distill_depth.card import ModelCard
from distill_depth.data.cache.pictures import centre, fit_sample, stack, view_of
from distill_depth.data.cache.store import Arrays, Rows
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import Frame, Sample
from distill_depth.io.threads import in_threads
from distill_depth.models.checkpoint import weights_digest
from distill_depth.models.hardware import best_batch
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import evaluating
from distill_depth.models.resampling import shrink
from distill_depth.models.teaching import TeachingPrecision
from distill_depth.training.batches import Kind, Map, upload

VIEW_ZOOM = (1.08, 1.35)


def feature_maps(network: DepthNetwork) -> list[Map]:
    return [Map(f"colour{level}", Kind.FEATURE) for level in range(len(network.encoder.channels))]


def feature_rows(
    network: DepthNetwork, card: ModelCard, views: Sequence[tuple[Frame, int]]
) -> Rows:
    """The rows of `fit_sample` with `feature_maps`. Odd views are mirrored; from 2 on, zoomed."""
    device, aspect = network.mean.device, card.picture_aspect
    digests, precision = (
        fingerprints([frame for frame, _ in views]).digests,
        TeachingPrecision(device, network.encoder.bears_int8),
    )

    def read(position: int) -> Sample:
        frame, view = views[position]
        random = np.random.default_rng([int(digests[position] or "0", 16), view])
        zoom = random.uniform(*VIEW_ZOOM) if view >= 2 else 1
        return view_of(
            frame.read_reduced(2 * max(card.size)),
            zoom,
            random.random(),
            random.random(),
            view % 2 == 1,
        )

    @torch.no_grad()
    def compute(positions: Sequence[int]) -> Arrays:
        samples = list(in_threads(read, positions))
        pictures = (torch.from_numpy(centre(sample.rgb, aspect).copy())[None] for sample in samples)
        image = torch.cat([shrink(picture, card.size) for picture in pictures])
        with evaluating(network):
            maps = precision(network.encode, image.to(device))
        rows = stack([fit_sample(sample, frame_size(card.size[1], aspect)) for sample in samples])
        for (name, _), values in zip(feature_maps(network), maps, strict=True):
            rows[name] = values.movedim(1, 3).half().cpu().numpy()
        return rows | {"input": np.array([list(_digest(one)) for one in image], np.uint8)}

    identity = {
        "weights": weights_digest(network.encoder, ModelCard(size=card.size, aspect=aspect)),
        "encoder": [network.config.encoder, network.config.encoder_options],
        "normalisation": [network.mean.tolist(), network.std.tolist()],
        "precision": precision,
    }
    keys = [f"{digest}/{view}" for digest, (_, view) in zip(digests, views, strict=True)]
    return Rows(
        "encoder features", identity, keys, compute, best_batch(device, network.base is not None)
    )


class FeatureMemory:
    """`network.encode`, but not run again on its latest pictures, nor on those of `stored`."""

    def __init__(self, network: DepthNetwork, pictures: int, stored: Rows | None = None) -> None:
        self.network, self.pictures, self.stored = network, pictures, stored
        self._precision = TeachingPrecision(network.mean.device, network.encoder.bears_int8)
        self._latest: dict[bytes, Sequence[Tensor]] = {}
        self._row_of = (
            {
                stored.take([row])["input"].tobytes(): row
                for row in np.flatnonzero(stored.present).tolist()
            }
            if stored
            else {}
        )

    def __call__(self, image: Tensor) -> list[Tensor]:
        keys = [_digest(one) for one in image.cpu()]
        found = [self._latest.get(key) or self._read(key) for key in keys]
        if new := [at for at, maps in enumerate(found) if not maps]:
            levels = (
                level.float().split(1) for level in self._precision(self.network.encode, image[new])
            )
            for at, maps in zip(new, zip(*levels, strict=True), strict=True):
                found[at] = self._latest[keys[at]] = maps
        self._latest = dict(list(self._latest.items())[-self.pictures :])
        return [torch.cat(level) for level in zip(*found, strict=True)]

    def _read(self, key: bytes) -> Sequence[Tensor]:
        if self.stored is None or key not in self._row_of:
            return ()
        row = upload(self.stored.take([self._row_of[key]]), self.network.mean.device)
        return [row[name].movedim(3, 1).float() for name, _ in feature_maps(self.network)]


def _digest(picture: Tensor) -> bytes:
    return hashlib.sha256(picture.contiguous().numpy().data).digest()[:16]
