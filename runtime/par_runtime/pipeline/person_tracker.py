"""The track stage: ids and smoothed boxes for one stream's detections."""

import cython
from cython.cimports.libc.math import rint
from cython.cimports.par_runtime.core.buffers import DoubleMatrix, DoubleVector

from par_runtime.bundle import Settings
from par_runtime.core import UNCONFIRMED_ID, Array, Size, select_rows, wrap_boxes
from par_runtime.pipeline.detections import Detections
from par_runtime.preprocessing import Letterbox, Thumbnail
from par_runtime.tracking import (
    CameraMotionEstimator,
    StaticCameraDetector,
    Tracker,
    compute_colour_descriptors,
)

COORDINATE_SCALE = cython.declare(cython.double, 10)  # Reported boxes have one decimal.
SCORE_SCALE = cython.declare(cython.double, 1000)  # Reported scores have three.


class PersonTracker:
    """`static_seconds` is the time for which the camera is known to have been static."""

    def __init__(self, settings: Settings, panorama: bool) -> None:
        self._tracker = Tracker(settings.detection.static_score_margin)
        self._panorama = panorama
        self.static_seconds = 0.0

    def set_frame_size(self, size: Size) -> None:
        """Start new tracks, in frames of `size`. It is called before the first frame."""
        self._size = size
        self._period = size[0] if self._panorama else 0
        self._tracker.clear()
        self._camera_motion = CameraMotionEstimator()
        self._static_camera = StaticCameraDetector()

    def update(
        self,
        detections: Detections,
        time: float,
        threshold: float,
        thumbnail: Thumbnail | None,
        letterbox: Letterbox | None,
    ) -> Detections:
        """Return the people to report, with ids. Without pixels, the last two are None."""
        self.static_seconds = 0.0
        if thumbnail is not None:
            canvas, content, stride = thumbnail
            self.static_seconds = self._static_camera.update(canvas, time, stride)
        if detections.ids is not None and UNCONFIRMED_ID not in detections.ids:
            return detections

        colours = None
        if thumbnail is not None and letterbox is not None:
            if shift := self._camera_motion.update(content, stride):
                self._tracker.shift_tracks(shift[0] * self._size[0], shift[1] * self._size[1])
            colours = compute_colour_descriptors(canvas, letterbox.to_input(detections.boxes))
        if detections.ids is not None:
            detections.ids = self._replace_unconfirmed_ids(
                detections.ids, detections.boxes, time, colours
            )
            return detections
        if detections.is_external:
            detections.ids = self._tracker.identify(detections.boxes, time, self._period, colours)
            return detections
        return self._track_detections(detections, time, threshold, colours)

    def _replace_unconfirmed_ids(
        self, ids: list[int], boxes: Array, time: float, colours: Array | None
    ) -> list[int]:
        """Track the boxes with `UNCONFIRMED_ID`, and give them lower ids that `ids` lacks."""
        indices = [index for index, person_id in enumerate(ids) if person_id == UNCONFIRMED_ID]
        if colours is not None:
            colours = colours[indices]
        track_ids = self._tracker.identify(boxes[indices], time, self._period, colours)
        unique_ids = ids.copy()
        for index, track_id in zip(indices, track_ids, strict=True):
            person_id = UNCONFIRMED_ID - track_id
            while person_id in unique_ids:
                person_id -= 1
            unique_ids[index] = person_id
        return unique_ids

    def _track_detections(
        self, detections: Detections, time: float, threshold: float, colours: Array | None
    ) -> Detections:
        indices, ids, boxes, scores = self._tracker.update(
            detections.boxes, detections.scores, threshold, time, self._period, colours
        )
        if self._panorama:
            boxes = wrap_boxes(boxes, self._period)
        width, height = self._size
        _clip_and_round_boxes(boxes, width + self._period, height)  # A box may cross the seam.
        _round_scores(scores)
        visual_actions = detections.visual_actions
        return Detections(
            boxes,
            scores,
            select_rows(detections.appearance, indices),
            None if visual_actions is None else select_rows(visual_actions, indices),
            ids,
            is_truncated=detections.is_truncated,
        )


@cython.cfunc
def _clip_and_round_boxes(boxes: DoubleMatrix, max_x: float, max_y: float) -> cython.void:
    column: cython.Py_ssize_t
    for row in range(boxes.shape[0]):
        for column in range(boxes.shape[1]):
            clipped: float = min(max(boxes[row, column], 0), max_y if column % 2 else max_x)
            boxes[row, column] = rint(clipped * COORDINATE_SCALE) / COORDINATE_SCALE


@cython.cfunc
def _round_scores(scores: DoubleVector) -> cython.void:
    for index in range(scores.shape[0]):
        scores[index] = rint(scores[index] * SCORE_SCALE) / SCORE_SCALE
