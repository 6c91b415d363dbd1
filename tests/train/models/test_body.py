"""Rotations, skinning, and the two bodies."""

import numpy as np
import pytest
import smplx
import torch
from scipy.spatial.transform import Rotation
from smplx.utils import Struct

from par_train.checkpoints.third_party.smpl import read_smpl
from par_train.models.body.anny import load_anny
from par_train.models.body.pose_prior import build_rest_pose
from par_train.models.body.rotations import (
    convert_6d_to_matrix,
    convert_axis_angle_to_matrix,
    convert_matrix_to_axis_angle,
)
from par_train.schema.keypoints import MIRRORED_KEYPOINTS
from support.fake_smpl import make_random_bodies, make_smpl_arrays, write_smpl


@pytest.fixture(scope="module")
def arrays():
    return make_smpl_arrays()


def test_rotations_agree_with_scipy(rng):
    rotations = Rotation.concatenate([Rotation.random(50, rng=rng), Rotation.identity()])
    matrices, vectors = torch.tensor(rotations.as_matrix()), torch.tensor(rotations.as_rotvec())
    assert convert_axis_angle_to_matrix(vectors) == pytest.approx(matrices)
    assert convert_matrix_to_axis_angle(matrices) == pytest.approx(vectors, abs=1e-6)
    skewed = matrices[..., :2] @ torch.tensor([[2, 0.7], [0, 0.5]]).double()
    assert convert_6d_to_matrix(skewed.flatten(1)) == pytest.approx(matrices)


def test_skinning_matches_the_smplx_package(arrays, rng, tmp_path):
    body = read_smpl(write_smpl(tmp_path / "SMPL_NEUTRAL.pkl", arrays))
    pose, shape, parameters = make_random_bodies(rng)
    reference = smplx.SMPL("", data_struct=Struct(**arrays), batch_size=3)
    with torch.no_grad():
        expected = reference(shape, pose[:, 1:].flatten(1), pose[:, 0])
    vertices, bones = body.skin_vertices(convert_axis_angle_to_matrix(pose), shape)
    assert (vertices - expected.vertices).abs().max() < 1e-4
    assert (bones - expected.joints[:, :24]).abs().max() < 1e-4
    posed, pelvis = body(parameters), expected.joints[:, 1:3].mean(1, keepdim=True)
    assert (posed.vertices + pelvis - expected.vertices).abs().max() < 1e-4
    assert (posed.joints[:, :45] + pelvis - expected.joints).abs().max() < 1e-4
    assert posed.pose[:, 1:] == pytest.approx(pose[:, 1:], abs=1e-4)


def test_anny_in_rest_pose_is_an_adult_facing_the_camera():
    posed = load_anny()(torch.cat([torch.ones(3), build_rest_pose()])[None])
    vertices, points = posed.vertices[0], posed.keypoints[0]
    assert 1.6 < np.ptp(vertices[:, 1].numpy()) < 1.85
    assert points[0, 2] < points[3, 2] and points[5, 0] > 0.1  # the nose; the left shoulder
    assert points[[0, 5, 11, 13, 15], 1].diff().min() > 0.1  # nose, shoulder, hip, knee, ankle
    assert points[MIRRORED_KEYPOINTS] * torch.tensor([-1, 1, 1]) == pytest.approx(points, abs=0.015)
    assert posed.pose[0, 0].abs().max() < 1e-4


def test_a_sparse_or_divided_body_has_the_same_joints(rng):
    parameters, body = make_random_bodies(rng)[2], load_anny()
    assert load_anny(6890).size == (6890, 13776, 0)
    for other in (body.create_sparse_copy(), load_anny(6890)):
        assert other(parameters).joints == pytest.approx(body(parameters).joints, abs=1e-5)
