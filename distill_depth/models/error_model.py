"""What a trained network can tell of its own errors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.models.resampling import resize

STRANGENESS_AXES = 128


class ErrorModel(nn.Module):
    """Reads a network's inner maps, and changes nothing in it.

    Its channels are the expected size of the log error, and then a cell as `anchoring.covariance`
    takes it.
    """

    centre: Tensor
    spread: Tensor
    axes: Tensor
    """The principal axes of the pictures that the network knows."""
    gains: Tensor
    """For the squared distance along each axis, and last for that off them all."""

    def __init__(
        self, features: int, middle: int, embedding: int, channels: int, width: int = 24
    ) -> None:
        super().__init__()
        self.features = nn.Conv2d(features, width, 1)
        self.embedding = nn.Conv2d(embedding, width, 1, bias=False)
        self.middle = nn.Conv2d(middle, width, 1, bias=False)
        self.shape = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.mix = nn.Conv2d(width, width, 3, padding=2, dilation=2)
        self.out = nn.Conv2d(width, channels, 1)
        self.register_buffer("centre", torch.zeros(middle))
        self.register_buffer("spread", torch.ones(middle))
        self.register_buffer("axes", torch.zeros(middle, STRANGENESS_AXES))
        self.register_buffer("gains", torch.zeros(STRANGENESS_AXES + 1))

    def forward(
        self, features: Tensor, middle: Tensor, embedding: Tensor, log_depth: Tensor
    ) -> Tensor:
        farther, nearer = (F.max_pool2d(s * log_depth, 3, 1, 1) - s * log_depth for s in (1, -1))
        shape = self.shape(torch.cat([log_depth, 4 * farther, 4 * nearer], 1))
        # Pretrained maps are large, and would swamp the rest at the start.
        context = 0.1 * (resize(self.embedding(embedding), middle.shape[2:]) + self.middle(middle))
        hidden = (self.features(0.25 * features) + resize(context, shape.shape[2:]) + shape).relu()
        output = self.out(hidden + self.mix(hidden).relu())
        return torch.cat([(output[:, :2] - 2).clamp(-6, 1).exp(), output[:, 2:]], 1)

    def strangeness(self, middle: Tensor) -> Tensor:
        """(B, 1, 1, 1) distances from the known pictures. Above 1 is unfamiliar."""
        offset = (middle.mean((2, 3)) - self.centre) / self.spread
        along = (offset @ self.axes).square()
        off = (offset.square().sum(1, keepdim=True) - along.sum(1, keepdim=True)).relu()
        return (torch.cat([along, off], 1) * self.gains).sum(1).view(-1, 1, 1, 1)

    def know(self, pooled: Tensor) -> None:
        """Take (N, C) means of the middle map as the known pictures, by probabilistic PCA."""
        self.centre.copy_(pooled.mean(0))
        self.spread.copy_(pooled.std(0, correction=0) + 0.01 * pooled.std(correction=0) + 1e-9)
        standard = ((pooled - self.centre) / self.spread).cpu()
        _, lengths, axes = torch.linalg.svd(standard, full_matrices=False)
        variances = lengths.square() / len(pooled)
        count = min(STRANGENESS_AXES, len(variances), len(pooled) // 4)
        rest = variances[count:].sum() / max(pooled.shape[1] - count, 1) + 0.01
        self.axes.zero_()[:, :count] = axes[:count].T
        self.gains.fill_(1 / rest)[:count] = 1 / (variances[:count] + rest)
