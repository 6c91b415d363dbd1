"""Augmented crops of people with keypoints."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from par_runtime.core import Array, Size
from par_runtime.preprocessing import compute_crop_windows, crop_region
from par_train.sampling.photometric import apply_photometric_distortion
from par_train.schema import MIRRORED_KEYPOINTS, PoseAnnotation

MAX_CACHED_PERSON_SIDE = 170  # pixels: the most that a person's longer side is kept at
TRUNCATION_PROBABILITY = 0.1
LARGE_ROTATION_PROBABILITY = 0.07
DOWNSCALE_PROBABILITY = 0.3
OCCLUSION_PROBABILITY = 0.25


class PoseBatch(NamedTuple):
    """Coordinates run from -1 to 1 over the crop."""

    rgb: Tensor  # [B, 3, H, W] from 0 to 255
    shape: Tensor  # [B, 2] the width and height that the crop covers, the longer being 1
    points: Tensor  # [B, 17, 3] as in `PoseAnnotation`


def _extract_patches(poses: list[PoseAnnotation]) -> list[tuple[Array, Array, Array]]:
    """Return a patch around each of one image's `poses`, with its box and keypoints."""
    image, patches = poses[0].load_image(), []
    for _, box, points, _ in poses:
        box = box.clip(0, image.shape[1::-1] * 2)
        centre, longer_side = (box[:2] + box[2:]) / 2, max(*(box[2:] - box[:2]), 1)
        low = (centre - 0.9 * longer_side).clip(0, np.subtract(image.shape[1::-1], 1)).astype(int)
        high = (centre + 0.9 * longer_side + 1).astype(int)
        part = image[low[1] : high[1], low[0] : high[0]]
        size = np.ceil(
            np.multiply(part.shape[1::-1], min(1, MAX_CACHED_PERSON_SIDE / longer_side))
        ).astype(int)
        scale = size / part.shape[1::-1]
        patch = cv2.resize(part, size.tolist(), interpolation=cv2.INTER_AREA)
        transformed_points = np.c_[(points[:, :2] - low) * scale, points[:, 2]]
        patches.append((patch, ((box.reshape(2, 2) - low) * scale).ravel(), transformed_points))
    return patches


class PoseCropSampler:
    """Caches a patch for each pose. Poses with labelled faces are sampled four times as often."""

    def __init__(self, poses: Sequence[PoseAnnotation], size: Size) -> None:
        by_image = [
            list(image_poses) for _, image_poses in itertools.groupby(poses, lambda pose: pose.path)
        ]
        with ThreadPoolExecutor() as pool:
            self._patches = [
                patch for patches in pool.map(_extract_patches, by_image) for patch in patches
            ]
        self._weights = torch.tensor(
            [1.0 if np.isnan(pose.points[0, 2]) else 4.0 for pose in poses]
        )
        self._size = size

    def __len__(self) -> int:
        return len(self._patches)

    def _sample_crop(self, index: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        patch, box, points = self._patches[index]
        uniform_samples = rng.random(5)
        if uniform_samples[0] < TRUNCATION_PROBABILITY:
            bottom = box[1] + rng.uniform(0.45, 0.8) * (box[3] - box[1])
            patch, box = patch[: int(bottom) + 1], np.r_[box[:3], bottom]
        angle = (
            rng.uniform(-1.7, 1.7)
            if uniform_samples[1] < LARGE_ROTATION_PROBABILITY
            else rng.normal(0, 0.2)
        )
        cos, sin = math.cos(angle), math.sin(angle)
        rotation = np.array([[cos, -sin], [sin, cos]]) * (
            1 if uniform_samples[2] < 0.5 else (-1, 1)
        )
        half = np.linalg.norm(rotation * (box[2:] - box[:2])[:, None] / 2, axis=0)
        corners = (np.array([-half, half]) + rng.normal(0, 0.11, (2, 2)) * half).reshape(1, 4)
        offset, sides = compute_crop_windows(corners).reshape(2, 2)
        centre, axes = (box[:2] + box[2:]) / 2 + rotation @ offset, rotation * sides
        crop = crop_region(patch, centre, axes, self._size)
        if uniform_samples[3] < DOWNSCALE_PROBABILITY:
            coarse = np.ceil(sides / sides.max() * rng.uniform(40, 110)).astype(int).tolist()
            crop = cv2.resize(cv2.resize(crop, coarse, interpolation=cv2.INTER_AREA), self._size)
        if uniform_samples[4] < OCCLUSION_PROBABILITY:
            x, y, width, height = (rng.random(4) * (1, 1, 0.4, 0.3) * (self._size * 2)).astype(int)
            crop[y : y + height, x : x + width] = rng.integers(0, 256, 3)
        positions = 2 * (points[:, :2] - centre) @ rotation / sides
        is_visible = (np.abs(positions) < 1).all(1) & (points[:, 1] < len(patch))
        transformed_points = np.c_[positions, points[:, 2] * is_visible]
        return (
            crop,
            sides / sides.max(),
            transformed_points
            if uniform_samples[2] < 0.5
            else transformed_points[MIRRORED_KEYPOINTS],
        )

    def sample(self, batch_size: int, device: torch.device) -> PoseBatch:
        """Draw from torch's global random state."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        indices = torch.multinomial(self._weights, batch_size, replacement=True).tolist()
        columns = zip(*(self._sample_crop(index, rng) for index in indices), strict=True)
        bgr, shape, points = (torch.from_numpy(np.stack(c)).to(device).float() for c in columns)
        return PoseBatch(
            apply_photometric_distortion(bgr.permute(0, 3, 1, 2).flip(1)), shape, points
        )
