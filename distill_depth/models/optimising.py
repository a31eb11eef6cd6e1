"""What a network costs to run, and making that less without changing its answers."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.utils.flop_counter import FlopCounterMode

from distill_depth.card import ModelCard
from distill_depth.models.hardware import autocast_dtype

Network = TypeVar("Network", bound=nn.Module)
TOLERANCE = 1e-3
"""The largest relative difference from plain fp32 that a faster form of a network may have."""


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Eval mode for a while; frozen parts that were already in it stay so afterwards."""
    training = [module for module in network.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def relative_difference(values: Tensor, reference: Tensor) -> float:
    """The largest one. Values near zero, which only relative models give, count as typical."""
    scale = reference.abs().clamp_min(reference.abs().mean() / 10 + 1e-12)
    return float(((values - reference).abs() / scale).nan_to_num(torch.inf).max())


def conv_norm_pairs(network: nn.Module, *example: Tensor) -> dict[nn.BatchNorm2d, nn.Conv2d]:
    """Found by running `example`, since symbolic tracing fails on many encoders."""
    producers: dict[int, tuple[nn.Conv2d, Tensor]] = {}
    pairs: dict[nn.BatchNorm2d, nn.Conv2d] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            producers[id(output)] = module, output  # held, so that its id is not reused
        elif (
            isinstance(module, nn.BatchNorm2d)
            and module.track_running_stats
            and id(inputs[0]) in producers
        ):
            pairs[module] = producers[id(inputs[0])][0]

    with ExitStack() as hooks:
        for layer in network.modules():
            hooks.enter_context(layer.register_forward_hook(watch))
        network(*example)
    return pairs


def folded_weights(conv: nn.Conv2d, norm: Any) -> tuple[nn.Parameter, nn.Parameter]:
    statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    return fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)


@torch.no_grad()
def fold_batch_norm(network: Network, example: Sequence[Tensor]) -> Network:
    """A copy in eval mode, with each batch norm that follows a convolution folded into it."""
    folded = shallow_copy(network).eval()
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules()):
        return folded
    reference, pairs = folded(*example), conv_norm_pairs(folded, *example)
    for name, norm in list(folded.named_modules()):
        if norm in pairs:
            pairs[norm].weight, pairs[norm].bias = folded_weights(pairs[norm], norm)
            # timm's norm layers hold their activation.
            folded.set_submodule(name, getattr(norm, "act", nn.Identity()))
    # Folding is wrong where a convolution's output also goes elsewhere.
    if relative_difference(folded(*example), reference) > TOLERANCE / 10:
        return shallow_copy(network).eval()
    return folded


def shallow_copy(network: Network, shared: Iterable[Tensor] | None = None) -> Network:
    """New modules around the same weights, or around the `shared` ones and copies of the rest."""
    kept = network.parameters() if shared is None else shared
    return copy.deepcopy(network, {id(weight): weight for weight in kept})


@torch.no_grad()
def safe_half_precision(network: nn.Module, example: Sequence[Tensor]) -> torch.dtype | None:
    """The device's native 16-bit type, if the network stays within the tolerance in it."""
    device = example[0].device
    # fp16 has three more bits than bf16, and without gradients its range is enough.
    half = autocast_dtype(device) if device.type == "cpu" else torch.float16
    if half is None:
        return None
    reference = network(*example)
    with torch.autocast(device.type, half):
        difference = relative_difference(network(*example), reference)
    return half if difference < TOLERANCE / 2 else None


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def network_cost(network: nn.Module, card: ModelCard) -> dict[str, int]:
    """Parameters, and the multiply-adds of convolutions, linear layers and attention."""
    inputs = example_inputs(card, next(network.parameters()).device)
    # The counter does not see inside the fused attention kernel for CPUs.
    with evaluating(network), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flops:
        network(*inputs[: 1 + (card.depth_input == "required")])
    return {"parameters": count_parameters(network), "macs": flops.get_total_flops() // 2}


def example_inputs(card: ModelCard, device: torch.device) -> list[Tensor]:
    """A fixed blotchy picture, with depth if the model takes any, to try a network on."""
    blotches = torch.rand(1, 4, 12, 16, generator=torch.Generator().manual_seed(0))
    planes = nn.functional.interpolate(blotches, card.size, mode="bilinear").to(device)
    image, depth = planes[:, :3], 1 + 4 * planes[:, 3:]
    return [image] if card.depth_input == "never" else [image, depth]
