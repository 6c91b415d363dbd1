"""The Leeds Sports Pose images, each of which has one person's limb joints and no box."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from par_runtime.core import Array, InputError
from par_runtime.sources import list_images
from par_train.schema import KEYPOINT_COUNT, LIMB_KEYPOINTS, PoseAnnotation

LEEDS_TERMS = "Leeds Sports Pose Extended (Johnson and Everingham 2011): Flickr images, none stated"
JOINT_COUNT = 14
LIMB_JOINT_INDICES = [9, 8, 10, 7, 11, 6, 3, 2, 4, 1, 5, 0]  # in the order of `LIMB_KEYPOINTS`
MIN_VISIBLE_JOINTS = 10  # Fewer do not determine the box.
BOX_MARGIN = 0.08  # around the joints, as a fraction of their largest extent


def _read_joints(path: Path, image_count: int) -> Array:
    """Return the joints [image_count, 14, 3] in `path`, as x, y and visibility."""
    try:
        joints: Array = loadmat(path)["joints"]
    except (KeyError, ValueError, MatReadError) as error:
        raise InputError(f"{path}: cannot read the array `joints` ({error})") from None
    if joints.shape != (JOINT_COUNT, 3, image_count):
        raise InputError(
            f"{path}: expected {JOINT_COUNT} x 3 x {image_count} joints, not {joints.shape}"
        )
    return joints.transpose(2, 0, 1)


def _convert_to_coco_keypoints(joints: Array) -> Array:
    keypoints = np.full((KEYPOINT_COUNT, 3), (0, 0, np.nan))
    keypoints[LIMB_KEYPOINTS] = joints[LIMB_JOINT_INDICES]
    is_unlabelled = keypoints[:, 2] == 0  # Here 0 does not imply that the joint is invisible.
    keypoints[is_unlabelled, 2] = np.nan
    return keypoints


def _estimate_box(visible_xy: Array) -> Array:
    margin = BOX_MARGIN * np.ptp(visible_xy, axis=0).max()
    return np.concatenate([visible_xy.min(0) - margin, visible_xy.max(0) + margin])


def read_leeds(directory: Path) -> list[PoseAnnotation]:
    """Return the poses in `directory` that have at least `MIN_VISIBLE_JOINTS`."""
    image_paths = list_images(directory / "images")
    all_joints = _read_joints(directory / "joints.mat", len(image_paths))
    poses = []
    for image_path, joints in zip(image_paths, all_joints, strict=True):
        visible_xy = joints[joints[:, 2] > 0, :2]
        if len(visible_xy) >= MIN_VISIBLE_JOINTS:
            keypoints = _convert_to_coco_keypoints(joints)
            poses.append(PoseAnnotation(image_path, _estimate_box(visible_xy), keypoints))
    return poses
