"""Mosaics of four images for the detector, rendered and augmented on the training device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from par_train.models import compute_area, split_boxes
from par_train.sampling.image_cache import (
    BORDER,
    MAX_PEOPLE_PER_IMAGE,
    ImageCache,
    ImageShard,
    PersonLabels,
    get_cached_size,
)
from par_train.sampling.photometric import apply_photometric_distortion
from par_train.schema import MIRRORED_KEYPOINTS, AnnotatedImage

TILE_COUNT = 4  # top left, top right, bottom left, bottom right
SPLIT_RANGE = (0.3, 0.7)  # of the crop's side
MIN_TILE_COVERAGE = 0.7  # of a tile's width and height, by its image
MAX_LOG_STRETCH = 0.12
MIRROR_PROBABILITY = 0.5
MAX_TILT = math.radians(15)
MODEL_LABELLED_WEIGHT = 0.5

MAX_PEOPLE_PER_CROP = 2 * MAX_PEOPLE_PER_IMAGE
# A box that is smaller or more truncated is ignored.
MIN_VISIBLE_FRACTION = 0.3
MIN_BOX_SIDE = 3
MIN_BOX_AREA = 50
MIN_ACTION_VISIBLE_FRACTION = 0.7
MIN_FULL_AREA = 1e-6  # of a divisor
PERSON_PRIORITY = 1e6  # exceeds any area, so that people sort before ignored boxes


@dataclass(frozen=True)
class MosaicConfig:
    scale_range: tuple[float, float] = (0.35, 1.4)
    single_image_probability: float = 0.25  # so that people who fill the frame occur too
    tilt_probability: float = 0.0  # of a rotation by up to `MAX_TILT`
    rotation_probability: float = 0.0  # of a rotation by any angle, as in an overhead view
    # A source's sampling weight is its total area to this power.
    source_weight_exponent: float = 0.5
    action_labelled_weight: float = 3.0


class MosaicBatch(NamedTuple):
    rgb: Tensor  # [B, 3, S, S] from 0 to 255
    boxes: Tensor  # [B, M, 4] in pixels; people come first, the largest first
    is_person: Tensor  # [B, M]
    ignore: Tensor  # [B, M]
    keypoints: Tensor  # [B, M, 17, 3]
    image_class: Tensor  # [B, M] index, or -1
    action_labels: Tensor  # [B, M, visual actions]; NaN for someone truncated or rotated

    def keep_first_boxes(self, count: int) -> MosaicBatch:
        return MosaicBatch(self.rgb, *(labels[:, :count] for labels in self[1:]))


class _Views(NamedTuple):
    """Each tile's image, which is scaled and then rotated about its centre."""

    image_indices: Tensor  # [B, 4]
    sizes: Tensor  # [B, 4, 2] of the images
    scales: Tensor  # [B, 4, 2]; a negative x mirrors the image
    angles: Tensor  # [B, 4]
    centres: Tensor  # [B, 4, 2] of the images, in the crop
    tile_starts: Tensor  # [B, 4, 2]
    tile_ends: Tensor  # [B, 4, 2]


def _compute_sampling_weights(source: Sequence[AnnotatedImage], config: MosaicConfig) -> Tensor:
    weights = []
    for image in source:
        weight = float(math.prod(get_cached_size(image)))
        weight *= MODEL_LABELLED_WEIGHT if image.is_model_labelled else 1
        weight *= config.action_labelled_weight if image.has_action_labels else 1
        weights.append(weight)
    total_weight = max(sum(weights), 1)
    return torch.tensor(weights) / float(total_weight ** (1 - config.source_weight_exponent))


def _rotate_vectors(x: Tensor, y: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor]:
    return cosines * x - sines * y, sines * x + cosines * y


def _interpolate_pixels(
    pixels: Tensor, offsets: Tensor, widths: Tensor, heights: Tensor, x: Tensor, y: Tensor
) -> Tensor:
    """Sample cached images bilinearly at `x` and `y` [B, S, S]. Return [B, S, S, 3].

    The images' `widths` and `heights` include their borders.
    """
    left = x.floor().clamp(min=0).minimum(widths - 2)
    top = y.floor().clamp(min=0).minimum(heights - 2)
    x_weights = (x - left).clamp(0, 1).view(-1, 1)
    y_weights = (y - top).clamp(0, 1).view(-1, 1)
    top_indices = (offsets + (top * widths + left).long()).flatten()
    rows = []
    for indices in (top_indices, top_indices + widths.long().flatten()):
        left_pixels = pixels.index_select(0, indices).float()
        right_pixels = pixels.index_select(0, indices + 1).float()
        rows.append(left_pixels.lerp(right_pixels, x_weights))
    return rows[0].lerp(rows[1], y_weights).view(*x.shape, 3)


