"""Optimization of the keypoint network on crops of people."""

from typing import Any

import torch
from torch import Tensor

from par_train.losses import compute_heatmap_loss
from par_train.models import KeypointNetwork
from par_train.sampling.pose_crops import PoseCropSampler
from par_train.training.loop import Losses, RunContext, TrainingLoop, TrainingSchedule

GPU_BATCH_SIZE = 256
CPU_BATCH_SIZE = 40
TRUNK_LEARNING_RATE = 1.2e-3
HEAD_LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.05  # of matrices and kernels only


def _group_parameters(network: KeypointNetwork, learning_rate_scale: float) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        learning_rate = TRUNK_LEARNING_RATE if name.startswith("trunk.") else HEAD_LEARNING_RATE
        weight_decay = WEIGHT_DECAY if parameter.ndim > 1 else 0.0
        groups.setdefault((learning_rate_scale * learning_rate, weight_decay), []).append(parameter)
    return [
        {"params": parameters, "lr": learning_rate, "weight_decay": weight_decay}
        for (learning_rate, weight_decay), parameters in groups.items()
    ]


def train_keypoints(
    network: KeypointNetwork,
    sampler: PoseCropSampler,
    schedule: TrainingSchedule,
    run_context: RunContext,
    learning_rate_scale: float,
) -> dict[str, int]:
    """Train `network` in place, and return the hyperparameters."""
    distributed = run_context.distributed
    device = distributed.device
    batch_size = GPU_BATCH_SIZE if device.type == "cuda" else CPU_BATCH_SIZE
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_losses(_step: int) -> Losses:
        rgb, _, keypoints = sampler.sample(distributed.get_local_batch_size(batch_size), device)
        with distributed.autocast():
            heatmaps = network(rgb)
        return compute_heatmap_loss(heatmaps, keypoints)

    hyperparameters = {"people": len(sampler), "batch": batch_size}
    optimizer = torch.optim.AdamW(_group_parameters(network, learning_rate_scale), fused=True)
    step_count = TrainingLoop(
        network, optimizer, compute_losses, schedule, run_context, "keypoints", hyperparameters
    ).run()
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return hyperparameters | {"steps": step_count}
