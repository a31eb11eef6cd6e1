"""A frozen encoder's features, computed once for a few real views of each frame.

They are the input of a decoder, so unlike targets they cannot be warped.
"""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from distill_depth.camera import frame_size
from distill_depth.card import ModelCard
from distill_depth.data.cache.pictures import fit_sample, resize_depth, stack
from distill_depth.data.cache.store import Rows, cached_rows
from distill_depth.data.frames import Frame, Sample
from distill_depth.inference.backends.network import weights_digest
from distill_depth.io.threads import in_threads
from distill_depth.models.hardware import autocast_dtype
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import evaluating
from distill_depth.models.resampling import resize
from distill_depth.training.batches import Arrays, Batch, to_arrays, to_batch, upload
from distill_depth.training.distributed import Cluster

VIEW_ZOOM = (1.08, 1.35)
_REMEMBERED_BYTES = 1 << 30


def shuffled(count: int) -> np.ndarray:
    """A fixed order in which to cache, so that a cache cut short still samples all the data."""
    return np.random.default_rng(count).permutation(count)


def batch_size_for(device: torch.device) -> int:
    return 4 if device.type == "cpu" else 32


def native_precision(device: torch.device) -> torch.autocast:
    dtype = autocast_dtype(device)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


def read_views(views: Sequence[tuple[Frame, int]], size: tuple[int, int]) -> Arrays:
    """Rows as `fit_sample` gives them. Odd views are mirrored, and those from 2 on are zoomed."""

    def read(item: tuple[Frame, int]) -> Arrays:
        frame, view = item
        sample, zoom = frame.read_reduced(2 * max(size)), 1.0
        if view >= 2:
            random = np.random.default_rng([zlib.crc32(frame.name.encode(errors="replace")), view])
            zoom = random.uniform(*VIEW_ZOOM)
            sample = _cropped(sample, zoom, *random.random(2))
        row = fit_sample(sample, size)
        row["crop"] = np.asarray(row["crop"] * zoom, np.float32)
        return row | {name: row[name][:, :: -1 if view % 2 else 1] for name in ("rgb", "depth")}

    return stack(list(in_threads(read, views)))


def _cropped(sample: Sample, zoom: float, top: float, left: float) -> Sample:
    height, width = sample.rgb.shape[:2]
    rows, columns = round(height / zoom), round(width / zoom)
    y, x = round(top * (height - rows)), round(left * (width - columns))
    window = np.s_[y : y + rows, x : x + columns]
    depth = None if sample.depth is None else resize_depth(sample.depth, (height, width))[window]
    return sample._replace(rgb=sample.rgb[window], depth=depth)


def cache_features(
    network: DepthNetwork,
    size: tuple[int, int],
    aspect: float,
    views: Sequence[tuple[Frame, int]],
    cluster: Cluster,
    deadline: float | None,
) -> Rows:
    """Rows with the encoder's maps (`colour0`, ...), and `depth`, `focal` and `crop`."""
    kept = frame_size(size[1], aspect)

    @torch.no_grad()
    def compute(positions: Sequence[int]) -> Arrays:
        rows = read_views([views[position] for position in positions], kept)
        image = resize(to_batch(upload(rows, cluster.device), None)["image"], size)
        with evaluating(network), native_precision(cluster.device):
            maps = network.encode(image)
        half = frame_size(size[1] / 2, aspect)
        depths = [resize_depth(depth.astype(np.float32), half) for depth in rows["depth"]]
        return to_arrays({f"colour{level}": each for level, each in enumerate(maps)}) | {
            "depth": np.stack(depths).astype(np.float16),
            "focal": rows["focal"],
            "crop": rows["crop"],
        }

    config = network.config
    identity = {
        "weights": weights_digest(network.encoder, ModelCard(size=size)),
        "encoder": [config.encoder, config.encoder_options],
        "normalisation": [network.mean.tolist(), network.std.tolist()],
        "size": kept,
        "precision": autocast_dtype(cluster.device),
    }
    return cached_rows(
        "encoder features",
        identity,
        [f"{frame.key}/{view}" for frame, view in views],
        compute,
        batch_size=batch_size_for(cluster.device),
        shard=cluster.shard,
        deadline=deadline,
    )


def colour_maps(batch: Batch, size: tuple[int, int]) -> tuple[Tensor, list[Tensor]]:
    """A blank stand-in for the pictures, of which only the size is read, and their cached maps."""
    maps = [values for name, values in batch.items() if name.startswith("colour")]
    return maps[0].new_zeros(()).expand(len(maps[0]), 3, *size), maps


class Remembering(nn.Module):
    """A network that runs its frozen encoder only once on each validation picture."""

    def __init__(self, network: DepthNetwork) -> None:
        super().__init__()
        self.network = network
        self._maps: dict[bytes, Sequence[Tensor]] = {}
        self._bytes = 0

    def forward(self, image: Tensor, depth: Tensor | None = None) -> Tensor:
        keys = [hashlib.sha256(one.contiguous().numpy().data).digest() for one in image.cpu()]
        if all(key in self._maps for key in keys):
            levels = zip(*(self._maps[key] for key in keys), strict=True)
            maps = [torch.cat(level).to(image.device) for level in levels]
        else:
            maps = self.network.encode(image)
            if self._bytes < _REMEMBERED_BYTES:
                pictures = zip(*(level.cpu().split(1) for level in maps), strict=True)
                self._maps.update(zip(keys, pictures, strict=True))
                self._bytes += sum(level.nbytes for level in maps)
        return self.network.run(image, depth, maps).depth
