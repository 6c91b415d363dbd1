"""Resizing frames to the backbone's input without changing their aspect ratio."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.core import SEAM_OVERLAP, Array, Arrays, Size, scale_columns
from par_runtime.preprocessing.sampling_grid import create_sampling_grid


class Thumbnail(NamedTuple):
    """Every `stride`-th row and column of a letterboxed frame, in BGR uint8."""

    canvas: Array  # the whole input, so that `Letterbox.to_input` gives fractions of it
    content: Array  # the part of `canvas` that shows the frame once, without padding
    stride: int


class Letterbox:
    """For frames of one `size`. The frame is placed top left, unless `centred`; the rest is black.

    The input size is the one of `input_sizes` whose aspect ratio is nearest the frame's.
    """

    def __init__(
        self, size: Size, input_sizes: Sequence[Size], panorama: bool = False, centred: bool = False
    ) -> None:
        self.size = size
        self.panorama = panorama
        frame_width, frame_height = size
        extended_width = frame_width * (1 + 2 * SEAM_OVERLAP * panorama)
        self.input_size = min(
            input_sizes, key=lambda s: abs(math.log(s[0] / s[1] * frame_height / extended_width))
        )
        input_width, input_height = self.input_size
        scale = min(input_width / extended_width, input_height / frame_height)
        width, height = (max(1, int(side * scale + 1e-6)) for side in size)
        self._margin = int(width * SEAM_OVERLAP) * panorama
        strip_width = width + 2 * self._margin
        left = (input_width - strip_width) // 2 * centred
        top = (input_height - height) // 2 * centred
        self._origin = left + self._margin, top

        self.canvas = np.zeros((input_height, input_width, 3), np.uint8)
        self._strip = self.canvas[top : top + height, left : left + strip_width]
        self._content = self._strip[:, self._margin : self._margin + width]
        box_scale = np.array([width / frame_width, height / frame_height] * 2)
        self._gain = box_scale / (self.input_size * 2)
        self._offset = np.array(self._origin * 2) / (self.input_size * 2)
        overhang = frame_width * panorama
        self._min_corner = np.array([-overhang, 0] * 2, float)
        self._max_corner = np.array([frame_width + overhang, frame_height] * 2, float)

    @property
    def square(self) -> tuple[Array, Array]:
        """The centre of a square input, and half of its side, in source pixels."""
        return ((0.5 - self._offset) / self._gain)[:2], 0.5 / self._gain.mean(keepdims=True)

    def __call__(self, image: Array) -> Array:
        """Return the input for `image`, in a buffer that the next call overwrites."""
        height, width = self._content.shape[:2]
        cv2.resize(image, (width, height), dst=self._content, interpolation=cv2.INTER_LINEAR)
        if margin := self._margin:
            self._strip[:, :margin] = self._content[:, -margin:]
            self._strip[:, -margin:] = self._content[:, :margin]
        return self.canvas

    def _compute_source_positions(self, axis: int, margin: int) -> Array:
        length = self._content.shape[1 - axis]
        indices = np.arange(self.input_size[axis]) - self._origin[axis]
        positions = (indices % length + 0.5) * self.size[axis] / length - 0.5
        return np.where((-margin <= indices) & (indices < length + margin), positions, np.nan)

    @cached_property
    def sampling_grid(self) -> Arrays:
        """The same resampling as `__call__`, for the GPU's resize graph."""
        x_positions = self._compute_source_positions(0, self._margin)
        y_positions = self._compute_source_positions(1, 0)
        return create_sampling_grid(x_positions, y_positions, self.size)

    def create_thumbnail(self, pixels: Array, stride: int) -> Thumbnail:
        """`pixels` is a letterboxed frame that has been subsampled by `stride`."""
        left, top = (math.ceil(coordinate / stride) for coordinate in self._origin)
        height, width = (max(1, side // stride) for side in self._content.shape[:2])
        return Thumbnail(pixels, pixels[top : top + height, left : left + width], stride)

    def to_input(self, boxes: Array) -> Array:
        """Convert boxes [N, 4] from source pixels to float32 fractions of the input."""
        return scale_columns(boxes, self._gain, self._offset)

    def to_source(self, fractions: Array) -> Array:
        """Convert boxes to source pixels, clipped to the frame except across a panorama's seam."""
        boxes = (fractions - self._offset) / self._gain
        clipped: Array = np.minimum(np.maximum(boxes, self._min_corner), self._max_corner)
        return clipped
