"""Track ids for boxes: the association cost and the life cycle of a track."""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, expm1, hypot, log, sqrt
from cython.cimports.par_runtime.core.buffers import (
    DoubleMatrix,
    DoubleVector,
    InDoubleMatrix,
    InDoubleVector,
    InFloatMatrix,
    InIndexVector,
)
from cython.cimports.par_runtime.core.panorama import wrap_offset
from cython.cimports.par_runtime.tracking.kalman import KalmanFilter
from cython.cimports.par_runtime.tracking.structs import (
    COLOUR_DESCRIPTOR_SIZE,
    BoxState,
    ColourDescriptor,
)

from par_runtime.core import Array
from par_runtime.tracking.assignment import solve_assignment

# Life cycle
LOST_TRACK_TIMEOUT_SECONDS = 2.0
CONFIRMED_TIMEOUT_SECONDS = cython.declare(cython.double, LOST_TRACK_TIMEOUT_SECONDS)
TENTATIVE_TIMEOUT_SECONDS = cython.declare(cython.double, 0.25)
MAX_FRAME_INTERVAL_SECONDS = cython.declare(cython.double, 6.0)  # A longer one ends every track.
MIN_HITS = cython.declare(cython.Py_ssize_t, 3)  # the number of matches that confirms a track
MAX_TRACKS = cython.declare(cython.Py_ssize_t, 1024)

# Association cost, in squared standard deviations
GATE = cython.declare(cython.double, 14.0)
TENTATIVE_TRACK_PENALTY = cython.declare(cython.double, 3.0)
WEAK_DETECTION_PENALTY = cython.declare(cython.double, 3.0)
MAX_WEAK_DETECTION_GAP_SECONDS = cython.declare(cython.double, 0.5)

# The colour cost is twice the log odds that two boxes show different people. It is linear in the
# RMS difference of their descriptors, and was fitted to jittered boxes of COCO's training images.
COLOUR_COST_SLOPE = cython.declare(cython.double, 50.0)
NEUTRAL_COLOUR_DIFFERENCE = cython.declare(cython.double, 0.11)
# Above this distance, even identical colours leave the cost above `GATE`.
MAX_MOTION_COST = cython.declare(
    cython.double, GATE + COLOUR_COST_SLOPE * NEUTRAL_COLOUR_DIFFERENCE
)
# Partial occlusion changes a person's colours, so the cost is capped while a track has no gap.
COLOUR_COST_CAP = cython.declare(cython.double, 6.0)
COLOUR_COST_CAP_PER_SECOND = cython.declare(cython.double, 16.0)

SCORE_TIME_CONSTANT_SECONDS = cython.declare(cython.double, 1.0)
COLOUR_TIME_CONSTANT_SECONDS = cython.declare(cython.double, 2.0)
MIN_DISPLACEMENT = cython.declare(cython.double, 0.25)  # body heights that count as having moved
STATIC_RAMP_SECONDS = cython.declare(cython.double, 0.5)  # A walking person has moved by then.


class TrackedBoxes(NamedTuple):
    """The tracks that are reported in one frame."""

    detection_indices: list[int]  # into the boxes that were passed to `Tracker.update`
    ids: list[int]
    boxes: Array  # [N, 4], filtered
    scores: Array  # [N], smoothed


@cython.final
@cython.cclass
class _Detection:
    index: cython.Py_ssize_t
    box: BoxState
    score: float
    is_external: cython.bint  # The caller supplied the box, so it is known to be a person.
    is_weak: cython.bint  # The score is under the threshold.
    has_colours: cython.bint
    colours: ColourDescriptor
    is_matched: cython.bint


