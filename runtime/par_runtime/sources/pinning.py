"""Copying an image that its decoder cannot write to page-locked memory directly."""

import numpy as np

from par_runtime.core import Array, allocate_frame, get_image_size


def copy_to_pinned_memory(image: Array) -> Array:
    """Return a contiguous copy of the BGR uint8 `image`, in an array from `allocate_frame`."""
    pinned_image = allocate_frame(get_image_size(image))
    np.copyto(pinned_image, image)
    return pinned_image