def _render_views(pixels: Tensor, pixel_offsets: Tensor, views: _Views, crop_size: int) -> Tensor:
    """Return the mosaics [B, 3, S, S]. `pixel_offsets` [B, 4] locate their images in `pixels`."""
    coordinates = torch.arange(crop_size, device=pixels.device) + 0.5
    split_x, split_y = views.tile_ends[:, 0, :, None, None].unbind(1)
    is_left = coordinates < split_x
    is_top = coordinates[:, None] < split_y

    def expand_tiles(values: Tensor) -> Tensor:
        """From a value for each tile [B, 4] to one for each pixel [B, S, S]."""
        top_left, top_right, bottom_left, bottom_right = values[..., None, None].unbind(1)
        top, bottom = top_left.where(is_left, top_right), bottom_left.where(is_left, bottom_right)
        return top.where(is_top, bottom)

    centre_x, centre_y = map(expand_tiles, views.centres.unbind(-1))
    scale_x, scale_y = map(expand_tiles, views.scales.unbind(-1))
    widths, heights = map(expand_tiles, (views.sizes + 2 * BORDER).unbind(-1))
    cosines, sines = expand_tiles(views.angles.cos()), expand_tiles(-views.angles.sin())
    x, y = _rotate_vectors(coordinates - centre_x, coordinates[:, None] - centre_y, cosines, sines)
    x = x / scale_x + (widths - 1) / 2
    y = y / scale_y + (heights - 1) / 2
    rgb = _interpolate_pixels(pixels, expand_tiles(pixel_offsets), widths, heights, x, y)
    # On a GPU, augmentation is limited by memory bandwidth.
    return rgb.permute(0, 3, 1, 2).to(torch.float16 if rgb.is_cuda else torch.float32).contiguous()


def _transform_points(points: Tensor, views: _Views) -> Tensor:
    """Map `points` [B, 4, N, K, 2] from image pixels to crop pixels."""
    offsets = (points - views.sizes[:, :, None, None] / 2) * views.scales[:, :, None, None]
    angles = views.angles[:, :, None, None]
    rotated = _rotate_vectors(offsets[..., 0], offsets[..., 1], angles.cos(), angles.sin())
    return torch.stack(rotated, -1) + views.centres[:, :, None, None]


def _transform_boxes(boxes: Tensor, views: _Views) -> Tensor:
    """Map `boxes` [B, 4, N, 4] to the crop.

    A rotated box bounds the inscribed ellipse, which fits a person better than the corners would.
    """
    corners, sizes = split_boxes(boxes)
    centres = _transform_points((corners + sizes / 2)[..., None, :], views)[..., 0, :]
    radii = sizes / 2 * views.scales[:, :, None]
    angles = views.angles[:, :, None, None]
    half_extents = torch.hypot(radii * angles.cos(), radii.flip(-1) * angles.sin())
    return torch.cat([centres - half_extents, centres + half_extents], -1)


def _transform_keypoints(keypoints: Tensor, views: _Views, mirrored_order: Tensor) -> Tensor:
    """Map `keypoints` [B, 4, N, 17, 3] to the crop. Those outside their tile become unlabelled."""
    is_mirrored = views.scales[:, :, None, None, :1] < 0
    keypoints = torch.where(is_mirrored, keypoints[..., mirrored_order, :], keypoints)
    points = _transform_points(keypoints[..., :2], views)
    starts, ends = views.tile_starts[:, :, None, None], views.tile_ends[:, :, None, None]
    is_inside = ((points > starts) & (points < ends)).all(-1, keepdim=True)
    return torch.cat([points, is_inside & (keypoints[..., 2:] > 0)], -1)


def _transform_labels(labels: PersonLabels, views: _Views, mirrored_order: Tensor) -> list[Tensor]:
    """Return the fields of `MosaicBatch` after `rgb`, for `labels` [B, 4, N]."""
    full_boxes = _transform_boxes(labels.boxes, views)
    starts, ends = views.tile_starts.repeat(1, 1, 2), views.tile_ends.repeat(1, 1, 2)
    boxes = full_boxes.clamp(starts[:, :, None], ends[:, :, None])
    areas = compute_area(boxes)
    visible_fractions = areas / compute_area(full_boxes).clamp(min=MIN_FULL_AREA)
    is_large_enough = (split_boxes(boxes)[1].amin(-1) > MIN_BOX_SIDE) & (areas > MIN_BOX_AREA)
    is_person = is_large_enough & (visible_fractions > MIN_VISIBLE_FRACTION) & ~labels.ignore
    is_upright = views.angles[..., None].abs() <= MAX_TILT
    shows_action = is_person & is_upright & (visible_fractions > MIN_ACTION_VISIBLE_FRACTION)
    fields = (
        boxes,
        is_person,
        (areas > 0) & ~is_person,
        _transform_keypoints(labels.keypoints, views, mirrored_order),
        labels.image_class.where(is_upright, -1),
        labels.action_labels.where(shows_action[..., None], torch.nan),
    )
    order = (areas + PERSON_PRIORITY * is_person).flatten(1).topk(MAX_PEOPLE_PER_CROP).indices
    crop_indices = torch.arange(len(order), device=order.device)[:, None]
    return [field.flatten(1, 2)[crop_indices, order] for field in fields]