@cython.final
@cython.cclass
class _Track:
    id: int
    filter: KalmanFilter
    detection_index: cython.Py_ssize_t  # in the frame at `last_update_time`
    last_update_time: float
    hit_count: cython.Py_ssize_t
    score: float
    start_time: float
    start_x: float
    start_y: float
    may_be_static: cython.bint  # It has never moved, and no caller has supplied its box.
    has_colours: cython.bint
    colours: ColourDescriptor

    def __init__(self, track_id: int, detection: _Detection, time: float) -> None:
        self.id = track_id
        self.filter = KalmanFilter(detection.box)
        self.detection_index = detection.index
        self.last_update_time = time
        self.hit_count = 1
        self.score = detection.score
        self.start_time = time
        self.start_x = detection.box.x
        self.start_y = detection.box.y
        self.may_be_static = True
        self.has_colours = detection.has_colours
        for index in range(COLOUR_DESCRIPTOR_SIZE):
            self.colours[index] = detection.colours[index]

    @cython.cfunc
    def is_confirmed(self) -> cython.bint:
        return self.hit_count >= MIN_HITS

    @cython.cfunc
    def is_expired(self, time: float, previous_time: float) -> cython.bint:
        """A track that was matched in the previous frame is kept at any frame rate."""
        timeout = CONFIRMED_TIMEOUT_SECONDS if self.is_confirmed() else TENTATIVE_TIMEOUT_SECONDS
        return self.last_update_time < min(time - timeout, previous_time)

    @cython.cfunc
    def write_costs(
        self, detections: list[_Detection], time: float, period: float, costs: cython.p_double
    ) -> cython.void:
        """Fill `costs` for `detections`. In a crowd, most are rejected by their offset alone."""
        detection: _Detection
        radius = self.filter.compute_gate_radius(MAX_MOTION_COST)
        for detection in detections:
            is_near: cython.bint = (
                abs(detection.box.y - self.filter.box.y) <= radius
                and abs(wrap_offset(detection.box.x - self.filter.box.x, period)) <= radius
            )
            costs[detection.index] = (
                self.compute_cost(detection, time, period) if is_near else INFINITY
            )

    @cython.cfunc
    def compute_cost(self, detection: _Detection, time: float, period: float) -> cython.double:
        """Return the cost of matching `detection`, or infinity if the match is not allowed."""
        gap = time - self.last_update_time
        cost: float = self.filter.compute_distance(detection.box, period, gap)
        if self.has_colours and detection.has_colours and cost <= MAX_MOTION_COST:
            cost += self.compute_colour_cost(detection, gap)
        if not cost <= GATE:
            return INFINITY

        # Uncertain tracks, tentative tracks and weak detections are matched last.
        cost += 2 * log(self.filter.get_innovation_variance())
        if not self.is_confirmed():
            cost += TENTATIVE_TRACK_PENALTY
        if detection.is_weak:
            accepts_weak = self.is_confirmed() and gap < MAX_WEAK_DETECTION_GAP_SECONDS
            cost += WEAK_DETECTION_PENALTY if accepts_weak else INFINITY
        return cost

    @cython.cfunc
    def compute_colour_cost(self, detection: _Detection, gap: float) -> cython.double:
        squared_sum: float = 0
        for index in range(COLOUR_DESCRIPTOR_SIZE):
            squared_sum += (self.colours[index] - detection.colours[index]) ** 2
        difference = sqrt(squared_sum / COLOUR_DESCRIPTOR_SIZE)
        cost = COLOUR_COST_SLOPE * (difference - NEUTRAL_COLOUR_DIFFERENCE)
        return min(cost, COLOUR_COST_CAP + COLOUR_COST_CAP_PER_SECOND * gap)

    @cython.cfunc
    def update(
        self, detection: _Detection, time: float, interval: float, period: float
    ) -> cython.void:
        """Apply the matched `detection`, which is `interval` seconds after the previous frame."""
        self.filter.correct(detection.box, period, time - self.last_update_time)
        self.detection_index = detection.index
        self.last_update_time = time
        self.hit_count += 1

        if detection.is_external:
            self.score = detection.score
            self.may_be_static = False
        else:
            factor = self.get_smoothing_factor(interval, SCORE_TIME_CONSTANT_SECONDS)
            self.score += factor * (detection.score - self.score)
            displacement = hypot(self.filter.box.x - self.start_x, self.filter.box.y - self.start_y)
            if displacement > MIN_DISPLACEMENT * self.filter.height:
                self.may_be_static = False

        if detection.has_colours:
            factor = 1.0
            if self.has_colours:
                factor = self.get_smoothing_factor(interval, COLOUR_TIME_CONSTANT_SECONDS)
            for index in range(COLOUR_DESCRIPTOR_SIZE):
                self.colours[index] += factor * (detection.colours[index] - self.colours[index])
            self.has_colours = True

    @cython.cfunc
    def get_smoothing_factor(self, interval: float, time_constant: float) -> cython.double:
        """Return the weight of a new value: a cumulative mean at first, then an exponential one."""
        return max(1.0 / self.hit_count, -expm1(-interval / time_constant))

    @cython.cfunc
    def get_static_weight(self, time: float) -> cython.double:
        """Return a weight that rises from 0 to 1 for as long as the track does not move."""
        return min((time - self.start_time) / STATIC_RAMP_SECONDS, 1) if self.may_be_static else 0


