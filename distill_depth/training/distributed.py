"""The processes of one run, as `torchrun` or `accelerate launch` starts them."""

import atexit
import importlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from distill_depth.errors import UserError
from distill_depth.models.hardware import pick_device
from distill_depth.process import place
from distill_depth.progress import say

Item = TypeVar("Item")
# One process may wait this long while another fills a cache.
_PATIENCE = timedelta(hours=12)


class Cluster:
    """With a single process, every exchange is a no-op."""

    def __init__(self, device: str | None = None) -> None:
        self.device = pick_device(device)
        self.rank, self.size, local = place()
        if self.size > 1 and self.device.type != "cpu":
            self.device = pick_device(f"cuda:{local}" if self.device.type == "cuda" else "cpu")
        if self.device.type == "cuda" and self.device.index is not None:
            torch.cuda.set_device(self.device)
        if self.size > 1 and not dist.is_initialized():
            # Control messages go as CPU tensors, so that they never wait for the GPU.
            backend = "cpu:gloo,cuda:nccl" if self.device.type == "cuda" else "gloo"
            # A group whose threads outlive the interpreter aborts the process at exit. The
            # optimiser's late import of this module would keep the group alive for good.
            importlib.import_module("torch._dynamo")
            dist.init_process_group(
                backend, timeout=_PATIENCE, rank=self.rank, world_size=self.size
            )
            atexit.register(_leave_group)

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes and speaks."""
        return self.rank == 0

    @property
    def shard(self) -> tuple[int, int]:
        return self.rank, self.size

    def say(self, message: str) -> None:
        if self.leads:
            say(message)

    def gather(self, item: Item) -> list[Item]:
        """Every process's item, in rank order."""
        if self.size == 1:
            return [item]
        items: list[Any] = [None] * self.size
        dist.all_gather_object(items, item)
        return items

    def refuse_together(self, error: UserError | None) -> None:
        """Raise in every process if any has an error, so that none is left waiting."""
        for found in self.gather(error):
            if found is not None:
                raise found

    def greatest(self, values: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return shared.tolist()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            dist.all_reduce(flat)
            parts = flat.split([tensor.numel() for tensor in tensors])
            shaped = [part.view(like.shape) for part, like in zip(parts, tensors, strict=True)]
            torch._foreach_copy_(list(tensors), shaped)


def _leave_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
