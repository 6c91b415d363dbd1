"""A timm trunk, and a small top-down feature pyramid."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from par_train.schema import Architecture

# Inception's convolutions are unpadded. With this padding its map covers the image cell for cell.
INCEPTION_PADDING = (10, 9, 10, 9)
MAX_PIXEL_VALUE = 255
DUMMY_INPUT_SHAPE = (1, 3, 96, 96)


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 1, groups: int = 1
) -> nn.Sequential:
    padding = kernel_size // 2
    return nn.Sequential(
        nn.Conv2d(
            in_channels, out_channels, kernel_size, padding=padding, groups=groups, bias=False
        ),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(),
    )


def build_separable_block(channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        build_conv_block(channels, channels, kernel_size, groups=channels),
        build_conv_block(channels, channels),
    )


class InputNormalizer(nn.Module):
    """Maps pixel values from [0, 255] to the range that a timm trunk was trained on."""

    mean: Tensor
    gain: Tensor

    def __init__(self, trunk: str) -> None:
        super().__init__()
        config = timm.get_pretrained_cfg(trunk)
        assert config is not None
        mean = MAX_PIXEL_VALUE * torch.tensor(config.mean)
        standard_deviation = MAX_PIXEL_VALUE * torch.tensor(config.std)
        self.register_buffer("mean", mean.view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / standard_deviation.view(1, 3, 1, 1))

    def normalize(self, rgb: Tensor) -> Tensor:
        return (rgb - self.mean) * self.gain


class FeaturePyramid(InputNormalizer):
    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__(architecture.trunk)
        self.architecture = architecture
        channels = architecture.pyramid_channels
        out_indices = (2, 3, 4) if channels else (2, 3)
        self.trunk = timm.create_model(
            architecture.trunk, pretrained, features_only=True, out_indices=out_indices
        )
        if architecture.trunk.startswith("mobilenetv4"):
            # Its last block only widens the map for the ImageNet classifier.
            self.trunk.get_submodule("blocks")[-1] = nn.Identity()  # type: ignore[operator]
        with torch.no_grad():
            trunk_maps = self.trunk.eval()(torch.zeros(DUMMY_INPUT_SHAPE))
        self.trunk_channels = [trunk_map.shape[1] for trunk_map in trunk_maps]
        if channels:
            self.lateral = nn.ModuleList(
                build_conv_block(count, channels) for count in self.trunk_channels
            )
            # Full convolutions are cheap on the two coarse levels, and expensive on the finest.
            finest = nn.Sequential(
                build_separable_block(channels, 5), build_separable_block(channels, 3)
            )
            coarse = (build_conv_block(channels, channels, 3) for _ in self.trunk_channels[1:])
            self.blend = nn.ModuleList([finest, *coarse])

    def compute_features(self, rgb: Tensor) -> Tensor:
        """Return the map at stride 8 for `rgb` [B, 3, H, W], with H and W multiples of 32."""
        trunk_maps = self.compute_trunk_maps(rgb)
        if self.architecture.pyramid_channels:
            return self.compute_pyramid_levels(trunk_maps)[0]
        fine, coarse = trunk_maps
        upsampled = functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return torch.cat([fine, upsampled], 1)

    def compute_trunk_maps(self, rgb: Tensor) -> list[Tensor]:
        """Return the maps at strides 8, 16 and, if there is a pyramid, 32."""
        normalized = self.normalize(rgb)
        if self.architecture.trunk.startswith("inception"):
            normalized = functional.pad(normalized, INCEPTION_PADDING)
        return list(self.trunk(normalized))

    def compute_pyramid_levels(self, trunk_maps: list[Tensor]) -> list[Tensor]:
        """Return the maps at strides 8, 16 and 32."""
        levels = [self.blend[2](self.lateral[2](trunk_maps[2]))]
        for index in (1, 0):
            upsampled = functional.interpolate(levels[0], scale_factor=2.0)
            lateral = self.lateral[index](trunk_maps[index])
            levels.insert(0, self.blend[index](lateral + upsampled))
        return levels
