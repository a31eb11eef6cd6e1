"""The one training loop."""

import itertools
import math
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType

import torch
from torch import Tensor

from distill_depth.card import ModelCard, scored_on
from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import spread
from distill_depth.data.memory import remember
from distill_depth.data.validation import MOST_FRAMES
from distill_depth.errors import UserError
from distill_depth.evaluation.figures import save_curves, save_sheet
from distill_depth.evaluation.scoring import score_frames, summarise
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.models.checkpoint import (
    read_checkpoint,
    read_notes,
    save_checkpoint,
    section,
    without_errors,
)
from distill_depth.runs import BEST, LAST
from distill_depth.training.batches import Batch
from distill_depth.training.error_fitting import TIME_SHARE, fit_errors
from distill_depth.training.frozen import FeatureMemory
from distill_depth.training.meter import Meter
from distill_depth.training.plan import Plan, RunContext
from distill_depth.training.seeding import seed_everything
from distill_depth.training.step import Stepper
from distill_depth.training.task import Position
from distill_depth.training.tracking import Tracker

LOG_STEPS = 10
REMEMBERED_FRAMES = 200
"""Validation pictures whose features a frozen encoder keeps in memory."""
DIVERGED_STEPS = 20
CHOSEN_BY = "rmse_log"
"""The validation metric that picks the kept weights; it is steadier than δ1 on a few frames."""
# The share by which that metric differs on one frame between equally good weights.
_FRAME_NOISE = 0.15
# For drawing the pictures and leaving, after the last validation of a timed run.
_CLOSING_SECONDS = 4.0


