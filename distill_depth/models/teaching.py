"""Running a large frozen transformer as fast as the device can, to about half a percent."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from distill_depth.io.threads import Result
from distill_depth.models.hardware import autocast_dtype, mixed_precision

# Smaller matrix products gain less than quantising their inputs costs.
_SMALLEST_WEIGHT = 384 * 384


class TeachingPrecision(TorchFunctionMode):
    """Inside `with`, a CPU multiplies in int8 or bf16 if it has instructions for them.

    Weights are converted once and remembered, so they must not change.
    """

    def __init__(self, device: torch.device, int8: bool = True) -> None:
        self.device, self.amp = device, autocast_dtype(device)
        self.int8 = int8 and device.type == "cpu" and torch.cpu._is_vnni_supported()
        self._converted: dict[int, tuple[Tensor, ...]] = {}

    def __call__(self, function: Callable[..., Result], *inputs: Any) -> Result:
        with torch.no_grad(), mixed_precision(self.device, self.amp):
            if self.device.type != "cpu":
                return function(*inputs)
            with self:
                return function(*inputs)

    def __repr__(self) -> str:
        return f"{self.amp}, int8: {self.int8}"

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (
            func is F.linear
            and isinstance(args[1], nn.Parameter)
            and args[1].numel() >= _SMALLEST_WEIGHT
        ):
            func = self._linear
        elif func is F.conv2d:  # and all that follows keeps this layout, which oneDNN computes in
            args = args[0].contiguous(memory_format=torch.channels_last), *args[1:]
        elif func is F.scaled_dot_product_attention and self.amp:
            func = self._attention
        return func(*args, **(kwargs or {}))

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        dtype = self.amp or torch.float32
        if id(weight) not in self._converted:
            steps = (weight.abs().amax(1) / 126).clamp_min(1e-12).to(dtype)
            rounded = (
                (weight / steps[:, None]).round().to(torch.int8).T
                if self.int8
                else weight.to(dtype)
            )
            offset = torch.zeros_like(steps) if bias is None else bias.to(dtype)
            self._converted[id(weight)] = rounded, steps, offset, weight
        rounded, steps, offset, _ = self._converted[id(weight)]
        if not self.int8:
            return F.linear(input, rounded, offset)
        # Each token has its own step, because a few hold values a hundred times the others'.
        tokens = input.flatten(0, -2).to(dtype)
        own = tokens.abs().amax(1, keepdim=True).clamp_min(1e-8) / 126
        sums = torch._int_mm((tokens / own).round_().to(torch.int8), rounded).to(dtype)
        return torch.addcmul(offset, sums.mul_(own), steps).view(*input.shape[:-1], -1)

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        scale: float | None = None,
        **options: Any,
    ) -> Tensor:
        """In bf16, two plain matrix products take half the time of torch's fused kernel."""
        if any(options.values()) or (attn_mask is not None and attn_mask.dtype == torch.bool):
            return F.scaled_dot_product_attention(
                query, key, value, attn_mask, scale=scale, **options
            )
        # Centred keys give the same weights from smaller logits, which bf16 holds more exactly.
        logits = (query * (scale or query.shape[-1] ** -0.5)) @ (
            key - key.mean(-2, keepdim=True)
        ).mT
        return (logits if attn_mask is None else logits.add_(attn_mask)).softmax(-1) @ value
