"""Pass boxes from an external detector, here background subtraction for a static camera.

Usage: python examples/own_detector.py SOURCE
"""

import sys

import cv2
import numpy as np

from par_runtime import Recognizer, read_frames

FOREGROUND = 255  # in the subtractor's mask, where shadows are 127
MIN_AREA_PIXELS = 400


def find_person_boxes(mask: cv2.typing.MatLike) -> list[list[int]]:
    """Return x1, y1, x2, y2 of each large foreground component that is taller than it is wide."""
    foreground = (mask == FOREGROUND).astype(np.uint8)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(foreground)
    return [
        [left, top, left + width, top + height]
        for left, top, width, height, area in statistics[1:]  # Component 0 is the background.
        if area > MIN_AREA_PIXELS and height > width
    ]


def main(source: str) -> None:
    subtractor = cv2.createBackgroundSubtractorMOG2()
    with Recognizer() as recognizer:
        for frame in read_frames(source):
            boxes = find_person_boxes(subtractor.apply(frame.image))
            # Without ids=, the boxes are tracked.
            scene = recognizer(frame.image, time=frame.time, boxes=boxes)
            for person in scene.people:
                print(scene.frame, person.id, person.box, person.actions)


if __name__ == "__main__":
    main(sys.argv[1])