@cython.cfunc
def _create_detections(
    boxes: Array, scores: Array | None, threshold: float, colours: Array | None
) -> list[_Detection]:
    """Without `scores`, the boxes are external and each has a score of 1."""
    corners: InDoubleMatrix = np.ascontiguousarray(boxes, np.float64)
    count: cython.Py_ssize_t = corners.shape[0]
    if corners.shape[1] != 4:
        raise ValueError(f"boxes must have shape [N, 4], not {np.shape(boxes)}")
    detections = []
    for index in range(count):
        detection: _Detection = _Detection.__new__(_Detection)
        detection.index = index
        detection.box.x = (corners[index, 0] + corners[index, 2]) / 2
        detection.box.y = (corners[index, 1] + corners[index, 3]) / 2
        detection.box.log_width = log(corners[index, 2] - corners[index, 0])
        detection.box.log_height = log(corners[index, 3] - corners[index, 1])
        detection.score = 1
        detection.is_external = scores is None
        detections.append(detection)

    if scores is not None:
        score_values: InDoubleVector = np.ascontiguousarray(scores, np.float64)
        if score_values.shape[0] != count:
            raise ValueError(f"scores must have shape [{count}], not {np.shape(scores)}")
        for detection in detections:
            detection.score = score_values[detection.index]
            detection.is_weak = detection.score < threshold

    if colours is not None:
        descriptors: InFloatMatrix = np.ascontiguousarray(colours, np.float32)
        if descriptors.shape[0] != count or descriptors.shape[1] != COLOUR_DESCRIPTOR_SIZE:
            raise ValueError(f"colours must be {count} descriptors, not {np.shape(colours)}")
        for detection in detections:
            detection.has_colours = True
            for index in range(COLOUR_DESCRIPTOR_SIZE):
                detection.colours[index] = descriptors[detection.index, index]
    return detections


def _get_last_update_time(track: _Track) -> float:
    return track.last_update_time


