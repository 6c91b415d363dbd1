"""The optimization loop that every stage uses, with its schedule and its resume file."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from par_runtime.core import InputError, write_atomically
from par_train.checkpoints import parse_weights, serialize_weights
from par_train.training.distributed import DistributedContext
from par_train.training.loss_logger import LossLogger
from par_train.training.weight_average import WeightAverage

MAX_WARMUP_STEPS = 300
WARMUP_DIVISOR = 10  # A short run warms up for `max_steps / WARMUP_DIVISOR` steps.
COSINE_MIDPOINT = 0.505  # The cosine decay runs from 1 to 0.01.
COSINE_AMPLITUDE = 0.495
MAX_GRADIENT_NORM = 10.0

TRAINING_LOG_COUNT = 200  # per run
VALIDATION_LOG_COUNT = 10
SEED_STRIDE = 10**7  # between the step seeds of consecutive run seeds
RANK_SEED_STRIDE = 15_485_863  # a prime, so that ranks and jobs do not share step seeds
DIGEST_LENGTH = 12  # hexadecimal digits

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class TrainingSchedule:
    """The learning rate completes its decay at `max_steps` or `max_minutes`, whichever is first.

    By default it has a linear warmup and a cosine decay, gradients are clipped, and weights are
    averaged. `is_plain` disables all four, as in the papers: the learning rate then decays
    exponentially to `final_learning_rate_scale` times its initial value.
    """

    max_steps: int
    max_minutes: float = math.inf
    is_plain: bool = False
    final_learning_rate_scale: float = 1

    def compute_progress(self, step: int, elapsed_seconds: float) -> float:
        """Return the completed fraction of the schedule, from 0 to 1."""
        step_fraction = step / self.max_steps
        time_fraction = elapsed_seconds / 60 / self.max_minutes
        return min(1.0, max(step_fraction, time_fraction))

    def compute_learning_rate_scale(self, step: int, elapsed_seconds: float) -> float:
        progress = self.compute_progress(step, elapsed_seconds)
        if self.is_plain:
            return math.pow(self.final_learning_rate_scale, progress)
        warmup_steps = min(MAX_WARMUP_STEPS, self.max_steps / WARMUP_DIVISOR)
        warmup_scale = min(1.0, (step + 1) / warmup_steps)
        return warmup_scale * (COSINE_MIDPOINT + COSINE_AMPLITUDE * math.cos(math.pi * progress))


@dataclass(frozen=True)
class RunContext:
    """What all optimization loops of one `par-train` command have in common."""

    output_directory: Path
    seed: int = 0
    distributed: DistributedContext = field(default_factory=DistributedContext)
    save_seconds: float = 60  # the interval between writes of a resume file


def compute_weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for weight in module.state_dict().values():
        if weight.is_floating_point():
            digest.update(weight.cpu().contiguous().numpy())
    return digest.hexdigest()[:DIGEST_LENGTH]


class _LossModule(nn.Module):
    """Makes a loss function one forward pass, which `DistributedDataParallel` requires."""

    def __init__(self, model: nn.Module, compute_losses: Callable[[int], Losses]) -> None:
        super().__init__()
        self.model = model
        self._compute_losses = compute_losses

    def forward(self, step: int) -> Losses:
        return self._compute_losses(step)


class TrainingLoop:
    """Minimizes the sum of `compute_losses(step)` over the parameters of `model`.

    The state is saved to `name`.pt in the run's output directory. A loop resumes from that file if
    it has the same `hyperparameters`, seed and initial weights, and raises `InputError` if not.
    Each step seeds torch from the run's seed, the step index and the rank, so a resumed run samples
    the batches of an uninterrupted one.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        compute_losses: Callable[[int], Losses],
        schedule: TrainingSchedule,
        run_context: RunContext,
        name: str,
        hyperparameters: Mapping[str, Any],
        compute_validation_losses: Callable[[], Losses] | None = None,
    ) -> None:
        self._model = model
        self._optimizer = optimizer
        self._loss_module = run_context.distributed.wrap_module(_LossModule(model, compute_losses))
        self._compute_validation_losses = compute_validation_losses
        self._schedule = schedule
        self._run_context = run_context
        self._name = name
        self._resume_path = run_context.output_directory / f"{name}.pt"
        self._hyperparameters = {
            **hyperparameters,
            "seed": run_context.seed,
            "starting weights": compute_weights_digest(model),
        }
        self._base_learning_rates = [group["lr"] for group in optimizer.param_groups]
        uses_fp16 = run_context.distributed.autocast_dtype == torch.float16
        self._scaler = torch.GradScaler(run_context.distributed.device.type, enabled=uses_fp16)
        self._weights = {
            stored_name: weight
            for stored_name, weight in serialize_weights(model).items()
            if weight.is_floating_point()
        }
        self._average = None if schedule.is_plain else WeightAverage(self._weights)
        self._step = 0
        self._elapsed_seconds = 0.0

    def run(self) -> int:
        """Train, leave the model in evaluation mode with its final weights, and count the steps."""
        distributed = self._run_context.distributed
        state = distributed.run_on_main_process(self._read_state)
        if state is not None:
            self._restore_state(state)
        self._model.train()
        if distributed.is_main_process:
            self._train_with_logging()
        else:
            for _ in self._iterate_steps():
                pass
        # Batch normalization statistics differ between the processes.
        distributed.average_tensors(self._final_weights.values())
        self._model.load_state_dict(parse_weights(self._model, self._final_weights), strict=False)
        self._model.eval()
        return self._step

    @property
    def _final_weights(self) -> dict[str, Tensor]:
        return self._weights if self._average is None else self._average.weights

    @property
    def _is_finished(self) -> bool:
        return self._schedule.compute_progress(self._step, self._elapsed_seconds) == 1

    def _train_with_logging(self) -> None:
        run_context = self._run_context
        last_save_seconds = self._elapsed_seconds
        logger = LossLogger(
            run_context.output_directory, self._name, self._step, self._schedule.max_steps
        )
        with closing(logger):
            for losses in self._iterate_steps():
                self._log_step(logger, losses)
                is_save_due = self._elapsed_seconds - last_save_seconds > run_context.save_seconds
                if is_save_due or self._is_finished:
                    logger.flush()
                    self._save_state()
                    last_save_seconds = self._elapsed_seconds

    def _iterate_steps(self) -> Iterator[Losses]:
        """Run the remaining steps, and yield the losses of each."""
        start_time = time.monotonic() - self._elapsed_seconds
        while not self._is_finished:
            losses = self._run_step()
            self._step += 1
            self._elapsed_seconds = time.monotonic() - start_time
            if math.isfinite(self._schedule.max_minutes):
                # Every process must use the same learning rate and stop at the same step.
                distributed = self._run_context.distributed
                self._elapsed_seconds = distributed.run_on_main_process(
                    lambda: self._elapsed_seconds
                )
            yield losses

    def _run_step(self) -> Losses:
        """Update the weights once, without synchronizing the host with the device."""
        self._set_learning_rates()
        rank_offset = self._run_context.distributed.rank * RANK_SEED_STRIDE
        torch.manual_seed(self._run_context.seed * SEED_STRIDE + rank_offset + self._step)
        losses: Losses = self._loss_module(self._step)
        total_loss = torch.stack(list(losses.values())).sum()
        self._optimizer.zero_grad()
        self._scaler.scale(total_loss).backward()
        self._scaler.unscale_(self._optimizer)
        if not self._schedule.is_plain:
            nn.utils.clip_grad_norm_(self._model.parameters(), MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self._average is not None:
            self._average.update(self._step)
        return losses

    def _set_learning_rates(self) -> None:
        scale = self._schedule.compute_learning_rate_scale(self._step, self._elapsed_seconds)
        groups = self._optimizer.param_groups
        for group, base_learning_rate in zip(groups, self._base_learning_rates, strict=True):
            group["lr"] = base_learning_rate * scale

    def _is_log_due(self, log_count: int) -> bool:
        interval = max(1, self._schedule.max_steps // log_count)
        return self._step % interval == 0

    def _log_step(self, logger: LossLogger, losses: Losses) -> None:
        logger.count_step()
        if self._is_log_due(TRAINING_LOG_COUNT):
            logger.log_training(self._step, losses, self._optimizer.param_groups[0]["lr"])
        if self._compute_validation_losses and self._is_log_due(VALIDATION_LOG_COUNT):
            self._model.eval()
            logger.log_validation(self._step, self._compute_validation_losses())
            self._model.train()

    def _save_state(self) -> None:
        if not all(weight.isfinite().all() for weight in self._weights.values()):
            raise InputError(
                f"{self._name} diverged by step {self._step}; try a lower --learning-rate"
            )
        state = {
            "model": serialize_weights(self._model),
            "average": self._final_weights,
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "recipe": self._hyperparameters,
            "step": self._step,
            "seconds": self._elapsed_seconds,
        }
        with write_atomically(self._resume_path) as temporary_path:
            torch.save(state, temporary_path)

    def _read_state(self) -> dict[str, Any] | None:
        if not self._resume_path.exists():
            return None
        state: dict[str, Any] = torch.load(self._resume_path, "cpu", weights_only=True)
        return state

    def _restore_state(self, state: Mapping[str, Any]) -> None:
        changed_keys = [
            key for key, value in self._hyperparameters.items() if state["recipe"].get(key) != value
        ]
        if changed_keys:
            raise InputError(
                f"{self._resume_path} is from a run with other settings or data "
                f"({', '.join(changed_keys)}); repeat those to resume it, or name another output "
                "directory"
            )
        self._model.load_state_dict(parse_weights(self._model, state["model"]))
        self._optimizer.load_state_dict(state["optimizer"])
        # The saved scaler state is empty if the run began on a device that does not use fp16.
        self._scaler.load_state_dict(self._scaler.state_dict() | state["scaler"])
        for stored_name, weight in self._final_weights.items():
            weight.copy_(state["average"][stored_name])
        self._step = state["step"]
        self._elapsed_seconds = state["seconds"]
