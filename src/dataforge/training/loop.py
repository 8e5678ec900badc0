"""The training loop. All that is random follows from the seed and the step, so a resume is exact."""

import abc
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from dataforge.core.errors import DataforgeError
from dataforge.core.seeding import generator
from dataforge.system.compute import Compute, average
from dataforge.system.messages import log
from dataforge.system.progress import Progress
from dataforge.training.options import LoopOptions
from dataforge.training.run_folder import RunFolder

Batch = dict[str, Tensor]
Losses = dict[str, Tensor]

_SECONDS_BETWEEN_CHECKPOINTS = 300
_LOG_EVERY = 20
_VALIDATIONS = 10


class Objective(nn.Module, abc.ABC):
    """What is trained, and on what. Its `state_dict` holds all that a resume needs."""

    steps: int
    batch_size: int
    gradient_limit: float | None = None
    samples: Dataset[Batch]  # endless: sample number n is the same whenever it is asked for

    @abc.abstractmethod
    def make_optimizer(self) -> torch.optim.Optimizer:
        """The optimiser of all that is trained, with each group's highest learning rate."""

    @abc.abstractmethod
    def rate_factor(self, step: int) -> float:
        """Multiplies each group's initial learning rate."""

    @abc.abstractmethod
    def losses(self, batch: Batch, step: int, random: np.random.Generator) -> Iterator[Losses]:
        """Each group that is yielded is summed and backpropagated before the next is computed, to save memory."""

    @abc.abstractmethod
    def export(self, step: int) -> bytes:
        """The file that users take from the run."""

    def validate(self) -> dict[str, float]:
        """Scores by name, for the log."""
        return {}


def run_loop(objective: Objective, run: RunFolder, options: LoopOptions, compute: Compute, progress: Progress) -> None:
    """Trains from wherever `run` has got to, with checkpoints, logs and validations on the way."""
    objective.to(compute.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    stepper = _Stepper(objective, compute)
    stateful: dict[str, Any] = {"objective": objective, "optimizer": stepper.optimizer, "scaler": stepper.scaler}
    first = run.restore(stateful)
    if first:
        log.info(f"Resuming {run.path} after step {first} of {objective.steps}.")
    if first == objective.steps and compute.leads:
        run.export(objective.export(first))

    saved_at, detail = time.monotonic(), ""
    progress.begin(objective.steps, "steps", first)
    with run.logging(first) as record, torch.backends.cudnn.flags(enabled=True, benchmark=True):
        for step, batch in enumerate(_batches(objective, first, options, compute), first):
            stepper.step(batch, step, generator(options.seed, "step", step, compute.rank))
            done = step + 1
            is_last, is_overdue = done == objective.steps, time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS
            saving = is_last or is_overdue or done % options.checkpoint_every == 0
            if saving or done % _LOG_EVERY == 0:  # reading a loss waits for the GPU, so it is done rarely
                losses = stepper.mean_losses(done)
                record(done, losses | {"lr": stepper.optimizer.param_groups[0]["lr"]})
                detail = f"loss {sum(losses.values()):.3f}"
            if done * _VALIDATIONS // objective.steps > step * _VALIDATIONS // objective.steps:  # a tenth is complete
                with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # these images vary in size
                    scores = objective.validate()
                record(done, {f"val/{name}": score for name, score in scores.items()})
                for name, score in scores.items():
                    log.info(f"step {done}: {name} {score:.2f}")
            if saving:
                saved_at = time.monotonic()
                if compute.leads:
                    run.save(stateful, done, objective.export(done), finished=is_last)
            progress.update(done, detail)


class _Stepper:
    """Takes the optimiser's steps, and remembers their losses."""

    def __init__(self, objective: Objective, compute: Compute) -> None:
        self._objective, self._compute = objective, compute
        self.optimizer = objective.make_optimizer()
        self.scaler = torch.amp.GradScaler(compute.device.type, enabled=compute.dtype == torch.float16)
        self._initial_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._trained = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self._recent_losses: dict[str, list[Tensor]] = {}

    def step(self, batch: Batch, step: int, random: np.random.Generator) -> None:
        torch.manual_seed(int(random.integers(2**63)))  # for dropout
        for group, rate in zip(self.optimizer.param_groups, self._initial_rates):
            group["lr"] = rate * self._objective.rate_factor(step)
        for losses in _under_autocast(self._objective.losses(batch, step, random), self._compute):
            self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                self._recent_losses.setdefault(name, []).append(loss.detach())
        # By hand, because DistributedDataParallel expects one forward pass for each backward pass.
        average([parameter.grad for parameter in self._trained if parameter.grad is not None])
        if self._objective.gradient_limit:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._trained, self._objective.gradient_limit)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def mean_losses(self, done: int) -> dict[str, float]:
        """Each loss's mean since the last call. Raises `DataforgeError` if the run has diverged."""
        means = {f"loss/{name}": torch.stack(values).mean().item() for name, values in self._recent_losses.items()}
        self._recent_losses.clear()
        # In float16 a scaler skips the odd overflow, but its scale collapses if they go on.
        if not np.isfinite(total := sum(means.values())) and self.scaler.get_scale() <= 1:
            raise DataforgeError(f"The loss is {total} at step {done}. Lower `lr`, and add `overwrite=True`.")
        return means


def _batches(objective: Objective, first: int, options: LoopOptions, compute: Compute) -> Iterator[Batch]:
    size = objective.batch_size
    starts = ((step * compute.world_size + compute.rank) * size for step in range(first, objective.steps))
    loader = DataLoader(
        objective.samples,
        batch_sampler=(list(range(start, start + size)) for start in starts),
        num_workers=compute.loader_workers if options.workers is None else options.workers,
        pin_memory=compute.device.type == "cuda",
    )
    for batch in loader:
        yield {name: tensor.to(compute.device, non_blocking=True) for name, tensor in batch.items()}


def _under_autocast(groups: Iterator[Losses], compute: Compute) -> Iterator[Losses]:
    """Only the forward passes: backward passes must run outside it."""
    while True:
        with compute.autocast():
            losses = next(groups, None)
        if losses is None:
            return
        yield losses
