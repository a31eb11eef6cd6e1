"""What a trained network can tell of its own errors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distill_depth.models.resampling import resize

STRANGENESS_AXES = 48


class ErrorModel(nn.Module):
    """Reads a network's inner maps, and changes nothing in it.

    Its channels are the expected size of the log error, and then a cell as `anchoring.covariance`
    takes it.
    """

    centre: Tensor
    axes: Tensor
    """The principal axes of the pictures that the network knows."""
    gains: Tensor
    """For the squared distance along each axis, and last for that off them all."""

    def __init__(self, features: int, embedding: int, channels: int, width: int = 16) -> None:
        super().__init__()
        self.features = nn.Conv2d(features, width, 1)
        self.embedding = nn.Conv2d(embedding, width, 1, bias=False)
        self.shape = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.mix = nn.Conv2d(width, width, 3, padding=2, dilation=2)
        self.out = nn.Conv2d(width, channels, 1)
        self.register_buffer("centre", torch.zeros(embedding))
        self.register_buffer("axes", torch.zeros(embedding, STRANGENESS_AXES))
        self.register_buffer("gains", torch.zeros(STRANGENESS_AXES + 1))

    def forward(self, features: Tensor, embedding: Tensor, log_depth: Tensor) -> Tensor:
        farther, nearer = (F.max_pool2d(s * log_depth, 3, 1, 1) - s * log_depth for s in (1, -1))
        shape = self.shape(torch.cat([log_depth, 4 * farther, 4 * nearer], 1))
        context = resize(self.embedding(0.25 * embedding), features.shape[2:])
        hidden = (self.features(0.25 * features) + context + shape).relu()
        output = self.out(hidden + self.mix(hidden).relu())
        return torch.cat([(output[:, :2] - 2).clamp(-6, 1).exp(), output[:, 2:]], 1)

    def strangeness(self, embedding: Tensor) -> Tensor:
        """(B, 1, 1, 1) distances from the known pictures. Above 1 is unfamiliar."""
        offset = embedding.mean((2, 3)) - self.centre
        along = (offset @ self.axes).square()
        off = (offset.square().sum(1, keepdim=True) - along.sum(1, keepdim=True)).relu()
        return (torch.cat([along, off], 1) * self.gains).sum(1).view(-1, 1, 1, 1)

    def know(self, pooled: Tensor) -> None:
        """Take (N, C) mean embeddings as the known pictures, by probabilistic PCA."""
        self.centre.copy_(pooled.mean(0))
        _, lengths, axes = torch.linalg.svd((pooled - self.centre).cpu(), full_matrices=False)
        variances = lengths.square() / len(pooled)
        count = min(STRANGENESS_AXES, len(variances) // 2)
        rest = variances[count:].sum() / (pooled.shape[1] - count) + 1e-6 * variances.sum() + 1e-12
        self.axes.zero_()[:, :count] = axes[:count].T
        self.gains.fill_(1 / rest)[:count] = 1 / (variances[:count] + rest)
