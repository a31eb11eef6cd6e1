"""Replaying a pass as one CUDA graph. A small network otherwise waits on its kernel launches."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from distill_depth.training.batches import Batch

_REHEARSALS = 3
Terms = dict[str, Tensor]


class CudaGraph:
    """Calls `work` as it is a few times, then records its kernels and repeats only those.

    Work that waits for the device cannot be recorded, so it is always called as it is.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._calls, self._waits = 0, False
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: Batch = {}
        self._outputs: Terms = {}

    def __call__(self, work: Callable[[Batch], Terms], batch: Batch) -> Terms:
        """The result is overwritten by the next call."""
        self._calls += 1
        if self._calls <= _REHEARSALS:
            return self._rehearse(work, batch)
        if self._waits:
            return work(batch)
        if self._graph is None:
            self._inputs = {name: values.clone() for name, values in batch.items()}
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._outputs = work(dict(self._inputs))
        for name, values in batch.items():
            self._inputs[name].copy_(values)
        self._graph.replay()
        return self._outputs

    def _rehearse(self, work: Callable[[Batch], Terms], batch: Batch) -> Terms:
        """Libraries set themselves up in the first calls, so the last one says if `work` waits."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True) as seen, torch.cuda.stream(self._stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                outputs = work(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        self._waits = any("called a synchronizing" in str(each.message) for each in seen)
        return outputs
