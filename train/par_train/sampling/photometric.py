"""Photometric augmentation: the distortions of real cameras and scenes that move no box.

Each distortion takes and returns images [B, 3, H, W] with values from 0 to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_PIXEL_VALUE = 255

OCCLUDER_HALF_LENGTH_RANGE = (0.05, 0.4)  # of the image's side
OCCLUDER_HALF_WIDTH_RANGE = (0.004, 0.016)
OCCLUDER_BRIGHTNESS_RANGE = (0.05, 0.9)
OCCLUDER_TINT_RANGE = (-0.05, 0.05)
VERTICAL_OCCLUDER_PROBABILITY = 0.7
BLUR_RANGE = (-0.7, 1.0)  # A negative amount sharpens.
MOTION_BLUR_PIXELS = 5
HUE_SHIFT_RANGE = (-0.2, 0.2)
SATURATION_RANGE = (0.4, 1.5)
GREYSCALE_PROBABILITY = 0.08
CONTRAST_RANGE = (0.6, 1.3)
CONTRAST_PIVOT = 0.45
EXPOSURE_RANGE = (0.7, 1.3)
WHITE_BALANCE_RANGE = (0.92, 1.08)
GAMMA_RANGE = (0.7, 1.45)
MIN_GAMMA_INPUT = 1e-4
LOW_LIGHT_GAIN_RANGE = (0.2, 0.6)
NOISE_STD_RANGE = (0.0, 0.035)
JPEG_BLOCK_SIZE = 8
JPEG_STEP_RANGE = (0.015, 0.07)
JPEG_STEP_GROWTH = 0.6  # for each unit of spatial frequency
UNIT_RANGE = (0.0, 1.0)


def _sample_uniform(bounds: tuple[float, float], images: Tensor, *shape: int) -> Tensor:
    """Return values [B, *shape], by default [B, 1, 1, 1]."""
    return images.new_empty(len(images), *(shape or (1, 1, 1))).uniform_(*bounds)


def _add_occluder(images: Tensor) -> Tensor:
    """Draw a post or a rail in front of the scene."""
    y, x = (torch.arange(size, device=images.device) / size for size in images.shape[2:])
    y_distances = (y[:, None] - _sample_uniform(UNIT_RANGE, images)).abs()
    x_distances = (x - _sample_uniform(UNIT_RANGE, images)).abs()
    half_length = _sample_uniform(OCCLUDER_HALF_LENGTH_RANGE, images)
    half_width = _sample_uniform(OCCLUDER_HALF_WIDTH_RANGE, images)
    is_vertical = _sample_uniform(UNIT_RANGE, images) < VERTICAL_OCCLUDER_PROBABILITY
    in_rows = y_distances < half_length.where(is_vertical, half_width)
    in_columns = x_distances < half_width.where(is_vertical, half_length)
    brightness = _sample_uniform(OCCLUDER_BRIGHTNESS_RANGE, images)
    colour = brightness + _sample_uniform(OCCLUDER_TINT_RANGE, images, 3, 1, 1)
    return torch.where(in_rows & in_columns, colour, images)


def _blur_or_sharpen(images: Tensor) -> Tensor:
    blurred = functional.avg_pool2d(images, 3, 1, 1)
    return images.lerp(blurred, _sample_uniform(BLUR_RANGE, images))


def _add_motion_blur(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, (1, MOTION_BLUR_PIXELS), 1, (0, MOTION_BLUR_PIXELS // 2))


def _jitter_colour(images: Tensor) -> Tensor:
    """Change hue, saturation, contrast, exposure and white balance, as one affine map."""
    identity = torch.eye(3, dtype=images.dtype, device=images.device)
    hue_matrix = identity.lerp(identity.roll(1, 0), _sample_uniform(HUE_SHIFT_RANGE, images, 1, 1))
    saturation = _sample_uniform(SATURATION_RANGE, images, 1, 1)
    saturation *= _sample_uniform(UNIT_RANGE, images, 1, 1) > GREYSCALE_PROBABILITY
    contrast = _sample_uniform(CONTRAST_RANGE, images, 1, 1)
    exposure = _sample_uniform(EXPOSURE_RANGE, images, 1, 1)
    gain = exposure * _sample_uniform(WHITE_BALANCE_RANGE, images, 3, 1)
    matrix = hue_matrix.mean(1, keepdim=True).lerp(hue_matrix, saturation) * contrast * gain
    offset = CONTRAST_PIVOT * (1 - contrast) * gain
    return torch.baddbmm(offset, matrix, images.flatten(2)).clamp_(0, 1).view(images.shape)


def _adjust_gamma(images: Tensor) -> Tensor:
    log_values = images.clamp(min=MIN_GAMMA_INPUT).log_()
    return log_values.mul_(_sample_uniform(GAMMA_RANGE, images)).exp_()


def _reduce_brightness(images: Tensor) -> Tensor:
    return images * _sample_uniform(LOW_LIGHT_GAIN_RANGE, images)


def _add_noise(images: Tensor) -> Tensor:
    return images + torch.randn_like(images) * _sample_uniform(NOISE_STD_RANGE, images)


def _add_jpeg_artefacts(images: Tensor) -> Tensor:
    """Quantize each block's cosine transform, with a larger step at higher frequencies."""
    indices = torch.arange(JPEG_BLOCK_SIZE, dtype=images.dtype, device=images.device)
    cosines = torch.cos(indices[:, None] * (indices + 0.5) * math.pi / JPEG_BLOCK_SIZE)
    basis = torch.kron(functional.normalize(cosines), functional.normalize(cosines))
    frequencies = (indices[:, None] + indices).view(-1, 1)
    steps = _sample_uniform(JPEG_STEP_RANGE, images) * (1 + JPEG_STEP_GROWTH * frequencies)
    blocks = functional.pixel_unshuffle(images[:, :, None], JPEG_BLOCK_SIZE)
    coefficients = (basis @ blocks.flatten(3) / steps).round() * steps
    quantized_blocks = (basis.T @ coefficients).reshape(blocks.shape)
    return functional.pixel_shuffle(quantized_blocks, JPEG_BLOCK_SIZE)[:, :, 0]


DISTORTION_PROBABILITIES = (
    (_add_occluder, 0.3),
    (_blur_or_sharpen, 0.4),
    (_add_motion_blur, 0.06),
    (_jitter_colour, 1),
    (_adjust_gamma, 0.4),
    (_reduce_brightness, 0.1),
    (_add_noise, 0.2),
    (_add_jpeg_artefacts, 0.2),
)


def apply_photometric_distortion(rgb: Tensor) -> Tensor:
    """Distort `rgb` [B, 3, H, W], from 0 to 255, using torch's global random state.

    H and W are multiples of 8.
    """
    images = rgb.contiguous() / MAX_PIXEL_VALUE
    for distort, probability in DISTORTION_PROBABILITIES:
        # Selecting on the host, with a non-blocking copy, avoids waiting for the device.
        indices = (torch.rand(len(images)) < probability).nonzero()[:, 0]
        if len(indices) == len(images):
            images = distort(images)
        elif len(indices):
            indices = indices.to(images.device, non_blocking=True)
            images.index_copy_(0, indices, distort(images.index_select(0, indices)))
    images = images.clamp_(0, 1).mul_(MAX_PIXEL_VALUE)
    return images.contiguous(memory_format=torch.channels_last)
