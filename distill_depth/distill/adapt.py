"""Teaching a new encoder to feed a frozen decoder what the old one did."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from distill_depth.config.schema import Recipe, Term
from distill_depth.data.frames import DataSet, Frame
from distill_depth.data.retaken import pair_with_new_images
from distill_depth.data.survey import Survey, survey
from distill_depth.distill.targets import agreement_data
from distill_depth.errors import UserError
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.predictor import Predictor
from distill_depth.io.folders import PathLike
from distill_depth.losses.depth import log_l1
from distill_depth.models.network import DepthNetwork, Outputs
from distill_depth.models.resampling import regrid
from distill_depth.training.batches import DEPTH, IMAGE, Batch, Kind, Map, Table
from distill_depth.training.plan import Plan, RunContext, freeze
from distill_depth.training.seeding import seed_everything
from distill_depth.training.task import Measures, Task

CODE, NEW_IMAGE = Map("code", Kind.FEATURE), Map("new image", Kind.PICTURE)


class CodeTask(Task):
    """A colour encoder learns the code that the depth encoder gave."""

    def __init__(self, network: DepthNetwork, old: DepthNetwork, recipe: Recipe) -> None:
        super().__init__(network, recipe, more_terms=_terms(recipe, "embedding"))
        self.old_code = old.code

    def add_targets(self, batch: Batch) -> Batch:
        return batch | {CODE: self.old_code(batch[IMAGE], batch[DEPTH])}

    def measures(self, outputs: Outputs, batch: Batch) -> Measures:
        code = outputs.embedding[:, -self.recipe.model.code_channels :]
        old = regrid(batch[CODE], code.shape[2:])
        return super().measures(outputs, batch) | {"embedding": partial(_mismatch, [code], [old])}


class CameraTask(Task):
    """An encoder learns to give, from another camera's picture, the old maps and output."""

    def __init__(self, network: DepthNetwork, old: DepthNetwork, recipe: Recipe) -> None:
        terms = _terms(recipe, "embedding", "representation", "skips")
        terms["output"] = recipe.distil.pseudo
        super().__init__(network, recipe, more_terms=terms, supervised=False)
        self.old_run = old.run
        # Colours stay as they are: how the two cameras differ is the very thing to learn.
        self.augment = self.augment.but(jitter_share=0)

    def predict(self, batch: Batch) -> Outputs:
        return self.run(
            batch[NEW_IMAGE].contiguous(memory_format=torch.channels_last), self.given_depth(batch)
        )

    def measures(self, outputs: Outputs, batch: Batch) -> Measures:
        with torch.no_grad():
            old = self.old_run(batch[IMAGE], self.given_depth(batch))
        # The decoder reads no finer skips than it has stages for.
        skips = slice(-len(self.recipe.model.widths), -1)
        unskipped = partial(outputs.depth.new_zeros, ())
        new_skips, old_skips = outputs.maps[skips], old.maps[skips]
        return {
            "embedding": partial(_mismatch, [outputs.embedding], [old.embedding]),
            "skips": partial(_mismatch, new_skips, old_skips) if old_skips else unskipped,
            "representation": partial(_mismatch, [outputs.representation], [old.representation]),
            "output": partial(log_l1, outputs.depth, old.depth),
        }

    def given_depth(self, batch: Batch) -> Tensor | None:
        return batch[DEPTH] if self.recipe.model.depth_input == "required" else None


def _mismatch(new: Sequence[Tensor], old: Sequence[Tensor]) -> Tensor:
    """Half the mean squared difference, in units of the old maps' variance."""
    errors = [
        F.mse_loss(mine.float(), theirs.float()) / (2 * theirs.float().var() + 1e-8)
        for mine, theirs in zip(new, old, strict=True)
    ]
    return torch.stack(errors).mean()


def _terms(recipe: Recipe, *known: str) -> dict[str, Term]:
    if unknown := [name for name in recipe.distil.hints if name not in known]:
        raise UserError(f"This adaptation has the hints {', '.join(known)}, not '{unknown[0]}'.")
    return dict(recipe.distil.hints)


