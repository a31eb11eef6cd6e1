"""Starting a teacher from a published model: the base times one scale, and no more unless shown."""

import itertools
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.camera import size_for_aspect
from distill_depth.config.schema import ModelConfig
from distill_depth.data.frames import DataSet, groups
from distill_depth.errors import UserError
from distill_depth.evaluation.gain import FEWEST_GROUPS
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.backends.published import PublishedPredictor
from distill_depth.inference.predictor import Predictor
from distill_depth.models.base import BASE, BaseMetres, base_options
from distill_depth.models.network import DepthNetwork
from distill_depth.models.published import PublishedModel
from distill_depth.models.resampling import regrid, resize
from distill_depth.models.sky import open_sky, sky_coloured
from distill_depth.training.batches import DEPTH, IMAGE, Sampler
from distill_depth.training.distributed import Cluster
from distill_depth.training.frozen import feature_maps
from distill_depth.training.task import Task

FITTED_FRAMES = 100
_POINTS = 2000
_SHIFTS = np.geomspace(0.02, 5, 25).tolist()


def on_base(model: ModelConfig, base: PublishedModel) -> ModelConfig:
    """With the base for its encoder, at the base's own size unless the recipe has one."""
    options, size = base_options(base)
    size = size if model.size == ModelConfig().size else model.size
    return model.but(encoder=BASE, encoder_options=options, frozen_stages="all", size=size)


def give_base(network: DepthNetwork, base: PublishedModel) -> None:
    network.encoder.model = base
    network.encoder.has_learnt = True


@torch.no_grad()
def fit_base(task: Task, sampler: Sampler, dataset: DataSet, cluster: Cluster) -> bool:
    """Set the scale, and say whether the decoder may correct the base from the picture alone.

    Within one recording any correction validates well, and then fails on the next view. So a
    metric base is corrected only where validation on several other scenes can overrule it.
    """
    network, metres = task.network, task.network.base
    assert metres is not None
    if dataset.relative:
        raise UserError(f"--base needs measured metres, and {dataset.name} holds relative depth.")
    count, (own, _, tokens) = min(len(sampler.table.rows), FITTED_FRAMES), feature_maps(network)
    pairs, cells = [], []
    for batch in itertools.islice(replace(sampler, count=1).stream(), count):
        image, depth = batch[IMAGE], batch[DEPTH]
        if len(measured := depth[depth > 0]):
            base, every = (
                resize(batch[own], depth.shape[2:])[depth > 0],
                len(measured) // _POINTS + 1,
            )
            pairs.append((base[::every], measured[::every].log()))
        if task.sky:
            cells.append(_labelled_cells(batch[tokens], image, depth))
    _fit_scale(metres, pairs)
    if not metres.relative:
        cluster.say(f"The measured depth is {metres.log_scale.exp():.2f} times the base's.")
    metres.log_scale -= network.typical_log_depth
    if cells:
        _fit_sky(metres, *map(torch.cat, zip(*cells, strict=True)))
    provable = (
        not dataset.same_recording and len(set(groups(dataset.split("val")))) >= FEWEST_GROUPS
    )
    metres.trust.fill_(metres.relative or provable)
    if not metres.trust:
        cluster.say("Validation has too few other scenes to test a correction, so it gets none.")
    return bool(metres.trust)


def _fit_scale(metres: BaseMetres, pairs: list[tuple[Tensor, Tensor]]) -> None:
    def errors(shift: float) -> list[Tensor]:
        metres.shift.fill_(shift)
        return [truth - metres.unscaled(base) for base, truth in pairs]

    def misfit(shift: float) -> float:
        return sum(float((each - each.median()).abs().mean()) for each in errors(shift))

    best = errors(min(_SHIFTS, key=misfit) if metres.relative else 0)
    metres.log_scale.fill_(float(np.median([float(each.median()) for each in best])))


def _labelled_cells(tokens: Tensor, image: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens that surely are sky, and those that surely are not, with 1 and -1."""
    sky, coloured, measured = (
        regrid(mask.float(), tokens.shape[2:]).flatten()
        for mask in (open_sky(image, depth), sky_coloured(image), depth > 0)
    )
    labels = (sky > 0.5).float() - ((sky == 0) & ((measured > 0) | (coloured < 0.1))).float()
    return tokens.flatten(2)[0].T[labels != 0], labels[labels != 0]


def _fit_sky(metres: BaseMetres, tokens: Tensor, labels: Tensor) -> None:
    """Ridge regression in which the sky, however little of it there is, weighs half."""
    share = (labels > 0).float().mean()
    if not 0 < share < 1:
        return
    spread = tokens.std(0).clamp_min(1e-6)
    inputs = F.pad(tokens / spread, (0, 1), value=1).cpu().double()
    weighted = inputs.T * (0.5 / torch.where(labels > 0, share, 1 - share) / len(labels)).cpu()
    normal = weighted @ inputs + 0.01 * torch.eye(inputs.shape[1])
    metres.sky.copy_(torch.linalg.solve(normal, weighted @ labels.cpu().double()).float())
    metres.sky[:-1] /= spread


def as_network(model: Predictor, aspect: float) -> Predictor:
    """A published model as a teacher that is its base times 1. Other models stay as they are."""
    if not isinstance(model, PublishedPredictor):
        return model
    config = on_base(ModelConfig(widths=(8,)), model.model)
    with torch.random.fork_rng(devices=[]):
        network = DepthNetwork(config)
    give_base(network, model.model)
    size = size_for_aspect(config.size, aspect, network.encoder.multiple)
    network.config = config.but(size=size)
    card = model.card.model_copy(update={"size": size, "aspect": aspect})
    return NetworkPredictor(network.eval(), card, model.device)
