"""Training, scoring and timing the models of a paper's tables, each of them once."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from distill_depth.card import ModelCard
from distill_depth.config.schema import Recipe
from distill_depth.data.frames import DataSet
from distill_depth.errors import UserError
from distill_depth.evaluation.assessment import assess, select
from distill_depth.evaluation.timing import time_side_by_side
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.inference.loading import load
from distill_depth.io.folders import file_stamp
from distill_depth.io.outputs import write_file
from distill_depth.models.encoders.pretrained import build_encoder
from distill_depth.models.network import DepthNetwork
from distill_depth.models.optimising import count_parameters
from distill_depth.papers.tables import Paper
from distill_depth.progress import say
from distill_depth.runs import BEST, Run
from distill_depth.workflows import train

SCORES = "scores.json"
SECONDS_PER_LATENCY = 3.0


@dataclass
class PaperRuns:
    paper: Paper
    recipes: Mapping[str, Recipe]
    dataset: DataSet
    out: Path
    device: str | None

    def __post_init__(self) -> None:
        self._runs: dict[tuple[str, int], Run] = {}

    def obstacle(self, name: str) -> str | None:
        """Why this row cannot be trained here, if its pretrained weights cannot be had."""
        row, model = self.paper.rows[name], self.recipes[name].model
        if row.teacher and (reason := self.obstacle(row.teacher)):
            return reason
        encoder = model.second_encoder if row.adapts else model.encoder
        if encoder is None or not model.pretrained:
            return None
        options = {} if row.adapts else model.encoder_options
        try:
            build_encoder(encoder, pretrained=True, **options)
        except UserError as error:
            # A mistake in the name or the options fails without weights too, and stops the command.
            build_encoder(encoder, pretrained=False, **options)
            say(f"Skipping {name}. {error}")
            return f"the weights of {encoder} could not be had"
        return None

    def trained(self, name: str, seed: int) -> Run:
        """The row's finished run. One that is already there must have the same settings."""
        if (name, seed) not in self._runs:
            row, recipe = self.paper.rows[name], self.recipes[name]
            teacher = self.trained(row.teacher, seed) if row.teacher else None
            out = self.out / f"{name}-seed{seed}"
            options = train.Options(recipe=recipe, seed=seed, resume=True, device=self.device)
            say(f"Row {name}, seed {seed}")
            if teacher and row.adapts:
                run = train.adapt(teacher, self.dataset, out, **options)
            elif recipe.model.depth_input != "never" or recipe.model.frozen_stages == "all":
                run = train.train_teacher(self.dataset, out, **options)
            else:
                run = train.train_student(self.dataset, out, teacher=teacher, **options)
            self._runs[name, seed] = run
        return self._runs[name, seed]

    def scores(self, name: str, seed: int) -> dict[str, Any]:
        """The paper's scores, kept in the run folder until the weights or the frames change."""
        run = self.trained(name, seed)
        frames = [frame.key for split in self.dataset.splits.values() for frame in split]
        protocol = self.paper.protocol or self.dataset.protocol
        inputs = repr(
            (file_stamp(str(run.path / BEST)), frames, protocol, self.paper.pooled_pictures)
        )
        key = hashlib.sha256(inputs.encode()).hexdigest()
        with suppress(FileNotFoundError, ValueError, KeyError):
            return json.loads((run.path / SCORES).read_bytes())[key]
        assessment = assess(load(run, self.device), select(self.dataset, None, self.paper.protocol))
        squares = [entry.score.metrics["rmse"] ** 2 for entry in assessment.frames]
        step = self.paper.pooled_pictures
        pooled = fmean(
            math.sqrt(fmean(squares[at : at + step])) for at in range(0, len(squares), step)
        )
        scores = assessment.result | {"rmse": pooled}
        scores |= {"run": str(run), "steps": run.record["steps"]}
        write_file(run.path / SCORES, json.dumps({key: scores}, indent=2))
        return scores


def costs(recipes: Mapping[str, Recipe], device: str | None) -> Sequence[dict[str, float]]:
    """Parameters, and the latency for one picture of the input size. Neither needs training."""
    calls, counts = {}, []
    for name, recipe in recipes.items():
        network, size = DepthNetwork(recipe.model), recipe.model.size
        counts.append(count_parameters(network))
        predictor = NetworkPredictor(network, ModelCard(size=size), device)
        calls[name] = partial(predictor.predict, np.full((*size, 3), 128, np.uint8))
    times = time_side_by_side(calls, SECONDS_PER_LATENCY).values()
    return [
        {"parameters": count, "latency_ms": each["median_ms"]}
        for count, each in zip(counts, times, strict=True)
    ]
