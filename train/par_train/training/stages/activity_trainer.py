"""Optimization of the relation network and classification heads, and of `par`'s backbone."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from par_runtime.bundle import HEADS
from par_runtime.core import Arrays
from par_train.losses import VoteLoss, compute_activity_loss, compute_distillation_loss
from par_train.models import Network
from par_train.sampling.track_batches import (
    BatchSampler,
    collate_examples,
    count_frames_with_people,
    create_image_sampler,
    create_track_sampler,
)
from par_train.schema import ActivitySchedule, Clip
from par_train.training.loop import (
    DIGEST_LENGTH,
    Losses,
    RunContext,
    TrainingLoop,
    TrainingSchedule,
)
from par_train.training.stages.distillation import compute_soft_targets, perturb_batch

MIN_TRACK_STEPS = 300  # bounds of the default step count, unless the backbone trains too
MAX_TRACK_STEPS = 20_000
MAX_VALIDATION_BATCHES = 12
VALIDATION_SEED = 0
DISTILLATION_WEIGHT_DECAY_SCALE = 0.25


def trains_end_to_end(network: Network) -> bool:
    """Return whether the activity stage trains the backbone too, on images."""
    return network.architecture.kind == "par"


def compute_label_digest(clips: Sequence[Clip]) -> str:
    """Hash every label, so that a run on corrected labels does not resume the previous run."""
    digest = hashlib.sha256(repr([clip.classes for clip in clips]).encode())
    for clip in clips:
        for frame in clip.frames:
            tracks = (frame.time, frame.ids, frame.boxes)
            labels = (frame.group, frame.actions, frame.activities, frame.votes, frame.scene)
            for values in (*tracks, *labels):
                digest.update(np.ascontiguousarray(values).tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


@torch.no_grad()
def _compute_mean_losses(
    compute_losses: Callable[[list[Arrays]], Losses], batches: Sequence[list[Arrays]]
) -> Losses:
    batch_losses = [compute_losses(examples) for examples in batches]
    return {
        name: torch.stack([losses[name] for losses in batch_losses]).mean()
        for name in batch_losses[0]
    }


@dataclass(frozen=True)
class ActivityTrainer:
    """`teacher` supplies targets for `distilled_heads`, which have no labels and would drift."""

    schedule: ActivitySchedule
    run_context: RunContext
    teacher: Network | None = None
    distilled_heads: tuple[str, ...] = ()

    def train(
        self,
        network: Network,
        clips: Sequence[Clip],
        name: str,
        validation_clips: Sequence[Clip] = (),
        teacher_ensemble: Sequence[Network] = (),
    ) -> dict[str, Any]:
        """Train `network` in place, and return the hyperparameters.

        With a `teacher_ensemble`, the targets are its predictions instead of the labels of `clips`.
        `name` is that of the resume file and of the TensorBoard log.
        """
        distributed = self.run_context.distributed
        is_end_to_end = trains_end_to_end(network)
        collective_class_count = network.heads.get_output_layer("collective").out_features
        vote_loss = VoteLoss(network.architecture.node_dim, collective_class_count)
        # Resume files store these keys.
        modules = {"graph": network.relation_network, "dann": network.heads, "votes": vote_loss}
        model = network if is_end_to_end else nn.ModuleDict(modules)
        model.to(distributed.device)

        frame_count = count_frames_with_people(clips)
        max_steps = self._count_steps(frame_count, is_end_to_end)
        sample_batch = self._create_sampler(network, clips, self.run_context.seed)
        validation_batches = self._sample_validation_batches(network, validation_clips, max_steps)

        def compute_batch_losses(examples: list[Arrays]) -> Losses:
            return self._compute_losses(network, vote_loss, teacher_ensemble, examples)

        def compute_training_losses(step: int) -> Losses:
            return compute_batch_losses(sample_batch(step, distributed.batch_slice))

        def compute_validation_losses() -> Losses:
            return _compute_mean_losses(compute_batch_losses, validation_batches)

        hyperparameters = {
            "frames": frame_count,
            "labels": compute_label_digest(clips),
            "batch": self.schedule.batch_size,
            "rate": self.schedule.learning_rate,
            "ablations": list(network.architecture.ablations),
        }
        weight_decay = self.schedule.weight_decay
        if teacher_ensemble:
            hyperparameters["teachers"] = len(teacher_ensemble)
            weight_decay *= DISTILLATION_WEIGHT_DECAY_SCALE
        optimizer = torch.optim.AdamW(
            model.parameters(), self.schedule.learning_rate, weight_decay=weight_decay, fused=True
        )
        step_count = TrainingLoop(
            model,
            optimizer,
            compute_training_losses,
            TrainingSchedule(max_steps, is_plain=is_end_to_end),
            self.run_context,
            name,
            hyperparameters,
            compute_validation_losses if validation_batches else None,
        ).run()
        network.eval()
        return hyperparameters | {"seed": self.run_context.seed, "steps": step_count}

    def _count_steps(self, frame_count: int, is_end_to_end: bool) -> int:
        if self.schedule.steps:
            return self.schedule.steps
        step_count = self.schedule.epochs * math.ceil(frame_count / self.schedule.batch_size)
        if is_end_to_end:
            return step_count
        return min(max(step_count, MIN_TRACK_STEPS), MAX_TRACK_STEPS)

    def _create_sampler(self, network: Network, clips: Sequence[Clip], seed: int) -> BatchSampler:
        create = create_image_sampler if trains_end_to_end(network) else create_track_sampler
        return create(clips, network.settings, self.schedule.batch_size, seed)

    def _sample_validation_batches(
        self, network: Network, clips: Sequence[Clip], max_steps: int
    ) -> list[list[Arrays]]:
        if not clips or not self.run_context.distributed.is_main_process:
            return []
        sample_batch = self._create_sampler(network, clips, VALIDATION_SEED)
        batch_count = min(max_steps, MAX_VALIDATION_BATCHES)
        return [sample_batch(step, slice(None)) for step in range(batch_count)]

    def _compute_losses(
        self,
        network: Network,
        vote_loss: VoteLoss,
        teacher_ensemble: Sequence[Network],
        examples: list[Arrays],
    ) -> Losses:
        batch = collate_examples(examples)
        if teacher_ensemble:
            batch = perturb_batch(batch)
            network.eval()  # Perturbed inputs never repeat, so dropout is unnecessary.
        batch = network.prepare_batch(batch)
        with self.run_context.distributed.autocast():
            logits = network(batch)
        if self.teacher is not None and self.distilled_heads:
            batch |= compute_soft_targets([self.teacher], batch, self.distilled_heads)
            # The collective loss takes a mask of correct classes, not probabilities.
            collective = batch["collective"]
            batch["collective"] = (collective == collective.amax(-1, keepdim=True)).float()
        if trains_end_to_end(network):
            return compute_activity_loss(logits, batch, as_paper=True)
        if teacher_ensemble:
            soft_targets = compute_soft_targets(teacher_ensemble, batch, (*HEADS, "relation"))
            losses = compute_distillation_loss(logits, soft_targets, batch)
        else:
            losses = compute_activity_loss(logits, batch)
        return losses | {"votes": vote_loss(logits["nodes"], batch["votes"])}
