"""The colour type and the text style of annotations and charts."""

import cv2

Colour = tuple[int, int, int]  # blue, green, red

FONT = cv2.FONT_HERSHEY_SIMPLEX
TEXT_COLOUR: Colour = (20, 20, 20)
