"""Rotations. Nothing here is a matrix product, so it stays in fp32 on any TensorRT."""

import torch
from torch import Tensor

# A body model's axes are left, up and forward. With these signs it stands facing a camera.
UPRIGHT_AXIS_SIGNS = (1.0, -1, -1)
MIN_SQUARED_NORM = 1e-12
SMALL_ANGLE = 1e-3  # Below it, angle / sin(angle) is taken as 1.


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return vectors / (vectors * vectors).sum(-1, keepdim=True).clamp(min=MIN_SQUARED_NORM).sqrt()


def convert_6d_to_matrix(rotations_6d: Tensor) -> Tensor:
    """[..., 6], a matrix's first two columns row by row as ROMP has them, to [..., 3, 3]."""
    first, second = rotations_6d.unflatten(-1, (3, 2)).unbind(-1)
    first = _normalize_vectors(first)
    second = _normalize_vectors(second - (first * second).sum(-1, keepdim=True) * first)
    a, b, c = first.unbind(-1)
    x, y, z = second.unbind(-1)
    third = torch.stack([b * z - c * y, c * x - a * z, a * y - b * x], -1)
    return torch.stack([first, second, third], -1)


def convert_matrix_to_axis_angle(matrices: Tensor) -> Tensor:
    """[..., 3, 3] to [..., 3]."""
    m = matrices.flatten(-2).unbind(-1)
    axis = torch.stack([m[7] - m[5], m[2] - m[6], m[3] - m[1]], -1)
    double_sine = (axis * axis).sum(-1).clamp(min=MIN_SQUARED_NORM).sqrt()
    double_cosine = m[0] + m[4] + m[8] - 1
    angle = torch.pi / 2 - (double_cosine / double_sine).atan()
    return axis * torch.where(angle < SMALL_ANGLE, 0.5, angle / double_sine)[..., None]


def convert_axis_angle_to_matrix(vectors: Tensor) -> Tensor:
    """[..., 3] to [..., 3, 3]."""
    identity = torch.eye(3, dtype=vectors.dtype).expand(*vectors.shape, 3)
    matrices: Tensor = torch.linalg.matrix_exp(torch.linalg.cross(identity, vectors[..., None, :]))
    return matrices
