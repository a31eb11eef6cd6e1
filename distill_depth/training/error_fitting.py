"""After training: fit the error model, and calibrate it on frames that the network has not seen."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.data.frames import Frame, spread
from distill_depth.evaluation.intervals import interval_factor
from distill_depth.inference.anchoring import POINT_NOISE, covariance, geometry
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.io.folders import natural_order
from distill_depth.losses.depth import masked_mean
from distill_depth.models.error_model import ErrorModel
from distill_depth.models.network import DepthNetwork
from distill_depth.training.batches import IMAGE, Kind
from distill_depth.training.plan import Plan

CHANNELS, POINTS, PASSES = 8, 96, 10
TIME_SHARE = 0.04
"""Of a run's training time, the most that this takes."""
_ENOUGH_MEASURED, _MOST_BATCHES, _KNOWN_FRAMES = 100, 48, 400


def fit_errors(network: DepthNetwork, plan: Plan, steps: int, val: Sequence[Frame]) -> float:
    """Give a network in eval mode its error model, and return `ModelCard.interval`."""
    model = network.new_error_model(CHANNELS).to(network.mean.device)
    examples = _examples(network, plan, min(steps // 60 + 2, _MOST_BATCHES))
    optimiser = torch.optim.AdamW(model.parameters(), 8e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, PASSES * len(examples))
    for *inputs, error, known in examples * PASSES:
        output = model(*inputs)
        laplace = masked_mean(error.abs() / output[:, :1] + output[:, :1].log(), known)
        optimiser.zero_grad()
        (laplace + _process_loss(output, inputs[-1], error, known)).backward()
        if torch.nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
            optimiser.step()
        schedule.step()
    network.errors, network.config = model, network.config.but(error_channels=CHANNELS)
    predictor = NetworkPredictor(network, plan.card, optimise=False)
    most = min(_KNOWN_FRAMES, steps // 4 + 8)
    # In the order of filming, so that a fold below holds views that the others lack.
    plain = sorted(plan.also_seen, key=lambda frame: natural_order(frame.name))
    seen = [*spread(plan.dataset.split("train"), most), *spread(plain, most)]
    _learn_the_familiar(model, _pooled(predictor, seen), _pooled(predictor, spread(val, most)))
    return interval_factor(predictor, plan.dataset, val)


@torch.no_grad()
def _examples(network: DepthNetwork, plan: Plan, count: int) -> list[tuple[Tensor, ...]]:
    """New views of the training frames, on which it errs much as it will on new frames."""
    task, samplers = plan.task, plan.samplers
    task.take_window(0)
    enough = len(samplers[0].table.rows) >= _ENOUGH_MEASURED
    whole = (
        replace(each, count=task.recipe.batch_size)
        for each in (samplers[:1] if enough else samplers)
    )
    batches = itertools.chain.from_iterable(zip(*(each.stream() for each in whole), strict=True))
    examples: list[tuple[Tensor, ...]] = []
    for batch in map(task.prepare, itertools.islice(batches, count)):
        inputs = network.error_inputs(network.run(batch[IMAGE]))
        grid = inputs[-1].shape[2:]
        truth = torch.zeros_like(inputs[-1])
        for depth in (values for each, values in batch.items() if each.kind is Kind.DEPTH):
            truth = torch.where(truth > 0, truth, F.interpolate(depth, grid, mode="nearest-exact"))
        error = truth.clamp_min(1e-6).log() - network.typical_log_depth - inputs[-1]
        examples.append((*inputs, error * truth.sign(), truth.sign()))
    return examples


def _process_loss(output: Tensor, log_depth: Tensor, error: Tensor, known: Tensor) -> Tensor:
    """How unlikely anchoring's process finds the errors at some random cells."""
    height, width = error.shape[2:]
    at = (torch.rand_like(known) * known).flatten(2).topk(min(POINTS, height * width)).indices

    def taken(values: Tensor) -> Tensor:
        return values.flatten(2).gather(2, at.expand(-1, values.shape[1], -1)).mT.cpu()

    x, y = (at.mT.cpu() % width) / width, (at.mT.cpu() // width) / width
    cells = torch.cat([taken(output[:, 1:]), *geometry(x, y, taken(log_depth))], 2)
    seen = taken(known)
    kernel = covariance(cells, cells) * seen * seen.mT + POINT_NOISE * torch.eye(cells.shape[1])
    root = torch.linalg.cholesky_ex(kernel.double()).L
    surprises = torch.linalg.solve_triangular(root, taken(error).double(), upper=False)
    # Student's t, so that the few cells across an edge do not set everything.
    each = 2.5 * (surprises.square() / 4).log1p() + root.diagonal(0, 1, 2).log()[..., None]
    return ((each * seen).sum() / seen.sum().clamp_min(1)).float().to(output.device)


def _pooled(predictor: NetworkPredictor, frames: Sequence[Frame]) -> Tensor:
    side = 2 * max(predictor.card.size)
    samples = ((None, frame.read_reduced(side)._replace(depth=None)) for frame in frames)
    found = predictor.over(samples, lambda some: predictor.run(some, ["middle"]))
    pooled = np.stack([outputs["middle"].mean((0, 1)) for _, outputs in found])
    return torch.from_numpy(pooled).to(predictor.device)


@torch.no_grad()
def _learn_the_familiar(model: ErrorModel, known: Tensor, held_out: Tensor) -> None:
    """Scale strangeness so that pictures like the known ones, but new, seldom pass 1."""
    count = min(max(len(known) // 100, 3), 8)
    folds, distances = torch.arange(len(known), device=known.device) * count // len(known), []
    for fold in range(count * (len(known) >= 2 * count)):
        model.know(known[folds != fold])
        distances.append(model.strangeness(known[folds == fold][..., None, None]))
    model.know(known)
    distances.append(model.strangeness(held_out[..., None, None]))
    model.gains /= torch.cat(distances).quantile(0.96).clamp_min(1e-9)
