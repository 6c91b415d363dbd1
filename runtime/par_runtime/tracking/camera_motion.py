"""The global translation between successive images, by phase correlation."""

import cv2
import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import ByteMatrix, FloatMatrix, InFloatMatrix
from cython.cimports.par_runtime.tracking.pixel_grid import PixelGrid

from par_runtime.core import Array

GRID_SPACING = cython.declare(cython.Py_ssize_t, 4)  # in pixels of the backbone's input
CHECK_STEP = cython.declare(cython.Py_ssize_t, 4)  # grid points, in the check for any motion
MIN_GRID_SIDE = cython.declare(cython.Py_ssize_t, 16)
MIN_PEAK = 0.1  # The correlation peak of unrelated images is lower.


@cython.final
@cython.cclass
class CameraMotionEstimator:
    """Estimates one stream's camera motion. A static camera costs only the check for motion."""

    _grid: PixelGrid
    _window: InFloatMatrix
    _previous_input: FloatMatrix  # This and the next are zero-padded to a fast size for the DFT.
    _current_input: FloatMatrix

    def __init__(self) -> None:
        self._grid = PixelGrid()
        self._window = np.empty((0, 0), np.float32)

    def update(self, image: Array, stride: cython.Py_ssize_t = 1) -> tuple[float, float] | None:
        """Return the x and y shift since the last call, as fractions of `image`, or None for none.

        `image` holds every `stride`-th row and column of the frame within the backbone's input.
        """
        if not 0 < stride <= GRID_SPACING:
            raise ValueError(f"stride must be from 1 to {GRID_SPACING}, not {stride}")
        step: cython.Py_ssize_t = GRID_SPACING // stride
        grid = self._grid
        grid.sample(image, step)
        height: cython.Py_ssize_t = grid.current.shape[0]
        width: cython.Py_ssize_t = grid.current.shape[1]
        if min(height, width) < MIN_GRID_SIDE or not grid.has_moved(CHECK_STEP):
            return None

        if self._window.shape[0] != height or self._window.shape[1] != width:
            self._allocate_buffers(height, width)
        _apply_window(grid.previous, self._window, self._previous_input)
        _apply_window(grid.current, self._window, self._current_input)
        shift, peak = cv2.phaseCorrelate(self._previous_input.base, self._current_input.base)
        if not peak > MIN_PEAK:
            return None
        return shift[0] * step / image.shape[1], shift[1] * step / image.shape[0]

    def _allocate_buffers(self, height: int, width: int) -> None:
        # OpenCV itself may pad to an odd size, where its result has an error of half a grid point.
        shape = [2 * cv2.getOptimalDFTSize((side + 1) // 2) for side in (height, width)]
        self._previous_input = np.zeros(shape, np.float32)
        self._current_input = np.zeros(shape, np.float32)
        self._window = cv2.createHanningWindow((width, height), cv2.CV_32F)


@cython.cfunc
def _apply_window(grid: ByteMatrix, window: InFloatMatrix, output: FloatMatrix) -> cython.void:
    """Write `grid`, less its mean and times `window`, into the top left of `output`."""
    total: cython.longlong = 0
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            total += grid[y, x]
    mean: cython.float = total / (grid.shape[0] * grid.shape[1])
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            output[y, x] = (grid[y, x] - mean) * window[y, x]
