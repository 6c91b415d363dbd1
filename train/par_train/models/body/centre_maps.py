"""Stage I of 3DMesh-GAR, which is ROMP: centre, camera and body maps from one pass over a frame."""

import timm
import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from par_train.models.body.pose_prior import build_rest_pose
from par_train.models.body.skinning import CAMERA_PARAMETER_COUNT
from par_train.models.detector.pyramid import InputNormalizer
from par_train.schema import Architecture

HEAD_CHANNELS = 64
UPSAMPLING_CHANNELS = (256, 128)  # followed by `Architecture.map_channels`
COORDINATE_CHANNELS = 2
SCALE_BASE = 1.1  # The camera head predicts the scale as a power of this.
INITIAL_CAMERA = (-10.0, 0.0, 0.0)  # the scale's exponent, x and y


def _build_head(input_channels: int, initial_output: Tensor) -> nn.Sequential:
    """Return a head of stride 2 whose output starts near `initial_output`."""
    output_layer = nn.Conv2d(HEAD_CHANNELS, len(initial_output), 1)
    nn.init.normal_(output_layer.weight, std=1e-3)
    output_layer.bias = nn.Parameter(initial_output)
    downsampling = nn.Sequential(
        nn.Conv2d(input_channels, HEAD_CHANNELS, 3, stride=2, padding=1),
        nn.BatchNorm2d(HEAD_CHANNELS),
        nn.ReLU(),
    )
    blocks = nn.Sequential(*(BasicBlock(HEAD_CHANNELS, HEAD_CHANNELS) for _ in range(2)))
    return nn.Sequential(downsampling, blocks, output_layer)


def _compute_coordinate_maps(features: Tensor) -> Tensor:
    """Return [B, 2, h, w]: the x and y of each cell of `features`, from -1 to 1."""
    rows, columns = (torch.ones_like(features[:, :1]).float().cumsum(axis) - 1 for axis in (2, 3))
    coordinates = [2 * indices / indices[:, :, -1:, -1:] - 1 for indices in (columns, rows)]
    return torch.cat(coordinates, 1).to(features.dtype)


class CentreMapNetwork(InputNormalizer):
    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__(architecture.trunk)
        self.trunk = timm.create_model(
            architecture.trunk, pretrained, features_only=True, out_indices=[4]
        )
        channels = self.trunk.feature_info.channels()[0]  # type: ignore[union-attr, operator]
        self.up = nn.Sequential()
        for output_channels in (*UPSAMPLING_CHANNELS, architecture.map_channels):
            self.up.append(nn.ConvTranspose2d(channels, output_channels, 4, 2, 1, bias=False))
            self.up.extend([nn.BatchNorm2d(output_channels), nn.ReLU()])
            channels = output_channels
        channels += COORDINATE_CHANNELS
        self.centre = _build_head(channels, torch.zeros(1))
        self.camera = _build_head(channels, torch.tensor(INITIAL_CAMERA))
        self.body = _build_head(channels, build_rest_pose())

    def compute_features(self, rgb: Tensor) -> Tensor:
        """Return a map at stride 4 for `rgb` [B, 3, H, W]. Its last two channels are x and y."""
        features = self.up(self.trunk(self.normalize(rgb))[0])
        return torch.cat([features, _compute_coordinate_maps(features)], 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Return the centre map [B, 1, h, w] and the parameter map [B, 145, h, w], at stride 8."""
        features = self.compute_features(rgb)
        camera = self.camera(features).float()
        exponent, translation = camera.split([1, CAMERA_PARAMETER_COUNT - 1], 1)
        parameters = torch.cat([SCALE_BASE**exponent, translation, self.body(features).float()], 1)
        return self.centre(features).float(), parameters
