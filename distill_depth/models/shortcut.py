"""A residual block that changes width or stride."""

from torch import Tensor, nn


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
