"""Choosing a device, and the arithmetic that suits it."""

import torch

from distill_depth.errors import UserError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best one here: CUDA, then MPS, then the CPU."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, found in present.items() if found]
    if name is None or name == "auto":
        return torch.device(usable[0])
    kind, _, index = str(name).lower().partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if kind not in usable or (index and not (index.isdigit() and int(index) < count)):
        raise UserError(f"There is no device '{name}' here. Available: {', '.join(usable)}.")
    return torch.device(str(name).lower())


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this hardware computes natively, if any. Emulation is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


def mixed_precision(device: torch.device, amp: torch.dtype | None) -> torch.autocast:
    """Autocast to `amp`; with None, a block of fp32 whatever surrounds it."""
    return torch.autocast(device.type, amp, enabled=amp is not None)


def best_batch(device: torch.device, large: bool = False) -> int:
    """How many pictures a network should get at once when it is not learning."""
    if large:
        return 1 if device.type == "cpu" else 8
    return 8 if device.type == "cpu" else 32
