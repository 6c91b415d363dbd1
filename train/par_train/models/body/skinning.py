"""SMPL's skinning (3DMesh-GAR 3.1.3), for any body that has its skeleton."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from par_train.models.body.rotations import (
    UPRIGHT_AXIS_SIGNS,
    convert_6d_to_matrix,
    convert_matrix_to_axis_angle,
)
from par_train.schema import KEYPOINT_COUNT

BONE_PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21)
BONE_COUNT = len(BONE_PARENTS)
POSED_BONE_COUNT = 22  # The two hands are not posed.
SHAPE_PARAMETER_COUNT = 10
JOINT_COUNT = 54  # the skeleton's, then 21 points of the face, feet and fingers, then ROMP's 9
HIP_JOINTS = slice(45, 47)
# Scale, and the pelvis' x and y, where the image's longer side runs from -1 to 1
CAMERA_PARAMETER_COUNT = 3
BODY_PARAMETER_COUNT = CAMERA_PARAMETER_COUNT + 6 * POSED_BONE_COUNT + SHAPE_PARAMETER_COUNT
ROTATION_PARAMETERS = slice(CAMERA_PARAMETER_COUNT, -SHAPE_PARAMETER_COUNT)
PER_VERTEX_TENSORS = ("template", "shape_blends", "pose_blends", "weights")


class PosedBody(NamedTuple):
    """Coordinates are in metres from the midpoint of the hips, in OpenCV's camera axes."""

    vertices: Tensor  # [N, V, 3]
    joints: Tensor  # [N, 54, 3]
    keypoints: Tensor  # [N, 17, 3] in COCO's order
    rotations: Tensor  # [N, 24, 3, 3], each relative to its parent

    @property
    def pose(self) -> Tensor:
        """[N, 24, 3] as axis and angle.

        The root's rotation is relative to standing upright. In the model's axes a standing person
        is rotated by about 180 degrees, where the sign of the axis is unstable.
        """
        root = self.rotations[:, :1] * self.rotations.new_tensor(UPRIGHT_AXIS_SIGNS)[:, None]
        return convert_matrix_to_axis_angle(torch.cat([root, self.rotations[:, 1:]], 1))


def project_points(points: Tensor, parameters: Tensor) -> Tensor:
    """Weak perspective (3.1.4): points [N, K, 3] to [N, K, 2]."""
    return points[..., :2] * parameters[:, None, :1] + parameters[:, None, 1:CAMERA_PARAMETER_COUNT]


def _build_ancestor_table() -> Tensor:
    """Return each bone's ancestor 1, 2, 4 and 8 levels up. The root's is an extra, fixed bone."""
    tables = [torch.tensor([BONE_COUNT, *BONE_PARENTS[1:], BONE_COUNT])]
    for _ in range(3):
        tables.append(tables[-1][tables[-1]])
    return torch.stack(tables)


