"""Joint angle ranges and the rest pose, set from anatomy and not fitted to data."""

import torch
from torch import Tensor

from par_train.models.body.rotations import UPRIGHT_AXIS_SIGNS, convert_axis_angle_to_matrix
from par_train.models.body.skinning import POSED_BONE_COUNT, SHAPE_PARAMETER_COUNT

AngleRange = tuple[float, float, float, float]  # radians: minimum, rest, maximum, typical deviation

RIGID_RANGE: AngleRange = (-0.1, 0, 0.1, 0.05)
NARROW_RANGE: AngleRange = (-0.3, 0, 0.3, 0.12)
SPINE_RANGES = ((-0.3, 0.03, 0.6, 0.15), NARROW_RANGE, NARROW_RANGE)
NECK_RANGES = ((-0.5, 0, 0.6, 0.25), (-0.7, 0, 0.7, 0.3), (-0.4, 0, 0.4, 0.15))

# By bone, about the body's x, y and z. Of two bones the first is the left; the right mirrors it.
_RANGES_BY_BONES: dict[tuple[int, ...], tuple[AngleRange, AngleRange, AngleRange]] = {
    (1, 2): ((-2.3, -0.1, 0.5, 0.6), (-0.5, 0.05, 0.8, 0.2), (-0.35, 0.03, 1.2, 0.25)),  # hips
    (4, 5): ((0, 0.15, 2.7, 0.7), RIGID_RANGE, RIGID_RANGE),  # knees
    (7, 8, 10, 11, 20, 21): (
        RIGID_RANGE,
        RIGID_RANGE,
        RIGID_RANGE,
    ),  # feet and hands, which have no keypoints
    (13, 14): (RIGID_RANGE, NARROW_RANGE, (-0.4, -0.25, 0.4, 0.15)),  # collars
    (16, 17): ((-1.4, 0, 1.2, 0.45), (-1.8, -0.1, 0.9, 0.5), (-1.5, -1.1, 1.3, 0.6)),  # shoulders
    (18, 19): (RIGID_RANGE, (-2.7, -0.35, 0, 0.9), NARROW_RANGE),  # elbows
    **dict.fromkeys([(3,), (6,), (9,)], SPINE_RANGES),
    **dict.fromkeys([(12,), (15,)], NECK_RANGES),
}


def build_joint_angle_ranges() -> Tensor:
    """Return [4, 21, 3]: an `AngleRange` for each axis of each posed bone but the root."""
    table = torch.zeros(POSED_BONE_COUNT, 3, 4)
    for bones, axes in _RANGES_BY_BONES.items():
        table[list(bones)] = torch.tensor(axes)
        for right_bone in bones[1::2]:
            table[right_bone, 1:, :3] = -table[right_bone, 1:, :3].flip(-1)
    return table[1:].permute(2, 0, 1)


def build_rest_pose() -> Tensor:
    """Return the rotations and shape [142] of a relaxed standing person who faces the camera."""
    root_rotation = torch.tensor(UPRIGHT_AXIS_SIGNS).diag()
    _, rest_angles, _, _ = build_joint_angle_ranges()
    rotations = torch.cat([root_rotation[None], convert_axis_angle_to_matrix(rest_angles)])
    return torch.cat([rotations[..., :2].flatten(), torch.zeros(SHAPE_PARAMETER_COUNT)])
