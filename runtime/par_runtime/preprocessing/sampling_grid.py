"""Separable resampling, in the form that the GPU's resize graph takes."""

import numpy as np

from par_runtime.core import Array, Arrays, Size

_OUTSIDE = -4.0  # a GridSample coordinate that is at least one pixel outside any image


def _normalize_positions(positions: Array, length: int) -> Array:
    normalized = (2 * positions.clip(0, length - 1) + 1) / length - 1
    coordinates: Array = np.where(np.isnan(positions), _OUTSIDE, normalized)
    return coordinates


def create_sampling_grid(x_positions: Array, y_positions: Array, source_size: Size) -> Arrays:
    """Return the resize graph's grid inputs.

    The positions are the source pixel coordinates of each output column and row; NaN gives black.
    """
    x_grid = np.zeros((1, len(x_positions), 2), np.float32)
    y_grid = np.zeros((len(y_positions), 1, 2), np.float32)
    x_grid[0, :, 0] = _normalize_positions(x_positions, source_size[0])
    y_grid[:, 0, 1] = _normalize_positions(y_positions, source_size[1])
    return {"x_grid": x_grid, "y_grid": y_grid}
