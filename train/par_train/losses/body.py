"""Keypoint losses, and the body loss of 3DMesh-GAR 3.1.4 with its pose prior."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from par_train.models import (
    POSED_BONE_COUNT,
    ROTATION_PARAMETERS,
    SHAPE_PARAMETER_COUNT,
    BodyModel,
    KeypointHeatmaps,
    build_joint_angle_ranges,
    project_points,
)

HEATMAP_SIGMA_CELLS = 1.1
POSITION_WEIGHT = 2

# Indices of COCO's keypoints
LEG_SWAP_PERMUTATION = [*range(13), 14, 13, 16, 15]
KNEES_AND_ANKLES = slice(13, 17)
TORSO_AND_LEG_KEYPOINTS = [5, 6, 11, 12, 13, 14, 15, 16]  # four pairs, left before right
# Indices of the posed bones after the root
HIPS = slice(0, 2)
HIPS_AND_KNEES = [0, 1, 3, 4]

PRIOR_WEIGHT = 1e-3
PSEUDO_HUBER_DELTA = 0.2
JOINT_LIMIT_WEIGHT = 10
HIDDEN_LEG_WEIGHT = 6
HIP_EXTENSION_WEIGHT = 20
DEPTH_WEIGHT = 1.5
DEPTH_SCALE_METRES = 0.05
DEPTH_ASYMMETRY_WEIGHT = 6
SHAPE_WEIGHT = 0.5


def compute_leg_swap_loss(compute_errors: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """Return the mean of `compute_errors(positions)` [B, 17] over the labelled `points` [B, 17, 3].

    Swapping the legs costs half as much. From the side they look alike, and the plain loss would
    be lowest with both legs at their mean position, which hides the stride.
    """

    def sum_errors(targets: Tensor) -> Tensor:
        return (compute_errors(targets[..., :2]) * (targets[..., 2] == 1)).sum(1)

    errors = sum_errors(points)
    swapped_errors = sum_errors(points[:, LEG_SWAP_PERMUTATION])
    labelled_count = (points[..., 2] == 1).sum().clamp(min=1)
    return (errors + errors.minimum(swapped_errors)).sum() / (2 * labelled_count)


def _build_gaussian_target(coordinates: Tensor, centres: Tensor) -> Tensor:
    """Return distributions [B, 17, cells] over one axis' `coordinates`, about `centres` [B, 17]."""
    offsets_in_cells = (coordinates - centres[..., None]) * len(coordinates) / 2
    return (-0.5 * (offsets_in_cells / HEATMAP_SIGMA_CELLS) ** 2).softmax(-1)


def compute_heatmap_loss(heatmaps: KeypointHeatmaps, points: Tensor) -> dict[str, Tensor]:
    """Return the heatmap, position and visibility losses, under their names in training logs."""
    log_probabilities = heatmaps.logits.flatten(2).log_softmax(-1).view(heatmaps.logits.shape)
    mean_positions, _ = heatmaps.compute_moments()
    x_coordinates, y_coordinates = heatmaps.axes

    def compute_cross_entropy(positions: Tensor) -> Tensor:
        x_targets = _build_gaussian_target(x_coordinates, positions[..., 0])
        y_targets = _build_gaussian_target(y_coordinates, positions[..., 1])
        return -torch.einsum("bkyx,bkx,bky->bk", log_probabilities, x_targets, y_targets)

    def compute_l1_distances(positions: Tensor) -> Tensor:
        return (mean_positions - positions).abs().sum(-1)

    visibility = points[..., 2]
    visibility_loss = functional.binary_cross_entropy_with_logits(
        heatmaps.visibility_logits, visibility.nan_to_num(), weight=(~visibility.isnan()).float()
    )
    return {
        "heat": compute_leg_swap_loss(compute_cross_entropy, points),
        "place": POSITION_WEIGHT * compute_leg_swap_loss(compute_l1_distances, points),
        "shown": visibility_loss,
    }


class BodyLoss(nn.Module):
    ranges: Tensor

    def __init__(self, body: BodyModel) -> None:
        super().__init__()
        self.body = body.create_sparse_copy()
        self.register_buffer("ranges", build_joint_angle_ranges())

    def _compute_angle_penalties(self, angles: Tensor, points: Tensor) -> list[Tensor]:
        min_angles, rest_angles, max_angles, typical_deviations = self.ranges
        # The pseudo-Huber penalty keeps a joint at rest unless the keypoints require otherwise.
        z_scores = (angles - rest_angles) / typical_deviations
        pseudo_huber = (z_scores.square() + PSEUDO_HUBER_DELTA**2).sqrt() - PSEUDO_HUBER_DELTA
        limit_excess = (angles - angles.clamp(min_angles, max_angles)).abs()
        # Legs that are not visible should be straight.
        has_hidden_legs = (points[:, KNEES_AND_ANKLES, 2] == 0).all(1, keepdim=True)
        leg_flexion = (angles - rest_angles)[:, HIPS_AND_KNEES, 0].abs()
        # Both thighs are seldom behind the torso at once.
        hip_extension = angles[:, HIPS, 0].mean(1).clamp(min=0)
        return [
            pseudo_huber,
            JOINT_LIMIT_WEIGHT * limit_excess,
            HIDDEN_LEG_WEIGHT * leg_flexion * has_hidden_legs,
            HIP_EXTENSION_WEIGHT * hip_extension,
        ]

    def forward(
        self, parameters: Tensor, points: Tensor, half_extents: Tensor | float = 1
    ) -> dict[str, Tensor]:
        """points: [N, 17, 3] in camera coordinates. half_extents: [N, 1], half a person's size."""
        posed = self.body(parameters)
        projected = project_points(posed.keypoints, parameters)
        angles = posed.pose[:, 1:POSED_BONE_COUNT]
        rotations_6d = parameters[:, ROTATION_PARAMETERS].unflatten(1, (POSED_BONE_COUNT, 3, 2))
        orthonormal_6d = posed.rotations[:, :POSED_BONE_COUNT, :, :2].detach()
        # Labels are noisy, and a tilt in depth could explain any short torso, thigh or shin.
        depths = posed.keypoints[:, TORSO_AND_LEG_KEYPOINTS, 2].unflatten(1, (4, 2))
        segment_depths = depths.diff(dim=1)
        penalties = [
            *self._compute_angle_penalties(angles, points),
            DEPTH_WEIGHT * (segment_depths.mean(2).abs() / DEPTH_SCALE_METRES).log1p(),
            DEPTH_ASYMMETRY_WEIGHT * segment_depths[:, 1:].diff().abs(),
            SHAPE_WEIGHT * parameters[:, -SHAPE_PARAMETER_COUNT:].square(),
            (rotations_6d - orthonormal_6d).square(),
        ]

        def compute_distances(positions: Tensor) -> Tensor:
            distances: Tensor = (projected - positions).norm(dim=-1)
            return distances / half_extents

        keypoint_loss = compute_leg_swap_loss(compute_distances, points)
        total_penalty = torch.stack([penalty.sum() for penalty in penalties]).sum()
        person_count = max(len(parameters), 1)
        return {"keypoints": keypoint_loss, "prior": PRIOR_WEIGHT * total_penalty / person_count}
