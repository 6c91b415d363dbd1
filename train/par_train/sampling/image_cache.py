"""Decoded images and their labels on the training device, streamed in shards if they do not fit."""

import itertools
import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from par_runtime.core import Array, InputError, Size
from par_train.datasets import load_annotated_image
from par_train.schema import KEYPOINT_COUNT, VISUAL_ACTIONS, AnnotatedImage

MAX_CACHED_SIDE = 512  # pixels: at most 0.8 MB an image
BORDER = 1  # black pixels around each cached image, to which sampling clamps
MAX_PEOPLE_PER_IMAGE = 40
HOST_CACHE_BYTES = 2 * 2**30
GPU_CACHE_FRACTION = 0.5  # of the GPU's memory
CACHED_SHARDS = 2  # the one in use, and the next
DRAWS_PER_IMAGE = 8  # on average, before a shard is replaced
IMAGES_PER_COPY = 64  # to the device


class PersonLabels(NamedTuple):
    """Coordinates are in pixels. Each field has the same leading dimensions."""

    boxes: Tensor  # [..., 4]
    ignore: Tensor
    keypoints: Tensor  # [..., 17, 3]
    image_class: Tensor  # an index, for an image's largest person, or else -1
    action_labels: Tensor  # [..., visual actions]


class ImageShard(NamedTuple):
    pixels: Tensor  # [P, 3] RGB uint8: the rows of each image in turn, with its border
    pixel_offsets: Tensor  # [N] index of each image's first pixel
    sizes: Tensor  # [N, 2] width and height, without the border
    cumulative_weights: Tensor  # [N], ending in 1
    people: PersonLabels  # of each image in turn, after one row of padding
    person_offsets: Tensor  # [N]
    person_counts: Tensor  # [N]

    def get_labels(self, image_indices: Tensor) -> PersonLabels:
        """Return labels [*image_indices.shape, MAX_PEOPLE_PER_IMAGE], padded with empty boxes."""
        ranks = torch.arange(MAX_PEOPLE_PER_IMAGE, device=image_indices.device)
        rows = self.person_offsets[image_indices][..., None] + ranks
        rows = rows * (ranks < self.person_counts[image_indices][..., None])
        return PersonLabels(*(field[rows] for field in self.people))


