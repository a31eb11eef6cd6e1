"""One optimiser step: mixed precision, accumulation, skipping bad steps, averaging weights."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from distill_depth.config.schema import OptimiserConfig
from distill_depth.models.checkpoint import section
from distill_depth.models.cpu_training import speed_up_layers
from distill_depth.models.hardware import autocast_dtype, mixed_precision
from distill_depth.models.optimising import shallow_copy
from distill_depth.training.batches import Batch
from distill_depth.training.cuda_graph import CudaGraph
from distill_depth.training.distributed import Cluster
from distill_depth.training.muon import Muon, is_matrix
from distill_depth.training.task import Objective, Position, Task

_PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
# With momentum, Adam's steps are about this share of its rate, so one rate suits both.
_MUON_RATE = 0.25


class Stepper:
    """Nothing here reads a value back from a CUDA device, so steps queue up without waiting."""

    def __init__(self, task: Task, cluster: Cluster) -> None:
        device, recipe = cluster.device, task.recipe
        self.task, self.cluster, self.config = task, cluster, recipe.optimiser
        task.to(device).to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        frozen = (weight for weight in task.network.parameters() if not weight.requires_grad)
        self.ema = shallow_copy(task.network, frozen).eval()
        if device.type == "cpu":
            speed_up_layers(task)
        pairs = zip(self.ema.parameters(), task.network.parameters(), strict=True)
        moving = [(mean, weight) for mean, weight in pairs if weight.requires_grad]
        buffers = zip(self.ema.buffers(), task.network.buffers(), strict=True)
        moving += [(mean, value) for mean, value in buffers if value.is_floating_point()]  # type: ignore[misc]
        self._means, self._current = (list(side) for side in zip(*moving, strict=True))
        self._weights = {name: w for name, w in task.named_parameters() if w.requires_grad}
        self._buffers = [buffer for buffer in task.buffers() if buffer.is_floating_point()]
        self._statistics = _gather(self._buffers)
        suited = task.network.encoder.rate if task.network.encoder.has_learnt else 1.0
        rate = suited if self.config.encoder_rate == "auto" else self.config.encoder_rate
        self.optimiser = _optimiser(self._weights, self.config, rate)
        matrices = {n: w for n, w in self._weights.items() if _by_muon(n, w, self.config)}
        self.muon = Muon(matrices, self.config.momentum)
        self.amp = _PRECISIONS.get(recipe.precision, autocast_dtype(device))
        self.scaler = torch.GradScaler(device.type, enabled=self.amp == torch.float16)
        self.skipped = torch.zeros((), device=device)
        self.streak = torch.zeros((), device=device)
        """How many of the latest steps in a row were skipped."""
        self._left = torch.ones((), device=device)
        self._objectives = [part for part in task.modules() if isinstance(part, Objective)]
        self.replays = device.type == "cuda" and task.is_replayable
        self.cuda_graphs: dict[Sequence[int], CudaGraph] = defaultdict(CudaGraph)
        """One for each size of picture."""
        self._applying: object = None
        self._norms_fixed = False

    def step(self, batches: Iterable[Batch], position: Position) -> dict[str, Tensor]:
        """Learn from the batches, and return the mean of each loss term."""
        before = self._statistics.clone()
        learn = partial(self._backpropagate, position)
        self.task.take_window(position.step)
        if not self._norms_fixed and position.share > 1 - self.task.recipe.fixed_norms:
            self._fix_norms()
        if self.replays:
            applying = [objective.applying(position) for objective in self._objectives]
            if applying != self._applying:
                self._applying = applying
                self.cuda_graphs.clear()
                self.optimiser.zero_grad()
            moving = position._replace(left=self._left.fill_(1 - position.share))
            learn = partial(self.cuda_graphs[self.task.size], partial(self._backpropagate, moving))
        means: dict[str, Tensor] = {}
        for batch in batches:
            means = {name: means.get(name, 0) + part for name, part in learn(batch).items()}
        self._update(position, before)
        return means

    def _fix_norms(self) -> None:
        """A batch's own statistics hide the shift that its window's size makes, until inference."""
        self._norms_fixed, self._applying = True, None
        for layer in self.task.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()

    def _backpropagate(self, position: Position, batch: Batch) -> dict[str, Tensor]:
        task, count = self.task, self.task.recipe.accumulate
        with torch.no_grad():
            batch = task.prepare(batch)
        with mixed_precision(self.cluster.device, self.amp):
            terms = task(batch, position)
        self.scaler.scale(torch.stack(list(terms.values())).sum() / count).backward()
        return {name: value.detach() / count for name, value in terms.items()}

    @torch.no_grad()
    def _update(self, position: Position, statistics_before: Tensor) -> None:
        config, optimiser = self.config, self.optimiser
        gradients = [weight.grad for weight in self._weights.values() if weight.grad is not None]
        self.cluster.average([*gradients, self._statistics])
        self.scaler.unscale_(optimiser)
        norm = nn.utils.get_total_norm(gradients, foreach=self.cluster.device.type != "mps")
        bad = ~(norm.isfinite() & self._statistics.isfinite().all())
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * rate_factor(config, position)
        if self.muon.weights:
            self.muon.redirect(torch.where(bad, 0, (config.clip / norm).clamp_max(1)))
        if self.scaler.is_enabled():
            nn.utils.clip_grads_with_norm_(self._weights.values(), config.clip, norm)
            self.scaler.step(optimiser)
            self.scaler.update()
        elif self.cluster.device.type != "mps":
            # A fused optimiser divides by `grad_scale` and does nothing on `found_inf`.
            optimiser.grad_scale = (norm / config.clip).clamp_min(1)  # type: ignore[attr-defined]
            optimiser.found_inf = bad.float()  # type: ignore[attr-defined]
            optimiser.step()
        elif not bad:
            nn.utils.clip_grads_with_norm_(self._weights.values(), config.clip, norm)
            optimiser.step()
        # A recording adds into the gradients that it found.
        optimiser.zero_grad(set_to_none=not self.replays)
        self._statistics.copy_(torch.where(bad, statistics_before, self._statistics))
        self.skipped += bad
        self.streak = (self.streak + 1) * bad
        # The window grows with the run, so one setting suits short and long runs.
        decay = min(config.average, (1 + position.step) / (10 + position.step))
        torch._foreach_lerp_(self._means, self._current, 1 - decay)

    def state(self) -> dict[str, Tensor]:
        """All that a resumed run needs beside the averaged network."""
        statistics = torch.cat([buffer.flatten() for buffer in self._buffers])
        state = {"skipped": self.skipped, "statistics": statistics}
        if scaler := self.scaler.state_dict():
            state["scaler"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]])
        state |= {f"muon/{name}": values for name, values in self.muon.momenta.items()}
        for name, weight in self._weights.items():
            state[f"weights/{name}"] = weight
            for moment, values in self.optimiser.state.get(weight, {}).items():
                state[f"optimiser/{name}/{moment}"] = values
        return state

    @torch.no_grad()
    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.ema.load_state_dict(section(tensors))
        self.task.network.load_state_dict(section(tensors))
        self.skipped.copy_(tensors["skipped"])
        parts = tensors["statistics"].split([buffer.numel() for buffer in self._buffers])
        for buffer, part in zip(self._buffers, parts, strict=True):
            buffer.copy_(part.view(buffer.shape))
        if self.scaler.is_enabled() and "scaler" in tensors:
            scale, growth = tensors["scaler"].tolist()
            state = {"scale": scale, "_growth_tracker": int(growth)}
            self.scaler.load_state_dict(self.scaler.state_dict() | state)
        for name, values in section(tensors, "muon/").items():
            self.muon.momenta[name].copy_(values)
        for name, weight in self._weights.items():
            # Runs of 0.2.1 may have frozen it, or have adapters of another width.
            stored = tensors.get(f"weights/{name}")
            if stored is None or stored.shape != weight.shape:
                continue
            weight.copy_(stored)
            for moment, values in section(tensors, f"optimiser/{name}/").items():
                # A fused optimiser needs each moment laid out in memory like its weight.
                like = weight.new_empty(()) if moment == "step" else torch.empty_like(weight)
                self.optimiser.state[weight][moment] = like.copy_(values)


def rate_factor(config: OptimiserConfig, position: Position) -> float:
    """The learning rate as a share of its peak. It has no state, so there is none to restore."""
    rising = min(position.share / config.warmup + 0.01, 1) if config.warmup else 1
    return rising * (1 - position.share if config.schedule == "linear" else 1)


def _gather(buffers: Sequence[Tensor]) -> Tensor:
    """Make the running statistics views of one tensor, to copy and share them in one call."""
    # cuDNN faults on statistics that do not start at an aligned address.
    padded = [nn.functional.pad(each.flatten(), (0, -each.numel() % 64)) for each in buffers]
    flat = torch.cat(padded)
    for buffer, part in zip(buffers, flat.split([len(each) for each in padded]), strict=True):
        buffer.data = part[: buffer.numel()].view(buffer.shape)
    return flat


def _by_muon(name: str, weight: Tensor, config: OptimiserConfig) -> bool:
    return config.name == "muon" and is_matrix(name, weight)


def _optimiser(
    weights: Mapping[str, nn.Parameter], config: OptimiserConfig, encoder_rate: float
) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float, float], list[nn.Parameter]] = {}
    for name, weight in weights.items():
        rate = encoder_rate if name.startswith("network.encoder.") else 1
        decay, momentum = config.weight_decay if weight.ndim > 1 else 0, config.momentum
        if _by_muon(name, weight, config):  # Adam sets only the size of its step
            rate, decay, momentum = rate * _MUON_RATE, decay / _MUON_RATE, 0.0
        groups.setdefault((rate * config.learning_rate, decay, momentum), []).append(weight)
    settings = [
        {"params": members, "peak": peak, "weight_decay": decay, "betas": (momentum, config.beta2)}
        for (peak, decay, momentum), members in groups.items()
    ]
    if config.name == "sgd":
        # Fused SGD wants a momentum for all weights or none, but terms start at different steps.
        optimiser = torch.optim.SGD(settings, momentum=config.momentum, fused=True)
        for weight in weights.values() if config.momentum else ():
            optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return optimiser
    kind = torch.optim.Adam if config.name == "adam" else torch.optim.AdamW
    return kind(settings, fused=True)
