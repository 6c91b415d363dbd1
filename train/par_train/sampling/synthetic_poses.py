"""Synthetic bodies that stand, stride, sit and crouch, whose depth is known."""

import torch
from torch import Tensor

from par_train.models import (
    SHAPE_PARAMETER_COUNT,
    UPRIGHT_AXIS_SIGNS,
    BodyModel,
    build_joint_angle_ranges,
    convert_axis_angle_to_matrix,
    project_points,
)
from par_train.schema import LIMB_KEYPOINTS

KEYPOINT_EXTENT = 1.42  # how much of a crop's span of 2 a person's keypoints take up


def _sample_rotations(count: int) -> Tensor:
    def sample_uniform(low: float, high: float, sides: int = 1) -> Tensor:
        return torch.empty(count, sides).uniform_(low, high)

    min_angles, mean_angles, max_angles, spread = build_joint_angle_ranges()
    angles = (
        mean_angles
        + spread * torch.randn(count, *mean_angles.shape) * sample_uniform(0.2, 1)[..., None]
    )
    seated, stride = sample_uniform(0, 1) < 0.45, sample_uniform(-0.6, 0.6) * torch.tensor([1, -1])
    hips = torch.where(
        seated, sample_uniform(-2.1, -1.1) + sample_uniform(-0.2, 0.2, 2), 0.8 * stride - 0.1
    )
    knees = torch.where(
        seated,
        sample_uniform(0.7, 2.2) + sample_uniform(-0.3, 0.3, 2),
        sample_uniform(0, 1, 2) ** 3,
    )
    angles[:, :2, 0], angles[:, 3:5, 0] = hips, knees
    torso_angle = torch.where(seated, sample_uniform(-0.35, 0.6), sample_uniform(-0.05, 0.12))
    x, y, _ = torch.eye(3)
    pitch, yaw, torso_rotation = (
        convert_axis_angle_to_matrix(a)
        for a in (sample_uniform(-0.1, 0.3) * x, sample_uniform(-3.2, 3.2) * y, torso_angle * x)
    )
    root = torch.tensor(UPRIGHT_AXIS_SIGNS).diag() @ pitch @ yaw @ torso_rotation
    return torch.cat(
        [root[:, None], convert_axis_angle_to_matrix(angles.clamp(min_angles, max_angles))], 1
    )


@torch.no_grad()
def sample_synthetic_poses(body: BodyModel, real: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return keypoint observations [count, 17, 5] and their bodies' rotations [count, 132].

    Each takes its spreads and visibilities from its nearest neighbour in `real`.
    """
    rotations_6d = _sample_rotations(count)[..., :2].flatten(1).to(real.device)
    camera, shape = (
        rotations_6d.new_tensor([1, 0, 0]).expand(count, 3),
        rotations_6d.new_zeros(count, SHAPE_PARAMETER_COUNT),
    )
    parameters = torch.cat([camera, rotations_6d, shape.normal_(0, 0.7)], 1)
    positions = project_points(body(parameters).keypoints, parameters)
    # People label hips lower than the body has them, and roughly.
    hips, shoulders = positions[:, 11:13], positions[:, 5:7]
    hips += (hips - shoulders) * rotations_6d.new_empty(count, 1, 1).normal_(0.06, 0.07)
    low, high = positions.amin(1, keepdim=True), positions.amax(1, keepdim=True)
    positions = (
        (positions - (low + high) / 2) * KEYPOINT_EXTENT / (high - low).amax(2, keepdim=True)
    )
    real = real[
        real[:, LIMB_KEYPOINTS, 4].mean(1).topk(min(len(real) // 3 + 1, 20_000)).indices[::10]
    ]
    nearest = real[torch.cdist(positions.flatten(1), real[..., :2].flatten(1)).argmin(1), :, 2:]
    positions += 0.3 * nearest[..., :2] * torch.randn_like(positions)
    return torch.cat([positions, nearest], -1), rotations_6d
