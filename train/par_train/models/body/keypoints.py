"""Keypoint heatmaps from a person's crop."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from par_train.models.detector.pyramid import (
    FeaturePyramid,
    build_conv_block,
    build_separable_block,
)
from par_train.schema import KEYPOINT_COUNT, Architecture

POSE_CROP_SIZE = (96, 128)
HEAD_CHANNELS = 96
UPSCALE_FACTOR = 2  # from the pyramid's stride of 8 to the heatmaps' 4
VARIANCE_EPSILON = 1e-6


class KeypointHeatmaps(NamedTuple):
    logits: Tensor  # [B, 17, h, w] at stride 4, with one softmax for each keypoint
    visibility_logits: Tensor  # [B, 17]

    @property
    def axes(self) -> tuple[Tensor, Tensor]:
        """The x [w] and y [h] of the cell centres, from -1 to 1."""
        y, x = (
            (torch.arange(cell_count, device=self.logits.device) + 0.5) * (2 / cell_count) - 1
            for cell_count in self.logits.shape[2:]
        )
        return x, y

    def compute_moments(self, sharpness: float = 1) -> tuple[Tensor, Tensor]:
        """Return each keypoint's mean position and its standard deviation, both [B, 17, 2]."""
        probabilities = (sharpness * self.logits).flatten(2).softmax(-1).view(self.logits.shape)
        marginals = probabilities.sum(2), probabilities.sum(3)
        means, variances = [], []
        for coordinates, marginal in zip(self.axes, marginals, strict=True):
            mean = (marginal * coordinates).sum(-1, keepdim=True)
            means.append(mean)
            variances.append((marginal * (coordinates - mean) ** 2).sum(-1, keepdim=True))
        return torch.cat(means, -1), (torch.cat(variances, -1) + VARIANCE_EPSILON).sqrt()


class KeypointNetwork(FeaturePyramid):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.refine = nn.Sequential(
            build_conv_block(architecture.pyramid_channels, HEAD_CHANNELS, 3),
            build_separable_block(HEAD_CHANNELS, 5),
        )
        self.heatmap_head = nn.Conv2d(HEAD_CHANNELS, UPSCALE_FACTOR**2 * KEYPOINT_COUNT, 1)
        self.visibility_head = nn.Linear(HEAD_CHANNELS, KEYPOINT_COUNT)
        self.train()

    def forward(self, rgb: Tensor) -> KeypointHeatmaps:
        features = self.refine(self.compute_features(rgb))
        logits = functional.pixel_shuffle(self.heatmap_head(features), UPSCALE_FACTOR)
        visibility_logits = self.visibility_head(features.mean((2, 3)))
        return KeypointHeatmaps(logits.float().contiguous(), visibility_logits.float())