def get_cached_size(image: AnnotatedImage) -> Size:
    scale = min(1, MAX_CACHED_SIDE / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    return width, height


def _count_cached_pixels(image: AnnotatedImage) -> int:
    return math.prod(side + 2 * BORDER for side in get_cached_size(image))


def _decode_pixels(image: AnnotatedImage) -> Array:
    rgb = cv2.cvtColor(load_annotated_image(image, get_cached_size(image)), cv2.COLOR_BGR2RGB)
    padded: Array = cv2.copyMakeBorder(rgb, BORDER, BORDER, BORDER, BORDER, cv2.BORDER_CONSTANT)
    return padded.reshape(-1, 3)


def _load_pixels(images: Sequence[AnnotatedImage], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return `ImageShard.pixels` and `ImageShard.pixel_offsets`."""
    offsets = [0, *itertools.accumulate(map(_count_cached_pixels, images))]
    pixels = torch.empty(offsets[-1], 3, dtype=torch.uint8, device=device)

    def load_chunk(start: int) -> None:
        end = min(start + IMAGES_PER_COPY, len(images))
        chunk = np.concatenate([_decode_pixels(image) for image in images[start:end]])
        pixels[offsets[start] : offsets[end]] = torch.from_numpy(chunk)

    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        list(executor.map(load_chunk, range(0, len(images), IMAGES_PER_COPY)))
    return pixels, torch.tensor(offsets[:-1], device=device)


def _concatenate_rows(padding: Array, tables: list[Array]) -> Tensor:
    rows = [padding[None], *(table[:MAX_PEOPLE_PER_IMAGE] for table in tables)]
    return torch.from_numpy(np.concatenate(rows, dtype=np.float32))


def _load_shard(
    images: Sequence[AnnotatedImage],
    weights: Tensor,
    image_classes: list[str],
    device: torch.device,
) -> ImageShard:
    sizes = torch.tensor([get_cached_size(image) for image in images])
    person_counts = torch.tensor([min(len(image.boxes), MAX_PEOPLE_PER_IMAGE) for image in images])
    person_offsets = 1 + person_counts.cumsum(0) - person_counts
    boxes = _concatenate_rows(np.zeros(4), [image.boxes for image in images])
    ignore = _concatenate_rows(np.zeros(()), [image.ignore for image in images]).bool()
    keypoints = _concatenate_rows(
        np.zeros((KEYPOINT_COUNT, 3)), [image.keypoints for image in images]
    )
    action_labels = _concatenate_rows(
        np.full(len(VISUAL_ACTIONS), np.nan), [image.action_labels for image in images]
    )
    image_sizes = sizes.repeat_interleave(person_counts, 0)
    boxes[1:] *= image_sizes.repeat(1, 2)
    keypoints[1:, :, :2] *= image_sizes[:, None]
    image_class = torch.full((len(boxes),), -1)
    for image, offset in zip(images, person_offsets.tolist(), strict=True):
        if image.action and len(image.boxes):
            image_class[offset] = image_classes.index(image.action)
    people = (boxes, ignore, keypoints, image_class, action_labels)
    return ImageShard(
        *_load_pixels(images, device),
        sizes=sizes.to(device),
        cumulative_weights=(weights.cumsum(0) / weights.sum()).to(device),
        people=PersonLabels(*(field.to(device) for field in people)),
        person_offsets=person_offsets.to(device),
        person_counts=person_counts.to(device),
    )


def _get_cache_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return float(GPU_CACHE_FRACTION * torch.cuda.get_device_properties(device).total_memory)
    return HOST_CACHE_BYTES


class ImageCache:
    """Holds one shard of `images`, and decodes the next in the background.

    Shard k is every n-th image from the k-th, so each has the same mix of sources. The shard in use
    depends only on the number of images drawn, so a resumed run sees the same ones.
    """

    def __init__(
        self, images: Sequence[AnnotatedImage], weights: Tensor, device: torch.device
    ) -> None:
        for image in images:  # A late shard would otherwise fail hours into the run.
            if not image.path.is_file():
                raise InputError(f"{image.path}: no such image file")
        self.image_classes = sorted({image.action for image in images if image.action})
        self._images = images
        self._weights = weights
        self._device = device
        memory_fraction = 3 * sum(map(_count_cached_pixels, images)) / _get_cache_bytes(device)
        self.shard_count = 1
        if memory_fraction > 1:
            self.shard_count = min(math.ceil(CACHED_SHARDS * memory_fraction), len(images))
        self._draws_per_shard = DRAWS_PER_IMAGE * math.ceil(len(images) / self.shard_count)
        self._loader = ThreadPoolExecutor(1, "shard-loader")
        self._shards: dict[int, Future[ImageShard]] = {}

    def _start_loading(self, index: int) -> Future[ImageShard]:
        members = slice(index, None, self.shard_count)
        images, weights = self._images[members], self._weights[members]
        return self._loader.submit(_load_shard, images, weights, self.image_classes, self._device)

    def get_shard(self, draw_count: int) -> ImageShard:
        """Return the shard to draw from after `draw_count` earlier draws."""
        index = draw_count // self._draws_per_shard % self.shard_count
        cached_indices = [(index + offset) % self.shard_count for offset in range(CACHED_SHARDS)]
        self._shards = {i: shard for i, shard in self._shards.items() if i in cached_indices}
        for cached_index in cached_indices:
            if cached_index not in self._shards:
                self._shards[cached_index] = self._start_loading(cached_index)
        return self._shards[index].result()