class Trainer:
    def __init__(self, plan: Plan, context: RunContext, tracker: Tracker) -> None:
        self.plan, self.recipe, self.tracker = plan, plan.task.recipe, tracker
        self.run, self.cluster, self.clock, *_ = context
        self.stepper = Stepper(plan.task, self.cluster)
        network = self.stepper.ema
        self.predictor = NetworkPredictor(network, plan.card, optimise=False)
        if network.encoder.is_frozen:
            self.predictor.encode = FeatureMemory(network, REMEMBERED_FRAMES)
        self.depth_input = "all" if plan.card.depth_input == "required" else "none"
        train, self.val = (
            plan.dataset.split("train"),
            spread(plan.dataset.split("val"), MOST_FRAMES),
        )
        self.digests = fingerprints(train).digests
        self.memory = remember(
            {"trained": [*train, *plan.also_seen], "validated": self.val}, context.inherited
        )
        self.draws_per_step = self.recipe.accumulate * self.cluster.size
        self.epoch_steps = len(train) / (plan.samplers[0].count * self.draws_per_step)
        epochs = self.recipe.epochs
        self.steps = math.ceil(epochs * self.epoch_steps) if epochs else self.recipe.steps
        if epochs and self.steps and (limits := self.recipe.step_range):
            self.steps = min(max(self.steps, limits[0]), limits[1])
        self.step, self.share, self._began = 0, 0.0, self.clock.seconds
        self.best: dict[str, float] = {}
        self._validation_seconds = 0.0
        self.fits_errors = (
            self.recipe.intervals and not plan.card.relative and self.depth_input == "none"
        )

    def train(self) -> None:
        if self.run.has_weights:
            self._restore()
        self.cluster.gather(None)  # every process has read the folder before the first writes
        if self.cluster.leads:
            self.run.begin(self.recipe, self.plan.record | {"best": self.best}, self.step)
        self.tracker.begin(self.recipe.model_dump(mode="json") | {"data": self.plan.dataset.name})
        if self.plan.starts_trained and not self.step:
            self._validate()
        with stop_requests() as signals, Meter(self.run.path.name, self.cluster.leads) as meter:
            self._loop(signals, meter)
        self._finish()

    def _loop(self, signals: list[int], meter: Meter) -> None:
        recipe = self.recipe
        ticked = saved = time.monotonic()
        sums: dict[str, list[Tensor]] = {}
        batches = self._batches()
        while self.share < 1:
            seed_everything(recipe.seed, self.step, self.cluster.rank)
            position = Position(self.step, self.share, self.step / self.epoch_steps)
            for name, value in self.stepper.step(
                itertools.islice(batches, recipe.accumulate), position
            ).items():
                sums.setdefault(name, []).append(value)
            self.step += 1
            now = time.monotonic()
            due = now - saved >= recipe.checkpoint_seconds
            share, save, stop = self.cluster.greatest(
                [self._share(now - ticked), due, len(signals)]
            )
            validate = int(share * recipe.validations) > int(self.share * recipe.validations)
            self.share, ticked = share, now
            if self.step % LOG_STEPS == 0 or validate or stop:
                terms = {
                    name: float(torch.stack(values).nanmean()) for name, values in sums.items()
                }
                pictures = self.step * recipe.batch_size * self.draws_per_step
                meter.show(self.step, share, pictures, terms)
                self._log({f"loss/{name}": value for name, value in terms.items()})
                self._check_not_diverged()
                sums = {}
            if validate:
                self._validate()
            if (validate or save or stop) and not self.stepper.streak:
                self._save()
                saved = time.monotonic()
            if stop:
                raise Interrupted(f"Stopped at step {self.step}; {self.run} can be resumed.")

    def _batches(self) -> Iterator[Batch]:
        first = self.step * self.draws_per_step + self.cluster.rank
        streams = (sampler.stream(first, self.cluster.size) for sampler in self.plan.samplers)
        for own, *more in zip(*streams, strict=True):
            yield (
                {k: torch.cat([own[k], *(part[k] for part in more)]) for k in own} if more else own
            )

    def _share(self, seconds_since_last: float) -> float:
        """How much of the run is done. A timed run spreads the rest over the time that is left."""
        by_steps = self.step / self.steps if self.steps else 0.0
        if math.isinf(self.clock.left):
            return by_steps
        left = self.clock.left - _CLOSING_SECONDS - 1.5 * self._validation_seconds
        left -= self.fits_errors * TIME_SHARE * (self.clock.seconds + self.clock.left - self._began)
        if left <= 0:
            return 1.0
        return max(
            by_steps,
            self.share + (1 - self.share) * seconds_since_last / (seconds_since_last + left),
        )

    def _check_not_diverged(self) -> None:
        if self.stepper.streak >= min(DIVERGED_STEPS, self.step if self.share >= 1 else math.inf):
            kept = f"{self.run} keeps its last good checkpoint. " if self.run.has_weights else ""
            raise UserError(
                f"Training diverged: the {int(self.stepper.streak)} steps up to step {self.step} "
                f"were not finite. {kept}Lower optimiser.learning_rate, or set precision=fp32."
            )

    def _validate(self) -> None:
        began, dataset, (rank, size) = time.monotonic(), self.plan.dataset, self.cluster.shard
        frames = self.val[rank::size]
        own = score_frames(self.predictor, dataset, frames, depth_input=self.depth_input)
        every = [score for part in self.cluster.gather(own) for score in part]
        scores = summarise(every) | {"images": len(every), "same_recording": dataset.same_recording}
        self._log({f"val/{name}": value for name, value in scores.items()})
        self.cluster.say(
            f"{self.run.path.name}: step {self.step}, validation δ1 {scores['delta1']:.3f}, "
            f"RMSE {scores['rmse']:.3f}, {scored_on(scores)}"
        )
        if self._is_best(scores):
            self.best = {"step": self.step, **scores}
            if self.cluster.leads:
                card = self._card(scores)
                save_checkpoint(self.run.path / BEST, self.stepper.ema, card, self.digests)
        self._validation_seconds = time.monotonic() - began

    def _is_best(self, scores: Mapping[str, float]) -> bool:
        """Later weights win unless they lose to the start, or to others by more than noise.

        Near copies reward overfitting, so on them only the start counts.
        """
        name, own = f"val/{CHOSEN_BY}", scores[CHOSEN_BY]
        earlier = {row["step"]: row[name] for row in self.run.history() if name in row}
        if self.step and not own <= earlier.get(0, math.inf):
            return not self.best
        noise = _FRAME_NOISE / math.sqrt(scores["images"])
        return bool(scores["same_recording"]) or own <= min(earlier.values(), default=own) * (
            1 + noise
        )

    def _card(self, scores: Mapping[str, float]) -> ModelCard:
        return self.plan.card.model_copy(
            update={
                "step": self.step,
                "scores": dict(scores),
                "memory": self.memory,
                "interval": None,
            }
        )

    def _log(self, values: Mapping[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        if self.cluster.leads:
            self.run.append({"step": self.step, "seconds": round(self.clock.seconds, 2), **finite})
        self.tracker.log(self.step, finite)

    def _save(self) -> None:
        if not self.cluster.leads:
            return
        left = self.clock.left if math.isfinite(self.clock.left) else None
        progress = {"share": self.share, "seconds": self.clock.seconds, "left": left}
        save_checkpoint(
            self.run.path / LAST,
            self.stepper.ema,
            self._card({}),
            self.digests,
            tensors=self.stepper.state(),
            notes={"progress": progress},
        )
        self._update_record()

    def _update_record(self, finished: bool = False) -> None:
        seconds, skipped = round(self.clock.seconds, 1), int(self.stepper.skipped)
        self.run.update(
            steps=self.step, seconds=seconds, skipped=skipped, best=self.best, finished=finished
        )

    def _restore(self) -> None:
        if (self.run.path / BEST).exists():
            card = read_notes(self.run.path / BEST)["card"]
            self.best = {"step": card["step"], **card["scores"]}
        if (self.run.path / LAST).exists():
            header, tensors = read_checkpoint(self.run.path / LAST)
            self.stepper.restore(tensors)
            self.step, self.share = header["card"]["step"], header["progress"]["share"]
            self.cluster.say(f"Resuming {self.run} from step {self.step}.")

    def _finish(self) -> None:
        if self.cluster.leads:
            dataset, sheet, curves = self.plan.dataset, "sheet.jpg", "curves.png"
            self.stepper.ema.load_state_dict(
                without_errors(section(read_checkpoint(self.run.path / BEST)[1]))
            )
            frames = dataset.split("val")
            save_sheet(
                self.run.path / sheet, self.predictor, frames, self.depth_input, dataset.relative
            )
            if self.fits_errors:
                self._add_error_model()
            save_curves(self.run.path / curves, self.run.history())
            for name in (sheet, curves):
                self.tracker.attach(self.run.path / name)
            self._update_record(finished=True)
            if skipped := int(self.stepper.skipped):
                self.cluster.say(f"Skipped {skipped} steps whose gradient was not finite.")
        self.cluster.gather(None)

    def _add_error_model(self) -> None:
        seed_everything(self.recipe.seed, self.step)
        interval = fit_errors(self.stepper.ema, self.plan, self.step, self.val)
        scores = {name: value for name, value in self.best.items() if name != "step"}
        kept = self._card(scores).model_copy(
            update={"step": self.best["step"], "interval": interval}
        )
        save_checkpoint(self.run.path / BEST, self.stepper.ema, kept, self.digests)


class Interrupted(KeyboardInterrupt):
    """A run stopped on a signal, with its state saved."""


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """A list that fills with the signals received. A third Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        # Not the second: a launcher passes on the Ctrl-C that its workers have had already.
        if number == signal.SIGINT and received.count(number) > 1:
            raise KeyboardInterrupt
        received.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
