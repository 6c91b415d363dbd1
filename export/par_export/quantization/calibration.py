"""Selection of the frames on which the backbone is calibrated and validated."""

from typing import NamedTuple

import numpy as np

from par_runtime.bundle import Settings
from par_runtime.core import Arrays, InputError, generate_boxes
from par_runtime.sources import Source

MIN_CALIBRATION_FRAMES = 10
MAX_CALIBRATION_FRAMES = 400
BOXES_PER_FRAME = 32


class CalibrationFrames(NamedTuple):
    """Backbone inputs, split into those that set the ranges and those that measure the error."""

    calibration: list[Arrays]
    validation: list[Arrays]


def read_calibration_frames(location: str, settings: Settings) -> CalibrationFrames:
    """Sample frames at a constant stride from a whole video or directory of images."""
    source = Source(location)
    if source.path is None:
        raise InputError(f"{source.name}: calibration needs a video file or a directory of images")
    box_inputs = {
        "given": generate_boxes(BOXES_PER_FRAME, (1, 1), 0).astype(np.float32),
        "use_given": np.zeros(1, np.float32),
    }
    frames: list[Arrays] = []
    stride = 1
    for frame in source.read_frames():
        if frame.index % stride == 0:
            height, width, _ = frame.image.shape
            letterbox = settings.input.create_letterbox((width, height))
            frames.append(box_inputs | {"image": letterbox(frame.image)})
        if len(frames) == MAX_CALIBRATION_FRAMES:
            frames = frames[::2]
            stride *= 2
    if len(frames) < MIN_CALIBRATION_FRAMES:
        raise InputError(
            f"{location}: calibration needs {MIN_CALIBRATION_FRAMES} frames, not {len(frames)}"
        )
    return CalibrationFrames(calibration=frames[::2], validation=frames[1::2])
