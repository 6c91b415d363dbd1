"""Dense detection heads: a score and a box for each cell of a map."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from par_train.models.detector.pyramid import build_conv_block, build_separable_block

MAP_STRIDE = 8  # of the finest level
LEVEL_STRIDES = (8, 16, 32)
MAX_LOG_DISTANCE = 7
PREDICTOR_WEIGHT_STD = 0.01
INITIAL_SCORE_LOGIT = -4.0
INITIAL_LOG_DISTANCES = (0.5, 1.3, 0.5, 1.3)  # in the level's own cells: an upright person
INITIAL_CONTEXT_GAIN = 0.1  # small, so that a trained pyramid's input barely changes


class LevelPrediction(NamedTuple):
    """One level's output. Distances are in units of `MAP_STRIDE` pixels at every level."""

    score_logits: Tensor  # [B, 1, h, w]
    log_distances: Tensor  # [B, 4, h, w] from the cell's centre to the left, top, right and bottom
    # [B, 1, h, w] for the box's IoU, if `score_logits` only say that a person is centred there
    quality_logits: Tensor | None = None

    def compute_scores(self) -> Tensor:
        scores = self.score_logits.sigmoid()
        if self.quality_logits is None:
            return scores
        return (scores * self.quality_logits.sigmoid()).sqrt()


def decode_distances(log_distances: Tensor) -> Tensor:
    return log_distances.clamp(max=MAX_LOG_DISTANCE).exp()


def decode_boxes(log_distances: Tensor, stride: int) -> Tensor:
    """Return boxes [B, h, w, 4] in input pixels, for `log_distances` [B, 4, h, w] at `stride`."""
    y, x = (torch.arange(size, device=log_distances.device) for size in log_distances.shape[2:])
    centres = (torch.stack(torch.meshgrid(x, y, indexing="xy"), -1) + 0.5) * stride
    distances = decode_distances(log_distances.permute(0, 2, 3, 1)) * MAP_STRIDE
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


class _Predictor(nn.Conv2d):
    def __init__(self, channels: int, initial_bias: list[float]) -> None:
        super().__init__(channels, len(initial_bias), 1)
        nn.init.normal_(self.weight, std=PREDICTOR_WEIGHT_STD)
        self.bias = nn.Parameter(torch.tensor(initial_bias))


class CentreHead(_Predictor):
    """A centre heatmap, box quality and boxes, all at stride 8."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, [INITIAL_SCORE_LOGIT, 0.0, *INITIAL_LOG_DISTANCES])

    def predict(self, levels: list[Tensor]) -> list[LevelPrediction]:
        centre_logits, quality_logits, log_distances = self(levels[0]).float().split([1, 1, 4], 1)
        return [LevelPrediction(centre_logits, log_distances, quality_logits)]


class MultiScaleHead(nn.Module):
    """IoU-aware scores and boxes at each of `LEVEL_STRIDES`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        coarse_towers = (build_conv_block(channels, channels, 3) for _ in LEVEL_STRIDES[1:])
        self.towers = nn.ModuleList([build_separable_block(channels, 3), *coarse_towers])
        self.predictors = nn.ModuleList()
        for stride in LEVEL_STRIDES:
            log_cell_size = math.log(stride / MAP_STRIDE)
            log_distances = [distance + log_cell_size for distance in INITIAL_LOG_DISTANCES]
            self.predictors.append(_Predictor(channels, [INITIAL_SCORE_LOGIT, *log_distances]))

    def predict(self, levels: list[Tensor]) -> list[LevelPrediction]:
        predictions = []
        for tower, predictor, level in zip(self.towers, self.predictors, levels, strict=True):
            features = tower(level)
            # In bf16, one step of a large log distance would move a box's edge by pixels.
            with torch.autocast(features.device.type, enabled=False):
                outputs = predictor(features.to(predictor.get_parameter("weight").dtype))
            predictions.append(LevelPrediction(*outputs.float().split([1, 4], 1)))
        return predictions


class ContextBlock(nn.Module):
    """A residual convolution that enlarges the receptive field of the trunk's coarsest map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.residual = build_conv_block(channels, channels, 3)
        nn.init.constant_(self.residual.get_parameter("1.weight"), INITIAL_CONTEXT_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = features + self.residual(features)
        return output
