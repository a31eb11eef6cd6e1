"""The encoder of Shaffer-Lassen (2025), section 3.5: convolutions with spatial attention."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.errors import UserError
from distill_depth.models.parts import ENCODERS, Encoder, ProjectedResidual, conv_block


class SpatialAttention(nn.Module):
    """Adds multi-head self-attention between all the cells of a map."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or channels % heads:
            raise UserError(f"{heads} attention heads cannot share {channels} channels evenly.")
        self.heads = heads
        self.to_qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.project = nn.Linear(channels, channels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        cells = features.flatten(2).transpose(1, 2)  # (B, h * w, C)
        qkv = self.to_qkv(cells).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*qkv.unbind())  # (B, heads, h * w, C / heads)
        update = self.project(attended.transpose(1, 2).flatten(2))
        return features + update.transpose(1, 2).reshape(features.shape)


@ENCODERS.register("attention")
class AttentionEncoder(Encoder):
    """A 7×7 stem, then residual stages of a strided convolution and spatial attention."""

    def __init__(
        self,
        *,
        in_channels: int,
        pretrained: bool,
        widths: Sequence[int] = (64, 128, 256, 512),
        heads: int = 4,
    ) -> None:
        super().__init__()
        self.channels = list(widths)
        self.stages = nn.ModuleList([conv_block(in_channels, widths[0], kernel=7, stride=2)])
        for before, after in pairwise(widths):
            branch = nn.Sequential(
                conv_block(before, after, stride=2), SpatialAttention(after, heads)
            )
            self.stages.append(ProjectedResidual(branch, before, after, stride=2))

    def forward(self, image: Tensor) -> list[Tensor]:
        return [image := stage(image) for stage in self.stages]
