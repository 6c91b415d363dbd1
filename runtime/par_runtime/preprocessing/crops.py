"""Crops of each person, at the size that the pose graph takes."""

import cv2
import numpy as np

from par_runtime.core import Array, Arrays, Size

MARGIN_FACTOR = 1.2
MIN_SIDE_RATIOS = np.array([0.5, 0.6])  # a window's width and height, relative to its other side
MAX_SINGLE_STEP_DOWNSCALE = 2  # Bilinear sampling aliases beyond it.


def compute_crop_windows(boxes: Array) -> Array:
    """Convert boxes [N, 4] to the centre and size [N, 4] of each crop's region of the frame."""
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    sides = MARGIN_FACTOR * np.maximum(sides, MIN_SIDE_RATIOS * sides[:, ::-1])
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sides])


def crop_region(image: Array, centre: Array, axes: Array, size: Size, wrap: bool = False) -> Array:
    """The columns of `axes` [2, 2] span the crop's width and height, in pixels of `image`."""
    supersampling = 2 if np.abs(axes / size).max() > MAX_SINGLE_STEP_DOWNSCALE else 1
    step = axes / size / supersampling
    corner = centre - (axes - step).sum(1) / 2 - 0.5
    crop = cv2.warpAffine(
        image,
        np.column_stack([step, corner]),
        (size[0] * supersampling, size[1] * supersampling),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_WRAP if wrap else cv2.BORDER_CONSTANT,
    )
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA) if supersampling > 1 else crop


def crop_people(image: Array, boxes: Array, size: Size, wrap: bool) -> tuple[Arrays, Array, Array]:
    """Return the pose graph's inputs, each crop's centre [N, 2] and half its longer side [N, 1]."""
    centres, sides = np.hsplit(compute_crop_windows(boxes), 2)
    longer_sides = sides.max(1, keepdims=True)
    image = np.ascontiguousarray(image)
    crops = [
        crop_region(image, centre, np.diag(extent), size, wrap)
        for centre, extent in zip(centres, sides, strict=True)
    ]
    inputs = {"crops": np.stack(crops), "shapes": (sides / longer_sides).astype(np.float32)}
    return inputs, centres, longer_sides / 2