def plan_code_adaptation(
    context: RunContext, recipe: Recipe, dataset: DataSet, teacher: Predictor
) -> Plan:
    old = _network_of(teacher).to(context.cluster.device)
    if old.config.depth_input == "never":
        raise UserError(
            f"{teacher.name} has no depth encoder to replace. To adapt it to another camera, "
            "give --new-images."
        )
    wanted = recipe.model
    if wanted.second_encoder is None:
        raise UserError("Name the new colour encoder in model.second_encoder.")
    model = old.config.but(second_encoder=wanted.second_encoder, second_input="image", anchor=False)
    seed_everything(recipe.seed)
    fresh = DepthNetwork(model.but(pretrained=wanted.pretrained), load_pretrained=True)
    network = copy.deepcopy(old).requires_grad_(False)
    network.config, network.second_encoder = model, fresh.second_encoder
    network.to_code = fresh.to_code
    freeze(network.second_encoder, wanted)
    recipe = recipe.but(model=model)
    frames = dataset.split("train")
    seen = survey(frames)
    record = context.describe(recipe, dataset)
    card = teacher.card.model_copy(update={"depth_input": "never"})
    pictures = context.pictures(frames, recipe, card.aspect or seen.aspect)
    return Plan(
        CodeTask(network, old, recipe),
        [context.sampler(pictures, recipe, card)],
        card,
        dataset,
        record,
    )


def plan_camera_adaptation(
    context: RunContext,
    recipe: Recipe,
    data: DataSet | Sequence[Frame],
    teacher: Predictor,
    new_images: PathLike,
) -> Plan:
    old = _network_of(teacher).to(context.cluster.device)
    if recipe.augment.transforms or (isinstance(data, DataSet) and data.live):
        raise UserError("--new-images needs fixed files: a random transform would break the pairs.")
    measured = isinstance(data, DataSet)
    # Test frames take part by name alone, so that their partners go to no training frame.
    splits = data.splits.values() if isinstance(data, DataSet) else [data]
    frames = [frame for split in splits for frame in split]
    partners = pair_with_new_images(frames, new_images)
    context.cluster.say(
        f"{len(partners)} of {len(frames)} pictures have a partner in {new_images}."
    )
    if not isinstance(data, DataSet):
        paired = [frame for frame in frames if frame.name in partners]
        data = agreement_data(teacher, paired, str(new_images))
    train, val = ([f for f in data.split(s) if f.name in partners] for s in ("train", "val"))
    if not (train and val):
        raise UserError(f"{new_images} needs partners for both training and validation frames.")
    new_train = [partners[frame.name] for frame in train]
    new_val = [replace(partners[frame.name], original=frame) for frame in val]
    dataset = replace(data, splits={"train": new_train, "val": new_val})

    seen, new_seen = survey(train), survey(new_train)
    network = copy.deepcopy(old).requires_grad_(False)
    network.encoder.requires_grad_(True)
    freeze(network.encoder, recipe.model)
    if old.config.second_encoder is not None and old.config.second_input == "image":
        network.second_encoder.requires_grad_(True)
    _match_colours(network, seen, new_seen)
    frozen = {name: getattr(recipe.model, name) for name in ("frozen_stages", "frozen_depthwise")}
    network.config = old.config.but(**frozen)
    recipe = recipe.but(model=network.config)
    record, card = context.describe(recipe, dataset, agreement=not measured), teacher.card
    first, second = (
        context.pictures(f, recipe, card.aspect or seen.aspect) for f in (train, new_train)
    )
    pairs = Table(
        [*first.maps, NEW_IMAGE],
        first.rows,
        lambda at: first.take(at) | {NEW_IMAGE.name: second.take(at)[IMAGE.name]},
    )
    sampler = context.sampler(pairs, recipe, card)
    return Plan(
        CameraTask(network, old, recipe), [sampler], card, dataset, record, starts_trained=True
    )


def _match_colours(network: DepthNetwork, old: Survey, new: Survey) -> None:
    """Start by undoing any change of exposure or colour balance, in the input normalisation."""
    gain, old_mean, new_mean = (
        torch.from_numpy(values.astype(np.float32)).to(network.mean.device).view_as(network.mean)
        for values in (new.std / old.std, old.mean, new.mean)
    )
    network.mean.copy_(new_mean + (network.mean - old_mean) * gain)
    network.std.mul_(gain)


def _network_of(teacher: Predictor) -> DepthNetwork:
    if not isinstance(teacher, NetworkPredictor):
        raise UserError(f"adapt needs a run folder or checkpoint, and {teacher.name} is neither.")
    if teacher.network.base is not None:
        raise UserError(
            f"{teacher.name} holds a published model, which stays frozen. Adapt its student."
        )
    network = copy.deepcopy(teacher.network).eval()
    network.errors, network.config = None, network.config.but(error_channels=0)
    return network
