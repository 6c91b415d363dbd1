"""Appearance embeddings and visual action probabilities for boxes."""

import cython
from cython.cimports.par_runtime.core.buffers import FloatMatrix, InDoubleMatrix, InFloatMatrix

from par_runtime.bundle import Settings
from par_runtime.core import Array
from par_runtime.pipeline.detections import Detections
from par_runtime.pipeline.preprocessor import Preprocessor
from par_runtime.preprocessing import MIN_LARGE_AREA, create_downscaled_view

MIN_ACTION_BOX_PIXELS = 90  # in the input; below it, only postures were better than chance
DOWNSCALED_VIEW_WEIGHT = 0.65  # of that view's probabilities, against the whole frame's


def describe_boxes(preprocessor: Preprocessor, boxes: Array, scores: Array) -> Detections:
    """Run the backbone on `boxes`, in source pixels, of the loaded frame."""
    outputs = preprocessor.run_backbone(preprocessor.letterbox.to_input(boxes), True)
    return Detections(boxes, scores, outputs["appearance"], outputs.get("cues"))


class AppearanceRefiner:
    """Corrects the backbone's outputs for people who are small, large or outside the frame."""

    def __init__(self, settings: Settings, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._view_size = settings.detection.downscaled_view_size
        self._has_motion_features = settings.pipeline == "relation"
        labels = settings.labels.visual_actions
        names, postures = (labels.names, labels.exclusive_classes) if labels else ((), ())
        self._class_count = len(names)
        self._non_posture_columns = [i for i, name in enumerate(names) if name not in postures]

    def _blend_downscaled_view(self, fractions: Array, probabilities: Array) -> None:
        input_size = self._preprocessor.letterbox.input_size
        view = self._view_size and create_downscaled_view(fractions, input_size, self._view_size[0])
        if view:
            from_view = self._preprocessor.run_downscaled_view(view)["cues"]
            indices = view.person_indices
            probabilities[indices] += DOWNSCALED_VIEW_WEIGHT * (from_view - probabilities[indices])

    def _refine_visual_actions(self, boxes: Array, probabilities: Array) -> None:
        column: cython.Py_ssize_t
        input_width: cython.double
        input_height: cython.double
        min_side: cython.double = MIN_ACTION_BOX_PIXELS
        max_area: cython.double = 0
        letterbox = self._preprocessor.letterbox
        input_width, input_height = letterbox.input_size
        fractions = letterbox.to_input(boxes)
        corners: InFloatMatrix = fractions
        rows: FloatMatrix = probabilities
        if rows.shape[0] != corners.shape[0] or rows.shape[1] != self._class_count:
            raise ValueError(f"expected {self._class_count} visual actions for each box")
        for person in range(corners.shape[0]):
            width: cython.double = (corners[person, 2] - corners[person, 0]) * input_width
            height: cython.double = (corners[person, 3] - corners[person, 1]) * input_height
            max_area = max(max_area, width * height)
            if max(width, height) < min_side:
                for column in self._non_posture_columns:
                    rows[person, column] = 0
        if max_area >= MIN_LARGE_AREA:
            self._blend_downscaled_view(fractions, probabilities)

    def _clear_outside_frame(self, detections: Detections) -> None:
        """Zeros mean "no pixels", so such people are classified by their motion alone."""
        width: cython.double
        height: cython.double
        letterbox = self._preprocessor.letterbox
        width, height = letterbox.size
        is_panorama: cython.bint = letterbox.panorama
        boxes: InDoubleMatrix = detections.boxes
        for person in range(boxes.shape[0]):
            overlaps_x: cython.bint = is_panorama or (
                boxes[person, 0] < width and boxes[person, 2] > 0
            )
            overlaps_y: cython.bint = boxes[person, 1] < height and boxes[person, 3] > 0
            if not (overlaps_x and overlaps_y):
                detections.appearance[person] = 0
                if detections.visual_actions is not None:
                    detections.visual_actions[person] = 0

    def refine(self, detections: Detections) -> None:
        """Update `detections` in place."""
        if detections.visual_actions is not None and self._class_count:
            self._refine_visual_actions(detections.boxes, detections.visual_actions)
        if detections.is_external and self._has_motion_features:
            self._clear_outside_frame(detections)
