"""What a network costs, whatever the hardware."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from distill_depth.card import ModelCard
from distill_depth.inference.optimising import evaluating


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: nn.Module, size: tuple[int, int], with_depth: bool = False) -> int:
    """Multiply-adds of convolutions, linear layers and attention, for one picture of `size`."""
    device = next(network.parameters()).device
    inputs = [torch.ones(1, planes, *size, device=device) for planes in (3, 1)[: 1 + with_depth]]
    # The counter does not see inside the fused attention kernel for CPUs.
    with (
        torch.no_grad(),
        evaluating(network),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        network(*inputs)
    return counter.get_total_flops() // 2


def network_cost(network: nn.Module, card: ModelCard) -> dict[str, int]:
    macs = count_macs(network, card.size, card.depth_input == "required")
    return {"parameters": count_parameters(network), "macs": macs}
