"""Placing and drawing text labels on a frame."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2

from par_runtime.core import Array
from par_runtime.outputs.style import Colour
from par_runtime.outputs.text import measure_text, put_text

_THICKNESS_PER_SCALE = 1.5  # pixels
_PADDING_PER_SCALE = 5  # pixels
_MIN_PADDING = 2  # pixels
_ROW_OFFSETS = (0, 1, 2, -1, -2)  # in order of preference; positive is away from the anchor


class Caption(NamedTuple):
    text: str
    colour: Colour  # of the background
    centre_x: float
    anchor_y: float
    is_above: bool  # whether it is placed above `anchor_y` or below it


class _Rectangle(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def overlaps(self, other: _Rectangle) -> bool:
        overlaps_in_x = self.left < other.right and other.left < self.right
        return overlaps_in_x and self.top < other.bottom and other.top < self.bottom


def _position_caption(
    canvas: Array, caption: Caption, width: int, height: int, occupied: list[_Rectangle]
) -> _Rectangle:
    """Return the first candidate that overlaps none of `occupied`, or else the preferred one."""
    canvas_height, canvas_width = canvas.shape[:2]
    left = round(caption.centre_x - width / 2)
    left = max(0, min(left, canvas_width - width))
    preferred_top = round(caption.anchor_y)
    row_step = height + 1
    if caption.is_above:
        preferred_top -= height
        row_step = -row_step
    candidates = []
    for row_offset in _ROW_OFFSETS:
        top = preferred_top + row_offset * row_step
        top = max(0, min(top, canvas_height - height))
        candidate = _Rectangle(left, top, left + width, top + height)
        if not any(map(candidate.overlaps, occupied)):
            return candidate
        candidates.append(candidate)
    return candidates[0]


def draw_captions(canvas: Array, captions: Iterable[Caption], font_scale: float) -> None:
    """Draw `captions` in order, inside `canvas` and, where possible, without overlap."""
    thickness = max(1, round(font_scale * _THICKNESS_PER_SCALE))
    padding = max(_MIN_PADDING, round(font_scale * _PADDING_PER_SCALE))
    occupied: list[_Rectangle] = []
    for caption in captions:
        text = caption.text
        (text_width, text_height), descent = measure_text(text, font_scale, thickness)
        width = text_width + 2 * padding
        height = text_height + descent + padding
        rectangle = _position_caption(canvas, caption, width, height, occupied)
        occupied.append(rectangle)
        left, top, right, bottom = rectangle
        cv2.rectangle(canvas, (left, top), (right, bottom), caption.colour, cv2.FILLED)
        origin = left + padding, bottom - descent - padding // 2
        put_text(canvas, text, origin, font_scale, thickness)
