"""Optimization of the lifter, on a frozen keypoint network's estimates and on synthetic poses."""

import math

import torch
from torch import Tensor
from tqdm import trange

from par_train.losses import BodyLoss
from par_train.models import (
    CAMERA_PARAMETER_COUNT,
    SHAPE_PARAMETER_COUNT,
    BodyModel,
    BodyRegressor,
    KeypointNetwork,
    compute_keypoint_features,
)
from par_train.sampling.pose_crops import PoseCropSampler
from par_train.sampling.synthetic_poses import sample_synthetic_poses
from par_train.schema import MIRRORED_KEYPOINTS
from par_train.training.loop import Losses, RunContext, TrainingLoop, TrainingSchedule
from par_train.training.loss_logger import PROGRESS_INTERVAL_SECONDS

BATCH_SIZE = 128  # real examples; each batch also has half as many synthetic ones
LEARNING_RATE = 1.5e-3
WEIGHT_DECAY = 0.05
SYNTHETIC_LOSS_WEIGHT = 1.5
CROPS_PER_PERSON = 4
INFERENCE_BATCH_SIZE = 50
POSE_PARAMETERS = slice(CAMERA_PARAMETER_COUNT, -SHAPE_PARAMETER_COUNT)


def _append_mirrored(keypoints: Tensor) -> Tensor:
    """[B, 17, C] to [2B, 17, C]. Channel 0 is x, relative to the centre of the crop."""
    mirrored = keypoints[:, MIRRORED_KEYPOINTS]
    mirrored[..., 0] *= -1
    return torch.cat([keypoints, mirrored])


@torch.no_grad()
def _estimate_keypoints(
    network: KeypointNetwork, sampler: PoseCropSampler, crop_count: int, run_context: RunContext
) -> tuple[Tensor, Tensor]:
    """Return the estimates and labels of at least `crop_count` crops and of their mirror images."""
    torch.manual_seed(run_context.seed)
    network.eval()
    estimates = []
    labels = []
    for _ in trange(
        math.ceil(crop_count / INFERENCE_BATCH_SIZE),
        desc="keypoint estimates",
        disable=not run_context.distributed.is_main_process,
        mininterval=PROGRESS_INTERVAL_SECONDS,
    ):
        rgb, crop_scales, keypoints = sampler.sample(
            INFERENCE_BATCH_SIZE, run_context.distributed.device
        )
        estimates.append(compute_keypoint_features(network(rgb), crop_scales))
        positions = keypoints[..., :2] * crop_scales[:, None]
        labels.append(torch.cat([positions, keypoints[..., 2:]], -1))
    return _append_mirrored(torch.cat(estimates)), _append_mirrored(torch.cat(labels))


def train_lifter(
    regressor: BodyRegressor,
    body: BodyModel,
    sampler: PoseCropSampler,
    schedule: TrainingSchedule,
    run_context: RunContext,
    learning_rate_scale: float,
) -> int:
    """Train `regressor.lifter` in place, and return the step count."""
    device = run_context.distributed.device
    lifter = regressor.to(device).lifter
    # Each crop gives two examples, and a short run cannot use more examples than it samples.
    crop_count = min(CROPS_PER_PERSON * len(sampler), BATCH_SIZE * schedule.max_steps // 2)
    estimates, labels = _estimate_keypoints(
        regressor.keypoint_network, sampler, crop_count, run_context
    )
    body_loss = BodyLoss(body).to(device)
    synthetic_estimates, synthetic_poses = sample_synthetic_poses(
        body_loss.body, estimates, crop_count
    )
    batch_size = run_context.distributed.get_local_batch_size(BATCH_SIZE)

    def compute_losses(_step: int) -> Losses:
        real_indices = torch.randint(len(estimates), (batch_size,))
        synthetic_indices = torch.randint(crop_count, (batch_size // 2,))
        inputs = torch.cat([estimates[real_indices], synthetic_estimates[synthetic_indices]])
        parameters = lifter(inputs)
        losses: Losses = body_loss(parameters[:batch_size], labels[real_indices])
        pose_errors = parameters[batch_size:, POSE_PARAMETERS] - synthetic_poses[synthetic_indices]
        return losses | {"mannequins": SYNTHETIC_LOSS_WEIGHT * pose_errors.abs().mean()}

    learning_rate = learning_rate_scale * LEARNING_RATE
    optimizer = torch.optim.AdamW(
        lifter.parameters(), learning_rate, weight_decay=WEIGHT_DECAY, fused=True
    )
    step_count = TrainingLoop(
        lifter, optimizer, compute_losses, schedule, run_context, "lifter", {"people": len(sampler)}
    ).run()
    regressor.cpu()
    return step_count
