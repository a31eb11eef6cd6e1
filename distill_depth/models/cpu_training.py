"""Faster forms of a network's layers for training on a CPU. Weights keep their names and values."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.card import ModelCard
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import (
    TOLERANCE,
    conv_norm_pairs,
    evaluating,
    example_inputs,
    folded_weights,
    relative_difference,
)


class _Convolution(nn.Conv2d):
    folded: tuple[Tensor, Tensor] | None = None
    """Its weight and bias with the frozen batch norm that follows it."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.folded or (self.weight, self.bias)
        if (self.kernel_size, self.padding, self.groups) == ((1, 1), (0, 0), 1):
            # A matrix product repacks no weights, and avoids a crash in oneDNN's backward pass.
            cells = input.permute(0, 2, 3, 1)[:, :: self.stride[0], :: self.stride[1]]
            return F.linear(cells, weight.flatten(1), bias).permute(0, 3, 1, 2)
        if self.groups == self.in_channels > 1 and self.stride == (2, 2) and input.requires_grad:
            # With a stride, oneDNN's backward pass takes longer than four times the work without.
            return F.conv2d(input, weight, bias, 1, self.padding, self.dilation, self.groups)[
                ..., ::2, ::2
            ].contiguous(memory_format=torch.channels_last)
        return self._conv_forward(input, weight, bias)


def speed_up_layers(module: nn.Module) -> None:
    for layer in module.modules():
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros":
            layer.__class__ = _Convolution
    for network in module.modules():
        if isinstance(network, DepthNetwork):
            _fold_frozen_norms(network)


def _fold_frozen_norms(network: DepthNetwork) -> None:
    image = example_inputs(ModelCard(size=network.config.size), network.mean.device)[0]
    frozen = [
        m for m in network.encoder.modules() if isinstance(m, nn.BatchNorm2d) and not m.training
    ]
    if not frozen or network.encoder.is_frozen:
        return
    with torch.no_grad(), evaluating(network):
        before, every = network.encode(image)[-1], conv_norm_pairs(network.encoder, image)
        pairs: dict[Any, Any] = {
            n: c
            for n, c in every.items()
            if n in frozen and isinstance(c, _Convolution) and not c.weight.requires_grad
        }
        for norm, conv in pairs.items():
            conv.folded = folded_weights(conv, norm)
            norm.forward = getattr(
                norm, "act", nn.Identity()
            ).forward  # timm's hold their activation
        # Folding is wrong where a convolution's output also goes elsewhere.
        if relative_difference(network.encode(image)[-1], before) > 10 * TOLERANCE:
            for norm, conv in pairs.items():
                del conv.folded, norm.forward
