"""Colours, text and axis ticks for charts, drawn with OpenCV to avoid a plotting library."""

import math

from par_runtime.core import Array
from par_runtime.outputs.style import Colour
from par_runtime.outputs.text import measure_text, put_text

GRID_COLOUR: Colour = (225, 225, 225)
PALETTE: list[Colour] = [  # light enough for dark text
    (233, 180, 86),
    (90, 170, 255),
    (140, 210, 110),
    (100, 230, 240),
    (215, 160, 225),
    (130, 130, 250),
    (215, 220, 130),
    (170, 170, 170),
    (250, 150, 160),
    (120, 190, 190),
    (200, 200, 255),
    (170, 250, 200),
]
_FONT_SCALE = 0.45
_FONT_THICKNESS = 1
_TICK_MANTISSAS = (1, 2, 5, 10)


def measure_text_width(text: str) -> int:
    (width, _), _ = measure_text(text, _FONT_SCALE, _FONT_THICKNESS)
    return width


def draw_text(canvas: Array, text: str, x: float, y: float, align: float = 0) -> int:
    """Draw `text` on the baseline `y`, and return its width in pixels.

    `align` is the fraction of the width that lies left of `x`: 0.5 centres the text.
    """
    width = measure_text_width(text)
    origin = round(x - align * width), round(y)
    put_text(canvas, text, origin, _FONT_SCALE, _FONT_THICKNESS)
    return width


def choose_tick_step(min_step: float) -> float:
    """Return the smallest step of at least `min_step` that is 1, 2 or 5 times a power of ten."""
    power_of_ten = 10.0 ** math.floor(math.log10(min_step))
    steps = (mantissa * power_of_ten for mantissa in _TICK_MANTISSAS)
    return next(step for step in steps if step >= min_step)
