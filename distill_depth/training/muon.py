"""Muon (Jordan et al., 2024): a layer steps equally far along every direction of its gradient."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

# Five rounds of this quintic bring every singular value above 0.002 to between 0.68 and 1.21.
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_NARROWEST = 8


def is_matrix(name: str, weight: Tensor) -> bool:
    """Heads, depthwise kernels and squeeze-and-excite gates have too few directions to even out."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= _NARROWEST and ".se." not in name


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values near 1, by Newton-Schulz on its smaller Gram matrix."""
    wide = [each if each.shape[0] <= each.shape[1] else each.T for each in matrices]
    alike: dict[int, list[int]] = defaultdict(list)
    for at, each in enumerate(wide):
        alike[len(each)].append(at)
    (a, b, c), results = _QUINTIC, list(matrices)
    for places in alike.values():
        gram = torch.stack([wide[at] @ wide[at].T for at in places])
        squared_norm = gram.diagonal(0, 1, 2).sum(1)[:, None, None].clamp_min(1e-24)
        gram, product = gram / squared_norm, None
        for left in reversed(range(_ROUNDS)):
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
            factor.diagonal(0, 1, 2).add_(a)
            product = factor * squared_norm.rsqrt() if product is None else factor @ product
            gram = factor @ gram @ factor if left else gram
        assert product is not None
        for at, mixing in zip(places, product, strict=True):
            results[at] = mixing @ wide[at] if wide[at] is matrices[at] else matrices[at] @ mixing.T
    return results


class Muon:
    """Replaces the matrices' gradients by their orthogonalised Nesterov momenta."""

    def __init__(self, weights: Mapping[str, nn.Parameter], momentum: float) -> None:
        self.weights, self.momentum = weights, momentum
        self.momenta = {name: torch.zeros_like(weight) for name, weight in weights.items()}

    def redirect(self, gain: Tensor) -> None:
        """`gain` multiplies the gradients first. It is 0 where they are not finite."""
        directions, gradients = [], []
        for name, weight in self.weights.items():
            if weight.grad is not None:
                gradient = weight.grad.mul_(gain).nan_to_num_(0, 0, 0)
                mean = self.momenta[name].lerp_(gradient, 1 - self.momentum)
                # With channels last, this is a view.
                gradients.append(gradient.movedim(1, -1))
                directions.append(gradient.lerp(mean, self.momentum).movedim(1, -1).flatten(1))
        for gradient, direction in zip(gradients, orthogonalised(directions), strict=True):
            gradient.copy_(direction.view(gradient.shape))
