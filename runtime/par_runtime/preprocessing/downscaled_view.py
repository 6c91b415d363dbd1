"""A downscaled view of people who exceed the backbone's receptive field."""

from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array, Arrays, Size
from par_runtime.preprocessing.sampling_grid import create_sampling_grid

MIN_LARGE_AREA = 200**2  # in pixels of the backbone's input
DOWNSCALE_FACTOR = 1.875
MIN_VISIBLE_FRACTION = 0.7  # of a box's area


class DownscaledView(NamedTuple):
    """A square region of the backbone's input, downscaled to `side` pixels."""

    left: int
    top: int
    side: int
    person_indices: Array  # the large people within the region
    boxes: Array  # theirs, as fractions of the view

    def render(self, pixels: Array) -> Array:
        extent = round(self.side * DOWNSCALE_FACTOR)
        region = pixels[self.top : self.top + extent, self.left : self.left + extent]
        resized = cv2.resize(region, None, fx=1 / DOWNSCALE_FACTOR, fy=1 / DOWNSCALE_FACTOR)
        view = np.zeros((self.side, self.side, 3), np.uint8)
        view[: resized.shape[0], : resized.shape[1]] = resized
        return view

    def create_sampling_grid(self, input_size: Size) -> Arrays:
        """Return the same resampling as `render`, for the GPU's resize graph."""
        centres = (np.arange(self.side) + 0.5) * DOWNSCALE_FACTOR
        x_positions, y_positions = (
            np.where(start + centres <= length, start + centres - 0.5, np.nan)
            for start, length in zip((self.left, self.top), input_size, strict=True)
        )
        return create_sampling_grid(x_positions, y_positions, input_size)


def create_downscaled_view(boxes: Array, input_size: Size, side: int) -> DownscaledView | None:
    """Centre a view on the largest of `boxes`, which are fractions of an input of `input_size`.

    Returns None if nobody is large.
    """
    extents = boxes[:, 2:] - boxes[:, :2]
    areas = (extents[:, 0] * extents[:, 1]).astype(float) * (input_size[0] * input_size[1])
    is_large = areas >= MIN_LARGE_AREA
    if not is_large.any():
        return None
    size, extent = np.array(input_size), round(side * DOWNSCALE_FACTOR)
    largest = boxes[areas.argmax()]
    centre = (largest[:2] + largest[2:]) / 2 * size
    left, top = (centre - extent / 2).clip(0, (size - extent).clip(0)).astype(int).tolist()
    view_boxes = ((boxes * np.tile(size, 2) - (left, top) * 2) / extent).clip(0, 1)
    view_boxes = view_boxes.astype(np.float32)
    visible_areas = (view_boxes[:, 2:] - view_boxes[:, :2]).prod(1) * extent**2
    indices = np.flatnonzero(is_large & (visible_areas > MIN_VISIBLE_FRACTION * areas))
    return DownscaledView(left, top, side, indices, view_boxes[indices]) if len(indices) else None
