"""The fixed pinhole camera."""

import numpy as np

from .geometry import Floats, X, build_rotation

WIDTH, HEIGHT = 768, 432
FOCAL = 900.0
POSITION = np.array([0, 0, 3.0])
TILT = 10.5


def build_view_projection() -> Floats:
    """The matrix from the world to OpenGL's clip space."""
    near, far = 4, 30
    rotation = build_rotation(X, TILT - 90)
    view = np.column_stack([rotation, -rotation @ POSITION])
    matrix = np.stack([view[0] * 2 * FOCAL / WIDTH, view[1] * 2 * FOCAL / HEIGHT, *-view[[2, 2]]])
    matrix[2] *= (far + near) / (far - near)
    matrix[2, 3] -= 2 * far * near / (far - near)
    return matrix


def compute_bounding_box(vertices: Floats) -> tuple[float, float, float, float] | None:
    """Left, top, width and height in pixels of the part in the frame, or None if there is none."""
    matrix = build_view_projection()
    clip = vertices @ matrix[:, :3].T + matrix[:, 3]
    device = clip[:, :2] / clip[:, 3:]
    inside = device[(np.abs(device) <= 1).all(axis=1)]
    if not len(inside):
        return None
    pixels = (inside * (1, -1) + 1) / 2 * (WIDTH, HEIGHT)
    (left, top), (width, height) = pixels.min(axis=0), np.ptp(pixels, axis=0)
    return left, top, width, height
