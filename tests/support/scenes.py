"""Synthetic boxes, and comparison of scenes."""

import numpy as np

SIZE = (1280, 720)
_HALF_WIDTH_PER_HEIGHT = 0.18


def make_box(x, y, height=200):
    """Return the box of a standing person whose feet are at (`x`, `y`)."""
    half_width = _HALF_WIDTH_PER_HEIGHT * height
    return [x - half_width, y - height, x + half_width, y]


def make_street_boxes(time):
    """Return the boxes at `time` of two people walking side by side, and one standing apart."""
    distance = 130 * time
    return np.array(
        [make_box(150 + distance, 400), make_box(215 + distance, 404), make_box(1150, 680, 260)]
    )


def strip_latency(scene):
    """Return `scene` as a dictionary, without the only field that varies between runs."""
    return {key: value for key, value in scene.to_dict().items() if key != "latency_ms"}
