"""Reduce the Anny body model to SMPL's skeleton and skinning, and save it for training.

Run `python -m tools.reduce_anny`; it needs `pip install anny==0.6.2`.
"""

from typing import Any

import anny
import numpy as np
import torch
from anny.keypoints import KeypointsRegressor
from safetensors.torch import save_file
from scipy.optimize import nnls
from torch import Tensor

from par_train.models import (
    ANNY_PATH,
    BONE_COUNT,
    BONE_PARENTS,
    SHAPE_PARAMETER_COUNT,
    BodyModel,
    convert_axis_angle_to_matrix,
)

SAMPLE_COUNT = 300
CREDIT = "Reduced from Anny 0.6.2 (NAVER Corp., Apache-2.0), built on MakeHuman's CC0 assets"
# The Anny bone whose head is each of SMPL's joints. Other bones join their nearest ancestor here.
JOINT_BONES = [
    *("root", "upperleg01.L", "upperleg01.R", "spine04", "lowerleg01.L", "lowerleg01.R"),
    *("spine02", "foot.L", "foot.R", "spine01", "toe3-1.L", "toe3-1.R", "neck01"),
    *("clavicle.L", "clavicle.R", "head", "upperarm01.L", "upperarm01.R", "lowerarm01.L"),
    *("lowerarm01.R", "wrist.L", "wrist.R", "finger3-1.L", "finger3-1.R"),
]
SURFACE_KEYPOINTS = ["nose", "right_eye", "left_eye", "right_ear", "left_ear"]
SURFACE_KEYPOINTS += [
    f"{s}_{part}" for s in ("left", "right") for part in ("big_toe", "small_toe", "heel")
]


