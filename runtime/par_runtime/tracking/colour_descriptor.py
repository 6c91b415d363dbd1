"""A cheap descriptor of clothing: the mean colour of four horizontal bands of each box."""

import cython
import numpy as np
from cython.cimports.libc.math import rint
from cython.cimports.par_runtime.core.buffers import FloatMatrix, InFloatMatrix, InImage
from cython.cimports.par_runtime.tracking.structs import (
    CHANNEL_COUNT,
    COLOUR_BAND_COUNT,
    COLOUR_DESCRIPTOR_SIZE,
)

from par_runtime.core import Array

# The samples cover the middle of a box, from the shoulders to the shins, where background is rare.
LEFT_FRACTION = cython.declare(cython.double, 0.32)
RIGHT_FRACTION = cython.declare(cython.double, 0.68)
TOP_FRACTION = cython.declare(cython.double, 0.18)
BOTTOM_FRACTION = cython.declare(cython.double, 0.85)
COLUMN_COUNT = cython.declare(cython.int, 4)
ROWS_PER_BAND = cython.declare(cython.int, 3)
MAX_PIXEL_VALUE = cython.declare(cython.double, 255)


def compute_colour_descriptors(image: InImage, boxes: Array) -> Array:
    """Return float32 descriptors [N, 12], from 0 to 1, of `boxes` [N, 4] in fractions of `image`.

    Each sample is the nearest pixel of `image` [H, W, 3], also for a point outside it.
    """
    band: cython.int
    row: cython.int
    column: cython.int
    channel: cython.int
    corners: InFloatMatrix = np.ascontiguousarray(boxes, np.float32)
    if corners.shape[1] != 4:
        raise ValueError(f"boxes must have shape [N, 4], not {np.shape(boxes)}")
    if not (image.shape[0] and image.shape[1] and image.shape[2] == CHANNEL_COUNT):
        raise ValueError("image must have shape [H, W, 3], with H and W of at least 1")
    descriptors = np.zeros((corners.shape[0], COLOUR_DESCRIPTOR_SIZE), np.float32)
    means: FloatMatrix = descriptors
    row_step = (BOTTOM_FRACTION - TOP_FRACTION) / (COLOUR_BAND_COUNT * ROWS_PER_BAND - 1)
    column_step = (RIGHT_FRACTION - LEFT_FRACTION) / (COLUMN_COUNT - 1)

    for person in range(corners.shape[0]):
        for column in range(COLUMN_COUNT):
            fraction = LEFT_FRACTION + column * column_step
            x = _get_pixel_index(corners[person, 0], corners[person, 2], fraction, image.shape[1])
            for band in range(COLOUR_BAND_COUNT):
                for row in range(band * ROWS_PER_BAND, (band + 1) * ROWS_PER_BAND):
                    fraction = TOP_FRACTION + row * row_step
                    y = _get_pixel_index(
                        corners[person, 1], corners[person, 3], fraction, image.shape[0]
                    )
                    for channel in range(CHANNEL_COUNT):
                        means[person, band * CHANNEL_COUNT + channel] += image[y, x, channel]
        for index in range(COLOUR_DESCRIPTOR_SIZE):
            means[person, index] /= ROWS_PER_BAND * COLUMN_COUNT * MAX_PIXEL_VALUE
    return descriptors


@cython.cfunc
@cython.exceptval(check=False)
def _get_pixel_index(
    start: float, end: float, fraction: float, length: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """Return the index under `length` nearest to `fraction` of the way from `start` to `end`."""
    position = (start + fraction * (end - start)) * length
    if not position > 0:  # also if it is NaN
        return 0
    if position >= length - 1:
        return length - 1
    return cython.cast(cython.Py_ssize_t, rint(position))
