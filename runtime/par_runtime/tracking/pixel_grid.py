"""Sparse samples of two successive images, and the test for camera motion between them."""

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import InImage
from cython.cimports.par_runtime.tracking.structs import CHANNEL_COUNT

GREEN_CHANNEL = cython.declare(cython.Py_ssize_t, 1)
CHANGE_THRESHOLD = cython.declare(cython.int, 14)  # grey levels; above sensor and codec noise
MIN_CHANGE_RATIO = cython.declare(cython.double, 0.4)


class PixelGrid:
    """The green channel of the `current` and `previous` images, on a regular grid."""

    def __init__(self) -> None:
        self.current = np.empty((0, 0), np.uint8)
        self.previous = np.empty((0, 0), np.uint8)
        self.has_previous = False

    def sample(self, image: InImage, step: cython.Py_ssize_t) -> cython.void:
        """Sample every `step`-th pixel of `image` [H, W, 3]. A new size discards `previous`."""
        if step < 1 or image.shape[2] != CHANNEL_COUNT:
            raise ValueError(f"expected step >= 1 and 3 channels, not {step} and {image.shape[2]}")
        height: cython.Py_ssize_t = (image.shape[0] + step - 1) // step
        width: cython.Py_ssize_t = (image.shape[1] + step - 1) // step
        self.has_previous = height == self.current.shape[0] and width == self.current.shape[1]
        if not self.has_previous:
            self.current = np.zeros((height, width), np.uint8)
            self.previous = np.zeros((height, width), np.uint8)

        grid = self.previous
        self.previous = self.current
        self.current = grid
        x: cython.Py_ssize_t
        y: cython.Py_ssize_t
        for y in range(height):
            for x in range(width):
                grid[y, x] = image[y * step, x * step, GREEN_CHANNEL]

    def has_moved(self, step: cython.Py_ssize_t) -> cython.bint:
        """Return whether the camera has moved, judging by every `step`-th grid point.

        If it has, about as many points differ from `previous` as from their left neighbours. If
        far fewer do, it is static. An image without texture never counts as static.
        """
        if step < 1:
            raise ValueError(f"step must be at least 1, not {step}")
        if not self.has_previous:
            return False
        x: cython.Py_ssize_t
        y: cython.Py_ssize_t
        temporal_changes: cython.Py_ssize_t = 0
        spatial_changes: cython.Py_ssize_t = 0
        for y in range((self.current.shape[0] + step - 1) // step):
            for x in range((self.current.shape[1] + step - 1) // step):
                value: cython.int = self.current[y * step, x * step]
                previous_value: cython.int = self.previous[y * step, x * step]
                left_value: cython.int = self.current[y * step, max(x - 1, 0) * step]
                temporal_changes += abs(value - previous_value) > CHANGE_THRESHOLD
                spatial_changes += abs(value - left_value) > CHANGE_THRESHOLD
        return temporal_changes >= MIN_CHANGE_RATIO * spatial_changes
