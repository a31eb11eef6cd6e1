"""What encoders and decoders promise, their registries, and the layers that they share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from distill_depth.registry import Registry


class Encoder(nn.Module):
    """Turns a normalised (B, C, H, W) input of any size into a list of maps, finest first.

    Built as `Encoder(in_channels=..., pretrained=..., **options)`.
    """

    channels: Sequence[int]
    """The width of each map."""
    multiple: int = 1
    """Input sides that are a multiple of this suit the encoder best."""
    input_stride: int = 1
    """As a depth encoder, it reads a grid this many times coarser than the picture."""
    rate: float = 1.0
    """The share of the decoder's learning rate that its pretrained weights bear."""
    bears_int8: bool = True
    """Whether, frozen, it may multiply in int8 where that is faster."""
    has_learnt: bool = False
    """Whether its weights are more than random. Only then are any frozen."""
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)

    @property
    def is_frozen(self) -> bool:
        return not any(weight.requires_grad for weight in self.parameters())

    def freeze(self, stages: int) -> None:
        """Stop training everything that the first `stages` maps depend on."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        if not weights:
            return
        with torch.enable_grad():
            maps = self.eval()(torch.zeros(1, 3, 64, 64))
            reached = torch.autograd.grad(maps[:stages][-1].sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, reached, strict=True):
            weight.requires_grad_(gradient is None)


class Decoder(nn.Module):
    """Turns a list of maps, finest first and the bottleneck last, into one representation.

    Built as `Decoder(channels, widths=..., dropout=..., **options)`, given the maps' widths.
    """

    out_channels: int


ENCODERS: Registry[Callable[..., Encoder]] = Registry("encoder")
DECODERS: Registry[Callable[..., Decoder]] = Registry("decoder")


def conv_block(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = conv_block(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class ProjectedResidual(nn.Module):
    """`branch`, plus a 1×1 projection of the input to the same shape."""

    def __init__(
        self, branch: nn.Module, in_channels: int, out_channels: int, stride: int = 1
    ) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
            nn.BatchNorm2d(out_channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.branch(features) + self.shortcut(features)


def join(maps: Sequence[Tensor]) -> Tensor:
    """Concatenate channels, last in memory. Left to itself, `cat` would transpose them all."""
    return torch.cat([each.movedim(1, 3).to(maps[-1].dtype) for each in maps], 3).movedim(3, 1)
