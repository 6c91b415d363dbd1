"""The network from pixels to dense detections, appearance embeddings and visual actions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from par_train.models.detector.heads import (
    CentreHead,
    ContextBlock,
    LevelPrediction,
    MultiScaleHead,
)
from par_train.models.detector.ops import compute_cell_size, roi_align, split_boxes
from par_train.models.detector.pyramid import FeaturePyramid, build_conv_block
from par_train.models.layers import build_mlp
from par_train.schema import VISUAL_POSTURES, Architecture

# `VisualActionHead` encodes a box's sides as log(max(cells, MIN_SIDE_CELLS) / TYPICAL_SIDE_CELLS).
MIN_SIDE_CELLS = 0.1
TYPICAL_SIDE_CELLS = math.exp(2)


class DetectorMaps(NamedTuple):
    predictions: list[LevelPrediction]  # from the finest level
    features: Tensor  # [B, C, h, w] at stride 8
    coarse_trunk_maps: list[Tensor]  # at strides 16 and 32


class VisualActionHead(nn.Module):
    """Classifies a person's actions from their embedding and from the trunk's coarse maps."""

    PROJECTION_CHANNELS = (48, 96)
    ROI_SIZES = ((4, 3), (3, 2))
    BOX_FEATURE_COUNT = 2
    HIDDEN_DIM = 160
    INPUT_DROPOUT = 0.15
    HIDDEN_DROPOUT = 0.2

    def __init__(self, trunk_channels: list[int], embedding_size: int, class_count: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            map(build_conv_block, trunk_channels, self.PROJECTION_CHANNELS, strict=True)
        )
        sample_count = sum(
            channels * math.prod(roi_size)
            for channels, roi_size in zip(self.PROJECTION_CHANNELS, self.ROI_SIZES, strict=True)
        )
        input_dim = embedding_size + self.BOX_FEATURE_COUNT + sample_count
        self.classify = build_mlp(
            input_dim, self.HIDDEN_DIM, class_count, dropout=self.HIDDEN_DROPOUT
        )

    def forward(self, maps: DetectorMaps, boxes: Tensor, appearance: Tensor) -> Tensor:
        """Return logits [B, N, classes] for `boxes` [B, N, 4] in fractions of the input."""
        _, sizes = split_boxes(boxes)
        relative_sizes = sizes / (TYPICAL_SIDE_CELLS * compute_cell_size(maps.features))
        log_sizes = relative_sizes.clamp(min=MIN_SIDE_CELLS / TYPICAL_SIDE_CELLS).log()
        features = [appearance.float(), log_sizes]
        levels = zip(self.projections, maps.coarse_trunk_maps, self.ROI_SIZES, strict=True)
        for projection, trunk_map, roi_size in levels:
            features.append(roi_align(projection(trunk_map).float(), boxes, roi_size))
        inputs = torch.cat(features, -1).to(appearance.dtype)
        inputs = functional.dropout(inputs, self.INPUT_DROPOUT, self.training)
        logits: Tensor = self.classify(inputs)
        return logits.float()


def split_postures(values: Tensor) -> tuple[Tensor, Tensor]:
    """Split `values` [..., visual actions] into the exclusive postures and the other actions."""
    posture_count = len(VISUAL_POSTURES)
    postures, others = values.split([posture_count, values.shape[-1] - posture_count], -1)
    return postures, others


def compute_visual_action_probabilities(logits: Tensor) -> Tensor:
    postures, others = split_postures(logits)
    return torch.cat([postures.softmax(-1), others.sigmoid()], -1)


class Backbone(FeaturePyramid):
    def __init__(
        self, architecture: Architecture, embedding_size: int, pretrained: bool = False
    ) -> None:
        super().__init__(architecture, pretrained)
        self.embedding_size = embedding_size
        channels = architecture.pyramid_channels
        self.context: nn.Module = nn.Identity()
        self.head: CentreHead | MultiScaleHead
        if architecture.multi_scale:
            self.context = ContextBlock(self.trunk_channels[-1])
            self.head = MultiScaleHead(channels)
        elif channels:
            self.head = CentreHead(channels)
        sample_count = (channels or sum(self.trunk_channels)) * math.prod(architecture.roi_size)
        self.embed = nn.Sequential(
            nn.Linear(sample_count, embedding_size),
            nn.LayerNorm(embedding_size),
            nn.Identity() if channels else nn.ReLU(),
        )
        self.visual_action_head: VisualActionHead | None = None
        if architecture.visual_action_count:
            self.visual_action_head = VisualActionHead(
                self.trunk_channels[1:], embedding_size, architecture.visual_action_count
            )
        self.train()

    def compute_trunk_maps(self, rgb: Tensor) -> list[Tensor]:
        *finer_maps, coarsest_map = super().compute_trunk_maps(rgb)
        return [*finer_maps, self.context(coarsest_map)]

    def forward(self, rgb: Tensor) -> DetectorMaps:
        trunk_maps = self.compute_trunk_maps(rgb)
        levels = self.compute_pyramid_levels(trunk_maps)
        return DetectorMaps(self.head.predict(levels), levels[0], trunk_maps[1:])

    def compute_appearance(self, features: Tensor, boxes: Tensor) -> Tensor:
        """Return embeddings [B, N, D] for `boxes` [B, N, 4] in fractions of the input."""
        # fp16 is too coarse for the sampling grid.
        samples = roi_align(features.float(), boxes, self.architecture.roi_size)
        embeddings: Tensor = self.embed(samples.to(self.mean.dtype))
        return embeddings