class MosaicSampler:
    """Joins random views of four images into each crop."""

    def __init__(
        self,
        sources: Sequence[Sequence[AnnotatedImage]],
        device: torch.device,
        config: MosaicConfig | None = None,
        compile_rendering: bool = False,
    ) -> None:
        self._config = config or MosaicConfig()
        self._device = device
        images = [image for source in sources for image in source]
        weights = torch.cat([_compute_sampling_weights(source, self._config) for source in sources])
        self._cache = ImageCache(images, weights, device)
        self.image_classes = self._cache.image_classes
        self._mirrored_order = torch.tensor(MIRRORED_KEYPOINTS, device=device)
        self._render_views = torch.compile(_render_views) if compile_rendering else _render_views

    def _sample_uniform(self, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(shape, device=self._device).uniform_(low, high)

    def _sample_tiles(self, batch_size: int, crop_size: int) -> tuple[Tensor, Tensor]:
        """Return the tiles' top left and bottom right corners, each [B, 4, 2]."""
        splits = self._sample_uniform(batch_size, 2, low=SPLIT_RANGE[0], high=SPLIT_RANGE[1])
        is_single_image = (
            self._sample_uniform(batch_size, 1) < self._config.single_image_probability
        )
        splits = torch.where(is_single_image, crop_size, (splits * crop_size).round())[:, None]
        tiles = torch.arange(TILE_COUNT, device=self._device)
        is_after_split = torch.stack([tiles % 2, tiles // 2], -1).bool()
        return torch.where(is_after_split, splits, 0), torch.where(
            is_after_split, crop_size, splits
        )

    def _sample_angles(self, batch_size: int) -> Tensor:
        config = self._config
        if not config.tilt_probability and not config.rotation_probability:
            return torch.zeros(batch_size, TILE_COUNT, device=self._device)
        choices = self._sample_uniform(batch_size, TILE_COUNT)
        max_angles = MAX_TILT * (choices > 1 - config.tilt_probability)
        max_angles = max_angles.where(choices >= config.rotation_probability, math.pi)
        return max_angles * self._sample_uniform(batch_size, TILE_COUNT, low=-1)

    def _sample_views(self, shard: ImageShard, batch_size: int, crop_size: int) -> _Views:
        shape = batch_size, TILE_COUNT
        tile_starts, tile_ends = self._sample_tiles(batch_size, crop_size)
        tile_sizes = tile_ends - tile_starts
        image_indices = torch.searchsorted(shard.cumulative_weights, self._sample_uniform(*shape))
        image_indices = image_indices.clamp(max=len(shard.sizes) - 1)
        sizes = shard.sizes[image_indices].float()

        min_log_scale, max_log_scale = map(math.log, self._config.scale_range)
        scales = self._sample_uniform(*shape, 1, low=min_log_scale, high=max_log_scale).exp()
        scales = scales.maximum(MIN_TILE_COVERAGE * (tile_sizes / sizes).amax(-1, keepdim=True))
        stretches = self._sample_uniform(*shape, 2, low=-MAX_LOG_STRETCH, high=MAX_LOG_STRETCH)
        scales = scales * stretches.exp()
        scaled_sizes = sizes * scales
        # The mean of two uniform values favours the middle of the image.
        alignments = (self._sample_uniform(*shape, 2) + self._sample_uniform(*shape, 2)) / 2
        centres = tile_starts + (tile_sizes - scaled_sizes) * alignments + scaled_sizes / 2
        is_mirrored = self._sample_uniform(*shape) < MIRROR_PROBABILITY
        scales[..., 0] *= 1 - 2 * is_mirrored
        angles = self._sample_angles(batch_size)
        return _Views(image_indices, sizes, scales, angles, centres, tile_starts, tile_ends)

    def sample(self, step: int, batch_size: int, crop_size: int) -> MosaicBatch:
        """Return the batch of `step`, using torch's global random state."""
        shard = self._cache.get_shard(step * batch_size * TILE_COUNT)
        views = self._sample_views(shard, batch_size, crop_size)
        pixel_offsets = shard.pixel_offsets[views.image_indices]
        rgb = self._render_views(shard.pixels, pixel_offsets, views, crop_size)
        labels = _transform_labels(
            shard.get_labels(views.image_indices), views, self._mirrored_order
        )
        return MosaicBatch(apply_photometric_distortion(rgb), *labels)
