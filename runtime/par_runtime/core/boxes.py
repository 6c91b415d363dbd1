"""Overlap of boxes in x1, y1, x2, y2 form."""

import numpy as np

from par_runtime.core.types import Array

MIN_UNION_AREA = 1e-12


def compute_iou(first: Array, second: Array) -> Array:
    """Return the intersection over union [N, M] of the boxes `first` [N, 4] and `second` [M, 4]."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    intersection = (bottom_right - top_left).clip(0).prod(-1)
    union = _compute_areas(first)[:, None] + _compute_areas(second) - intersection
    iou: Array = intersection / np.maximum(union, MIN_UNION_AREA)
    return iou


def _compute_areas(boxes: Array) -> Array:
    areas: Array = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return areas
