"""Detection of a static camera, from pixels."""

import math

from par_runtime.core import Array
from par_runtime.tracking.pixel_grid import PixelGrid

GRID_SPACING = 16  # in pixels of the backbone's input
COMPARISON_INTERVAL_SECONDS = 0.5


class StaticCameraDetector:
    """Boxes alone cannot distinguish a person standing among walkers from one being followed."""

    def __init__(self) -> None:
        self._grid = PixelGrid()
        self._last_comparison_time = -math.inf
        self._last_motion_time = -math.inf

    def update(self, image: Array, time: float, stride: int = 1) -> float:
        """Return the seconds for which the camera has been static; infinity if it has never moved.

        `image` holds every `stride`-th row and column of the backbone's input.
        """
        if time - self._last_comparison_time >= COMPARISON_INTERVAL_SECONDS:
            self._last_comparison_time = time
            self._grid.sample(image, GRID_SPACING // stride)
            if self._grid.has_moved(1):
                self._last_motion_time = time
        return time - self._last_motion_time
