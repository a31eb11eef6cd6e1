"""The global random generators, which dropout and users' own Datasets draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_everything(*numbers: int) -> None:
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


@contextmanager
def own_generators() -> Iterator[None]:
    """Leave the host's generators as they were found."""
    python, numpy = random.getstate(), np.random.get_state()
    kind = "mps" if torch.backends.mps.is_available() else "cuda"
    in_use = kind == "mps" or torch.cuda.is_initialized()
    with torch.random.fork_rng(
        [torch.accelerator.current_device_index()] if in_use else [], device_type=kind
    ):
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
