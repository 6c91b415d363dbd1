"""Geometry of panoramas, whose left and right edges are joined."""

import cython
import numpy as np
from cython.cimports.libc.math import rint

from par_runtime.core.boxes import compute_iou
from par_runtime.core.types import Array

SEAM_OVERLAP = 0.04  # fraction of the width that is repeated at each end of the network input
MIN_DUPLICATE_IOU = 0.3


def wrap_offset(offset: cython.double, period: cython.double) -> cython.double:
    """Return the x offset of smallest magnitude that equals `offset` modulo `period`.

    A `period` of 0 means that the frame does not wrap around.
    """
    if period == 0 or 2 * abs(offset) <= period:
        return offset
    return offset - period * rint(offset / period)


def wrap_boxes(boxes: Array, width: int) -> Array:
    """Shift `boxes` [N, 4] by multiples of `width`, so that x1 is from 0 to `width`."""
    wrapped: Array = boxes - (boxes[:, :1] // width) * (width, 0, width, 0)
    return wrapped


def suppress_seam_duplicates(boxes: Array, scores: Array, width: int) -> Array:
    """Return a mask of the `boxes` to keep, given that the input has the seam's strip twice."""
    centres = (boxes[:, 0] + boxes[:, 2]) / 2
    keep: Array = np.abs(centres - width / 2) < width * (1 + SEAM_OVERLAP) / 2
    shifted_boxes = boxes + np.array([width, 0, width, 0])
    is_duplicate = compute_iou(shifted_boxes, boxes) > MIN_DUPLICATE_IOU
    left, right = (is_duplicate & keep & keep[:, None]).nonzero()
    keep[np.where(scores[left] < scores[right], left, right)] = False
    return keep
