"""Body parameters from a person's crop: 2D keypoints first, which are then lifted to 3D."""

import torch
from torch import Tensor, nn

from par_train.models.body.keypoints import KeypointHeatmaps, KeypointNetwork
from par_train.models.body.pose_prior import build_rest_pose
from par_train.models.body.skinning import BODY_PARAMETER_COUNT, CAMERA_PARAMETER_COUNT
from par_train.schema import KEYPOINT_COUNT, Architecture

HEATMAP_SHARPNESS = 2  # keeps a second, weaker peak from biasing the mean position
HIDDEN_DIM = 320
BLOCK_COUNT = 3
INPUTS_PER_KEYPOINT = 7
# These bring the lifter's inputs to about unit range.
POSITION_GAIN = 3
DEVIATION_GAIN = 5
DEVIATION_OFFSET = 0.7
VISIBILITY_EPSILON = 1e-3
CAMERA_GAIN = 0.3
MAX_LOG_SCALE = 3


def compute_keypoint_features(heatmaps: KeypointHeatmaps, crop_scales: Tensor) -> Tensor:
    """Return [B, 17, 5]: each keypoint's position, standard deviation and visibility.

    `crop_scales` [B, 2] undoes the stretching of each crop.
    """
    positions = heatmaps.compute_moments(HEATMAP_SHARPNESS)[0] * crop_scales[:, None]
    deviations = heatmaps.compute_moments()[1] * crop_scales[:, None]
    visibility = heatmaps.visibility_logits.sigmoid()[..., None]
    return torch.cat([positions, deviations, visibility], -1)


def _build_residual_block() -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(HIDDEN_DIM),
        nn.Linear(HIDDEN_DIM, HIDDEN_DIM),
        nn.SiLU(),
        nn.Linear(HIDDEN_DIM, HIDDEN_DIM),
    )


class Lifter(nn.Module):
    """A residual MLP from 2D keypoints to the camera and the body's offset from its rest pose."""

    rest_pose: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.input_layer = nn.Linear(INPUTS_PER_KEYPOINT * KEYPOINT_COUNT, HIDDEN_DIM)
        self.blocks = nn.ModuleList(_build_residual_block() for _ in range(BLOCK_COUNT))
        self.output_layer = nn.Linear(HIDDEN_DIM, BODY_PARAMETER_COUNT)
        nn.init.normal_(self.output_layer.weight, std=0.003)
        nn.init.zeros_(self.output_layer.bias)
        self.register_buffer("rest_pose", build_rest_pose())

    def forward(self, keypoint_features: Tensor) -> Tensor:
        """Return parameters [B, 145], with the camera in the coordinates of the crop."""
        positions, deviations, visibility = keypoint_features.split([2, 2, 1], -1)
        centroid = (positions * visibility).sum(1) / (visibility.sum(1) + VISIBILITY_EPSILON)
        positions = POSITION_GAIN * (positions - centroid[:, None])
        deviations = DEVIATION_GAIN * deviations - DEVIATION_OFFSET
        inputs = torch.cat([positions, positions * visibility, deviations, 2 * visibility - 1], -1)

        hidden = self.input_layer(inputs.flatten(1).to(self.rest_pose.dtype))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        outputs = self.output_layer(hidden).float()

        scale = (CAMERA_GAIN * outputs[:, :1]).clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
        translation = centroid + CAMERA_GAIN * outputs[:, 1:CAMERA_PARAMETER_COUNT]
        pose_and_shape = self.rest_pose.float() + outputs[:, CAMERA_PARAMETER_COUNT:]
        return torch.cat([scale, translation, pose_and_shape], 1)


class BodyRegressor(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.keypoint_network = KeypointNetwork(architecture)
        self.lifter = Lifter()

    def forward(self, rgb: Tensor, crop_scales: Tensor) -> Tensor:
        keypoint_features = compute_keypoint_features(self.keypoint_network(rgb), crop_scales)
        parameters: Tensor = self.lifter(keypoint_features)
        return parameters