class BodyModel(nn.Module):
    """A skinned mesh. Unposed, it is in a T-pose with x to its left, y up and z forward."""

    template: Tensor  # [3, V]
    shape_blends: Tensor  # [10, 3, V]
    pose_blends: Tensor  # [207 or 0, 3, V]
    skeleton: Tensor  # [24, 3]
    skeleton_blends: Tensor  # [10, 24, 3]
    weights: Tensor  # [24, V]
    regressor: Tensor  # [30 + 17, 24 + V]: the other joints and the keypoints
    faces: Tensor  # [F, 3]
    ancestors: Tensor

    def __init__(self, vertex_count: int, face_count: int, pose_blend_count: int) -> None:
        super().__init__()
        self.vertex_count = vertex_count
        self.size = vertex_count, face_count, pose_blend_count
        shapes = {
            "template": (3, vertex_count),
            "shape_blends": (SHAPE_PARAMETER_COUNT, 3, vertex_count),
            "pose_blends": (pose_blend_count, 3, vertex_count),
            "skeleton": (BONE_COUNT, 3),
            "skeleton_blends": (SHAPE_PARAMETER_COUNT, BONE_COUNT, 3),
            "weights": (BONE_COUNT, vertex_count),
            "regressor": (JOINT_COUNT - BONE_COUNT + KEYPOINT_COUNT, BONE_COUNT + vertex_count),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("faces", torch.zeros(face_count, 3, dtype=torch.int32))
        self.register_buffer("ancestors", _build_ancestor_table(), persistent=False)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        body = cls(tensors["template"].shape[1], len(tensors["faces"]), len(tensors["pose_blends"]))
        body.load_state_dict(tensors)
        return body

    def create_sparse_copy(self) -> Self:
        """Return a faster copy with only the vertices that the joints and keypoints depend on."""
        is_used = self.regressor[:, BONE_COUNT:].any(0)
        tensors = self.state_dict() | {"faces": self.faces[:0]}
        for name in PER_VERTEX_TENSORS:
            tensors[name] = tensors[name][..., is_used]
        used_columns = functional.pad(is_used, (BONE_COUNT, 0), value=True)
        tensors["regressor"] = self.regressor[:, used_columns]
        return self.from_tensors(tensors).to(self.template.device)

    def skin_vertices(self, rotations: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
        """rotations [N, 24, 3, 3] and shape [N, 10] to vertices [N, V, 3] and bones [N, 24, 3]."""
        rotations = rotations.to(self.template.dtype)
        shape = shape.to(self.template.dtype)
        identity = torch.eye(4, dtype=shape.dtype, device=shape.device)
        offsets = shape @ self.shape_blends.flatten(1)
        if len(self.pose_blends):
            pose_features = (rotations[:, 1:] - identity[:3, :3]).flatten(1)
            offsets = offsets + pose_features @ self.pose_blends.flatten(1)
        x, y, z = (self.template + offsets.unflatten(1, (3, -1))).split(1, 1)
        bone_offsets = (shape @ self.skeleton_blends.flatten(1)).unflatten(1, (-1, 3))
        rest_bones = (self.skeleton + bone_offsets)[..., None]

        # Each bone rotates about its joint. Four products then cover chains of up to 16 bones.
        deltas = torch.cat([rotations - identity[:3, :3], rest_bones - rotations @ rest_bones], -1)
        transforms = identity + functional.pad(deltas, (0, 0, 0, 1, 0, 1))
        for ancestor_indices in self.ancestors.unbind():
            transforms = transforms.index_select(1, ancestor_indices) @ transforms
        transforms = transforms[:, :BONE_COUNT, :3]

        vertex_transforms = transforms.transpose(1, 3).flatten(1, 2) @ self.weights
        x_axis, y_axis, z_axis, translation = vertex_transforms.split(3, 1)
        vertices = x_axis * x + y_axis * y + z_axis * z + translation
        bones = transforms[..., :3] @ rest_bones + transforms[..., 3:]
        return vertices.transpose(1, 2), bones[..., 0]

    def forward(self, parameters: Tensor) -> PosedBody:
        """parameters: [N, 145] as the camera, 22 rotations in 6D, and the shape."""
        rotations_6d = parameters[:, ROTATION_PARAMETERS].unflatten(1, (POSED_BONE_COUNT, 6))
        rotations = convert_6d_to_matrix(rotations_6d)
        identity = torch.eye(3, device=rotations.device)
        hand_rotations = rotations[:, : BONE_COUNT - POSED_BONE_COUNT] * 0 + identity
        rotations = torch.cat([rotations, hand_rotations], 1)
        vertices, bones = self.skin_vertices(rotations, parameters[:, -SHAPE_PARAMETER_COUNT:])
        points = torch.cat([bones, vertices], 1)
        regressed_points = (points.transpose(1, 2) @ self.regressor.T).transpose(1, 2)
        landmarks = torch.cat([bones, regressed_points], 1).float()
        pelvis = landmarks[:, HIP_JOINTS].mean(1, keepdim=True)
        joints, keypoints = (landmarks - pelvis).split([JOINT_COUNT, KEYPOINT_COUNT], 1)
        return PosedBody(vertices.float() - pelvis, joints, keypoints, rotations)
