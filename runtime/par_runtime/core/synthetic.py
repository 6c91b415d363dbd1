"""Synthetic boxes, for benchmarks and for verifying exported graphs."""

import numpy as np

from par_runtime.core.types import Array, Size

MEAN_GROUP_SIZE = 2.5
MEMBER_SPACING = 0.4  # in body heights
HALF_WIDTH = 0.18  # in body heights
ANGULAR_FREQUENCY = 0.8  # of a walking group's oscillation, in radians per second


def generate_boxes(count: int, size: Size, time: float) -> Array:
    """Return boxes [count, 4] of groups of two or three, half of which walk back and forth."""
    rng = np.random.default_rng(count)
    group, index_in_group = np.divmod(np.arange(count), MEAN_GROUP_SIZE)
    depth, group_x, phase, walk_draw = rng.uniform(size=(4, count))[:, group.astype(int)]
    height = size[1] * (0.12 + 0.2 * depth) * rng.uniform(0.93, 1.07, count)
    foot_x = size[0] * (0.2 + 0.6 * group_x) + MEMBER_SPACING * height * (index_in_group - 1)
    foot_x += (walk_draw > 0.5) * height * np.sin(ANGULAR_FREQUENCY * time + 7 * phase)
    foot_y = size[1] * (0.25 + 0.7 * depth)
    half_width = HALF_WIDTH * height
    return np.stack([foot_x - half_width, foot_y - height, foot_x + half_width, foot_y], 1)