def _compute_rest_geometry(model: Any, phenotypes: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Vertices and bone heads in SMPL's axes. Anny has z up and faces -y."""
    rest = model(phenotype_kwargs=phenotypes)
    vertices, heads = (
        (rest[name][..., [0, 2, 1]] * torch.tensor([1, 1, -1])).float()
        for name in ("rest_vertices", "rest_bone_heads")
    )
    return vertices, heads


def _merge_bone_weights(model: Any) -> Tensor:
    owners: list[int] = []
    for name, parent in zip(model.bone_labels, model.bone_parents, strict=True):
        owners.append(JOINT_BONES.index(name) if name in JOINT_BONES else owners[int(parent)])
    bones = torch.tensor(owners)[model.vertex_bone_indices]
    return (
        torch.zeros(len(bones), BONE_COUNT)
        .scatter_add(1, bones, model.vertex_bone_weights.float())
        .T
    )


def _compute_t_pose(skeleton: Tensor) -> Tensor:
    """The rotations that turn Anny's relaxed stance into SMPL's: legs down, arms straight out."""
    towards = {1: (4, 0, -1), 4: (7, 0, -1), 16: (18, 1, 0), 18: (20, 1, 0), 20: (22, 1, 0)}
    axis_angles = torch.zeros(BONE_COUNT, 3)
    axis_angles[13, 2], axis_angles[14, 2] = 0.25, -0.25
    for bone, (child, x, y) in towards.items():
        for right in (0, 1):
            direction = skeleton[child + right] - skeleton[bone + right]
            direction, goal = (
                direction / direction.norm(),
                torch.tensor([x * (1.0 - 2 * right), y, 0]),
            )
            axis = torch.linalg.cross(direction, goal)
            axis_angles[bone + right] = axis / axis.norm() * (direction @ goal).acos()
    axis_angles[22:] = axis_angles[20:22]
    global_rotations = convert_axis_angle_to_matrix(axis_angles)
    return global_rotations[[0, *BONE_PARENTS[1:]]].mT @ global_rotations


def _skin_points(vertices: Tensor, skeleton: Tensor, weights: Tensor, rotations: Tensor) -> Tensor:
    """One body's bones and vertices together, [24 + V, 3]."""
    body = BodyModel(len(vertices), 0, 0)
    body.template, body.skeleton, body.weights = vertices.T, skeleton, weights
    return torch.cat(
        body.skin_vertices(rotations[None], torch.zeros(1, SHAPE_PARAMETER_COUNT))[::-1], 1
    )[0]


def _build_landmark_regressor(model: Any, vertices: Tensor) -> Tensor:
    """A regressor [30 + 17, 24 + V] for the full mesh."""
    coco = KeypointsRegressor.coco(model)
    named = dict(zip(coco.labels, coco.regression_weights.float(), strict=True))
    named = {name: torch.cat([torch.zeros(BONE_COUNT), row]) for name, row in named.items()}

    def select_point(index: int | Tensor) -> Tensor:
        return (torch.arange(BONE_COUNT + len(vertices)) == index).float()

    def select_fingertip(bone: str) -> Tensor:
        is_bone = model.vertex_bone_indices == model.bone_labels.index(bone)
        is_on_bone = (model.vertex_bone_weights * is_bone).sum(1) > 0.5
        wrist = vertices[is_on_bone].mean(0) * torch.tensor([0.5, 1, 0])
        return select_point(BONE_COUNT + ((vertices - wrist).norm(dim=1) * is_on_bone).argmax())

    hips, thorax = (
        [named["right_hip"], named["left_hip"]],
        (select_point(16) + select_point(17)) / 2,
    )
    ears = (named["left_ear"] + named["right_ear"]) / 2
    rows = [named[name] for name in SURFACE_KEYPOINTS]
    rows += [
        select_fingertip(f"finger{finger}-3.{side}") for side in "LR" for finger in range(1, 6)
    ]
    rows += [
        *hips,
        select_point(12),
        select_point(BONE_COUNT + vertices[:, 1].argmax()),
        (hips[0] + hips[1]) / 2,
    ]
    rows += [thorax, select_point(6), (named["nose"] + select_point(15)) / 2, ears]
    return torch.stack(rows + list(named.values())[:17])


def _fit_regressor(points: Tensor, landmarks: Tensor) -> Tensor:
    """Each of `landmarks` [S, K, 3] as a mean of a few of the `points` [S, P, 3] nearest to it."""
    rows = torch.zeros(landmarks.shape[1], points.shape[1])
    for row, target in zip(rows, landmarks.unbind(1), strict=True):
        offsets = points - target[:, None]
        near = offsets.norm(dim=-1).mean(0).argsort()[:32]
        system = np.vstack([offsets[:, near].transpose(1, 2).flatten(0, 1), np.full(32, 100)])
        row[near] = torch.tensor(nnls(system, np.eye(len(system))[-1] * 100)[0]).float()
    return rows / rows.sum(1, keepdim=True)


def main() -> None:
    torch.manual_seed(0)
    full, reduced = (
        anny.Anny(rig="anny", topology=name, skinning_method="lbs")
        for name in ("anny", "notoes_collapse10pc")
    )
    spans = {"gender": (0, 1), "age": (0.6, 0.95), "height": (0.25, 0.6)}  # adults
    phenotypes = {
        name: torch.empty(SAMPLE_COUNT, dtype=torch.float64).uniform_(
            *spans.get(name, (0.15, 0.85))
        )
        for name in full.phenotype_labels
    }
    (dense, heads), (vertices, _) = (
        _compute_rest_geometry(full, phenotypes),
        _compute_rest_geometry(reduced, phenotypes),
    )
    skeletons = heads[:, [full.bone_labels.index(name) for name in JOINT_BONES]]
    weights, dense_weights, landmark_regressor = (
        _merge_bone_weights(reduced),
        _merge_bone_weights(full),
        _build_landmark_regressor(full, dense[0]),
    )
    rests, bent, landmarks = [], [], []
    for fine, coarse, skeleton in zip(dense, vertices, skeletons, strict=True):
        rests.append(_skin_points(coarse, skeleton, weights, _compute_t_pose(skeleton)))
        rotations = convert_axis_angle_to_matrix(0.3 * torch.randn(BONE_COUNT, 3))
        bent.append(_skin_points(coarse, skeleton, weights, rotations))
        landmarks.append(
            landmark_regressor @ _skin_points(fine, skeleton, dense_weights, rotations)
        )
    shapes, points, targets = torch.stack(rests), torch.stack(bent), torch.stack(landmarks)
    regressor = _fit_regressor(points, targets)
    shapes -= shapes[:, :1].clone()
    mean = shapes.mean(0)
    _, singular_values, directions = torch.linalg.svd(
        (shapes - mean).flatten(1), full_matrices=False
    )
    blends = (singular_values[:, None] * directions)[:SHAPE_PARAMETER_COUNT].unflatten(
        1, (-1, 3)
    ) / SAMPLE_COUNT**0.5
    parts = {
        "template": mean[BONE_COUNT:].T,
        "shape_blends": blends[:, BONE_COUNT:].mT,
        "pose_blends": torch.zeros(0, 3, weights.shape[1]),
        "skeleton": mean[:BONE_COUNT],
        "skeleton_blends": blends[:, :BONE_COUNT],
        "weights": weights,
        "regressor": regressor,
        "faces": reduced.faces.int(),
    }
    save_file(
        {name: part.contiguous() for name, part in parts.items()}, ANNY_PATH, {"credit": CREDIT}
    )
    errors_mm = 1000 * (regressor @ points - targets).norm(dim=-1).mean(0)[-17:]
    explained_variance = (
        singular_values[:SHAPE_PARAMETER_COUNT].square().sum() / singular_values.square().sum()
    )
    print(f"{weights.shape[1]} vertices, {mean[:, 1].max() - mean[:, 1].min():.2f} m tall")
    print(f"{explained_variance:.2%} of the shapes' variance is kept")
    print(f"keypoint error in mm: mean {errors_mm.mean():.1f}, max {errors_mm.max():.1f}")


if __name__ == "__main__":
    main()