@cython.final
@cython.cclass
class Tracker:
    """Matches the boxes of one stream to tracks.

    A track that has never moved may be a static object such as a post, so it is reported only if
    its score exceeds the threshold by `static_score_margin`.

    In the methods, `boxes` [N, 4] are x1, y1, x2, y2 in pixels, and `period` is a panorama's width.
    `colours`, from `compute_colour_descriptors`, distinguish people who cross or reappear.
    """

    _static_score_margin: float
    _tracks: list[_Track]
    _time: float
    _last_id: cython.longlong

    def __init__(self, static_score_margin: float = 0) -> None:
        self._static_score_margin = static_score_margin
        self._tracks = []
        self._time = -INFINITY
        self._last_id = 0

    def clear(self) -> None:
        """Delete every track. Their ids are not reused."""
        self._tracks = []

    def shift_tracks(self, offset_x: float, offset_y: float) -> None:
        """Compensate for camera motion, in pixels. Lost tracks are shifted too."""
        track: _Track
        for track in self._tracks:
            track.filter.box.x += offset_x
            track.filter.box.y += offset_y
            track.start_x += offset_x
            track.start_y += offset_y

    def identify(
        self, boxes: Array, time: float, period: float | None = None, colours: Array | None = None
    ) -> list[int]:
        """Return a track id for each of the external `boxes`, in order."""
        track: _Track
        detections = _create_detections(boxes, None, 0, colours)
        ids = [0] * len(detections)
        for track in self._associate(detections, time, period or 0):
            ids[track.detection_index] = track.id
        return ids

    def update(
        self,
        boxes: Array,
        scores: Array,
        threshold: float,
        time: float,
        period: float | None = None,
        colours: Array | None = None,
    ) -> TrackedBoxes:
        """Match a detector's `boxes` to tracks, and return the tracks to report.

        A box whose score is under `threshold` may continue a track but not start one. A track is
        reported while its smoothed score reaches `threshold`, which bridges a brief occlusion and
        suppresses a false positive that scores highly in one frame.
        """
        track: _Track
        detections = _create_detections(boxes, scores, threshold, colours)
        reported = []
        for track in self._associate(detections, time, period or 0):
            if track.score >= threshold + self._static_score_margin * track.get_static_weight(time):
                reported.append(track)
        result: TrackedBoxes = _collect_boxes(reported)
        return result

    @cython.cfunc
    def _associate(self, detections: list[_Detection], time: float, period: float) -> list[_Track]:
        """Advance to `time`, and return the tracks that were matched or created."""
        track: _Track
        detection: _Detection
        interval = time - self._time
        self._delete_expired_tracks(time)
        self._time = time

        cost_matrix = np.empty((len(self._tracks), len(detections)))
        costs: DoubleMatrix = cost_matrix
        for row in range(costs.shape[0]):
            track = self._tracks[row]
            track.filter.predict(interval)
            if detections:
                track.write_costs(detections, time, period, cython.address(costs[row, 0]))
        columns: InIndexVector = solve_assignment(cost_matrix)

        updated_tracks = []
        for row in range(columns.shape[0]):
            if columns[row] >= 0:
                track = self._tracks[row]
                detection = detections[columns[row]]
                detection.is_matched = True
                track.update(detection, time, interval, period)
                updated_tracks.append(track)

        for detection in detections:
            if not detection.is_matched and not detection.is_weak:
                self._last_id += 1
                track = _Track(self._last_id, detection, time)
                self._tracks.append(track)
                updated_tracks.append(track)
        return updated_tracks

    @cython.cfunc
    def _delete_expired_tracks(self, time: float) -> cython.void:
        tracks: list[_Track] = self._tracks
        if time - self._time >= MAX_FRAME_INTERVAL_SECONDS:
            tracks = []
        if len(tracks) > MAX_TRACKS:  # No track expires while `time` is constant.
            recent = set(sorted(tracks, key=_get_last_update_time)[len(tracks) - MAX_TRACKS :])
            tracks = [track for track in tracks if track in recent]
        self._tracks = [track for track in tracks if not track.is_expired(time, self._time)]


@cython.cfunc
def _collect_boxes(tracks: list[_Track]) -> TrackedBoxes:
    track: _Track
    count = len(tracks)
    result = TrackedBoxes([], [], np.empty((count, 4)), np.empty(count))
    detection_indices: list[int] = result.detection_indices
    boxes: DoubleMatrix = result.boxes
    scores: DoubleVector = result.scores
    ids: list[int] = result.ids
    for index in range(count):
        track = tracks[index]
        half_width = exp(track.filter.box.log_width) / 2
        half_height = track.filter.height / 2
        boxes[index, 0] = track.filter.box.x - half_width
        boxes[index, 1] = track.filter.box.y - half_height
        boxes[index, 2] = track.filter.box.x + half_width
        boxes[index, 3] = track.filter.box.y + half_height
        scores[index] = track.score
        detection_indices.append(track.detection_index)
        ids.append(track.id)
    return result
