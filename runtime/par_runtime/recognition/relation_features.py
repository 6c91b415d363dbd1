# cython: infer_types=True
"""Geometric features of people and pairs: the relation network's inputs, in training too."""

from collections.abc import Mapping, Sequence

import cython
import numpy as np
from cython.cimports.libc.math import log, sqrt, sqrtf
from cython.cimports.par_runtime.core.buffers import (
    FloatMatrix,
    FloatTensor,
    FloatVector,
    InFloatMatrix,
    InFloatTensor,
    InFloatVector,
)
from cython.cimports.par_runtime.core.panorama import wrap_offset
from cython.cimports.par_runtime.recognition import relation_layout as column
from cython.cimports.par_runtime.recognition.relation_layout import Moments
from cython.cimports.par_runtime.tracking import feature_layout as source

from par_runtime.core import Array, Arrays

# An unbounded feature v is stored as FEATURE_BOUND * g * v / (|g * v| + KNEE), where g is its gain.
# That is steep near zero, where standing and walking differ, and has a range that suits fp16.
FEATURE_BOUND = cython.declare(cython.float, 3)
KNEE = 0.75
# By column. Those that are not listed have a gain of 1.
PERSON_LAG_GAINS = {column.WIDTH_RATE: 4, column.HEIGHT_RATE: 4}
LAYOUT_GAINS = {column.MEAN_OFFSET_X: 2, column.LINE_RESIDUAL: 10, column.LINE_SLOPE: 4}
PAIR_GAINS = {
    column.DISTANCE: 0.5,
    column.EXCESS_DISTANCE: 0.5,
    column.FOOT_OFFSET_Y: 2,
    column.HEAD_OFFSET_Y: 2,
    column.LOG_HEIGHT_RATIO: 2,
}
PAIR_LAG_GAINS = {
    column.PAST_OFFSET: 0.5,
    column.RELATIVE_SPEED: 3,
    column.HEIGHT_RATE_DIFFERENCE: 8,
}

MIN_BOX_SIDE = cython.declare(cython.float, 1e-3)  # in frame heights
MIN_SQUARED_LENGTH = cython.declare(cython.float, 1e-6)
MAX_NEAREST_DISTANCE = cython.declare(cython.float, 100)
MAX_AVERAGED_SPEED = cython.declare(cython.float, 0.5)  # in body heights per second

# The logit that two people are in one group, before the network corrects it, is linear in distance.
PRIOR_INTERCEPT = cython.declare(cython.float, 2)
PRIOR_SLOPE = cython.declare(cython.float, -3)
MAX_PRIOR_DISTANCE = cython.declare(cython.float, 3)

# A neighbour's weight is exp(-squared distance / scale), with one scale for each neighbourhood.
NEIGHBOURHOOD_SCALES = cython.declare(cython.float[2], [0.7, 5])
DEPTH_WEIGHT = cython.declare(cython.float, 4)  # of the squared y offset and log height ratio
MIN_EXPONENT = cython.declare(cython.float, -60)  # Denormal weights would be slow.
MIN_SPREAD_VARIANCE = cython.declare(cython.double, 1e-3)
MIN_RESIDUAL_VARIANCE = cython.declare(cython.double, 1e-6)


def count_person_features(lag_count: int, has_layout: bool) -> int:
    layout_count = column.LAYOUT_FEATURE_SIZE * column.NEIGHBOURHOOD_COUNT if has_layout else 0
    return int(
        column.PERSON_FEATURE_SIZE + column.PERSON_LAG_FEATURE_SIZE * lag_count + layout_count
    )


def count_pair_features(lag_count: int) -> int:
    return int(column.PAIR_FEATURE_SIZE + column.PAIR_LAG_FEATURE_SIZE * lag_count)


def _compute_knees(gains: Mapping[int, float], column_count: int) -> Array:
    return np.array([KNEE / gains.get(index, 1) for index in range(column_count)], np.float32)


@cython.final
@cython.cclass
class RelationFeatureExtractor:
    """Computes the features for motion that was measured over `lags` seconds.

    It holds only constants, so threads may share it.
    """

    _lags: InFloatVector
    _has_layout: cython.bint
    _person_feature_count: cython.Py_ssize_t
    _person_lag_knees: InFloatVector
    _layout_knees: InFloatVector
    _pair_knees: InFloatVector

    def __init__(self, lags: Sequence[float], has_layout: bool) -> None:
        self._lags = np.array(lags, np.float32)
        self._has_layout = has_layout
        self._person_feature_count = count_person_features(len(lags), has_layout)
        self._person_lag_knees = _compute_knees(PERSON_LAG_GAINS, column.PERSON_LAG_FEATURE_SIZE)
        self._layout_knees = _compute_knees(LAYOUT_GAINS, column.LAYOUT_FEATURE_SIZE)
        pair_knees = _compute_knees(PAIR_GAINS, column.PAIR_FEATURE_SIZE)
        lag_knees = _compute_knees(PAIR_LAG_GAINS, column.PAIR_LAG_FEATURE_SIZE).repeat(len(lags))
        self._pair_knees = np.concatenate([pair_knees, lag_knees])

    def extract(self, motion_inputs: Arrays) -> Arrays:
        """Turn the result of `MotionHistory.update` into these float32 tensors.

        "person_features" [N, P] and "pair_features" [N, N, F]: see relation_layout.pxd.
        "pair_prior" [N, N]: the logit that two people are in one group, from their distance.
        "pair_mask" [N, N]: 1 for two different people, and 0 on the diagonal.
        """
        box_features, motion = motion_inputs["place"], motion_inputs["motion"]
        boxes: InFloatMatrix = np.ascontiguousarray(box_features, np.float32)
        motions: InFloatTensor = np.ascontiguousarray(motion, np.float32)
        count: cython.Py_ssize_t = boxes.shape[0]
        if boxes.shape[1] != source.BOX_FEATURE_SIZE:
            expected_shape = (count, source.BOX_FEATURE_SIZE)
            raise ValueError(f"place has shape {box_features.shape}, not {expected_shape}")
        motion_shape = (count, self._lags.shape[0], source.MOTION_FEATURE_SIZE)
        if (motions.shape[0], motions.shape[1], motions.shape[2]) != motion_shape:
            raise ValueError(f"motion has shape {motion.shape}, not {motion_shape}")

        person_features = np.empty((count, self._person_feature_count), np.float32)
        pair_features = np.empty((count, count, self._pair_knees.shape[0]), np.float32)
        pair_prior = np.empty((count, count), np.float32)
        pair_mask = np.empty((count, count), np.float32)
        frame = _Frame(boxes, motions, motion_inputs["period"].item())
        people: FloatMatrix = person_features
        _write_box_features(frame, people)
        self._write_motion_features(frame, people)
        if self._has_layout:
            self._write_layout_features(frame, people)
        self._write_pair_features(frame, pair_features)
        _write_prior_and_mask(frame, pair_prior, pair_mask)
        return {
            "person_features": person_features,
            "pair_features": pair_features,
            "pair_prior": pair_prior,
            "pair_mask": pair_mask,
        }

    @cython.cfunc
    def _write_motion_features(self, frame: _Frame, people: FloatMatrix) -> cython.void:
        for lag in range(self._lags.shape[0]):
            start: cython.Py_ssize_t = (
                column.PERSON_FEATURE_SIZE + lag * column.PERSON_LAG_FEATURE_SIZE
            )
            speed_sum: cython.float = 0
            for person in range(frame.count):
                motion = cython.address(frame.motion[person, lag, 0])
                velocity_x = motion[source.VELOCITY_X]
                velocity_y = motion[source.VELOCITY_Y]
                residual_x = velocity_x - motion[source.CAMERA_VELOCITY_X]
                residual_y = velocity_y - motion[source.CAMERA_VELOCITY_Y]
                features = cython.address(people[person, start])
                features[column.IMAGE_VELOCITY_X] = velocity_x
                features[column.IMAGE_VELOCITY_Y] = velocity_y
                features[column.IMAGE_SPEED] = _compute_length(velocity_x, velocity_y)
                features[column.RESIDUAL_VELOCITY_X] = residual_x
                features[column.RESIDUAL_VELOCITY_Y] = residual_y
                features[column.RESIDUAL_SPEED] = _compute_length(residual_x, residual_y)
                features[column.WIDTH_RATE] = motion[source.LOG_WIDTH_RATE]
                features[column.HEIGHT_RATE] = motion[source.LOG_HEIGHT_RATE]
                features[column.COVERAGE] = motion[source.LAG_COVERAGE]
                speed_sum += min(features[column.RESIDUAL_SPEED], MAX_AVERAGED_SPEED)
            for person in range(frame.count):
                features = cython.address(people[person, start])
                features[column.MEAN_RESIDUAL_SPEED] = speed_sum / frame.count
                for index in range(self._person_lag_knees.shape[0]):
                    features[index] = _squash(features[index], self._person_lag_knees[index])

    @cython.cfunc
    def _write_layout_features(self, frame: _Frame, people: FloatMatrix) -> cython.void:
        start: cython.Py_ssize_t = count_person_features(self._lags.shape[0], False)
        stride: cython.Py_ssize_t = column.NEIGHBOURHOOD_COUNT
        weights: FloatTensor = _compute_neighbour_weights(frame)
        for person in range(frame.count):
            for neighbourhood in range(stride):
                sums = _sum_offsets(
                    frame, person, cython.address(weights[neighbourhood, person, 0])
                )
                mean_x = sums.x / sums.weight
                mean_y = sums.y / sums.weight
                variance_x = max(sums.xx / sums.weight - mean_x * mean_x, 0) + MIN_SPREAD_VARIANCE
                variance_y = sums.yy / sums.weight - mean_y * mean_y
                covariance = sums.xy / sums.weight - mean_x * mean_y
                slope = covariance / variance_x
                residual_variance = max(variance_y - covariance * slope, 0) + MIN_RESIDUAL_VARIANCE
                features = cython.address(people[person, start + neighbourhood])
                features[column.MEAN_OFFSET_X * stride] = abs(mean_x)
                features[column.SPREAD_X * stride] = sqrt(variance_x)
                features[column.LINE_RESIDUAL * stride] = sqrt(residual_variance)
                features[column.LINE_SLOPE * stride] = abs(slope)
                for index in range(column.MEAN_OFFSET_X, self._layout_knees.shape[0]):
                    knee = self._layout_knees[index]
                    features[index * stride] = _squash(features[index * stride], knee)
                features[column.LOG_NEIGHBOUR_COUNT * stride] = log(sums.weight)

    @cython.cfunc
    def _write_pair_features(self, frame: _Frame, pairs: FloatTensor) -> cython.void:
        """Each pair is computed once, since few of its features depend on its order."""
        knees = cython.address(self._pair_knees[0])
        for first in range(frame.count):
            # Separate loops, because vector loads stall after scalar stores to the same address.
            for second in range(first, frame.count):
                self._measure_pair(frame, first, second, cython.address(pairs[first, second, 0]))
            for second in range(first, frame.count):
                features = cython.address(pairs[first, second, 0])
                swapped = cython.address(pairs[second, first, 0])
                for index in range(pairs.shape[2]):
                    features[index] = swapped[index] = _squash(features[index], knees[index])
                excess = frame.distances[first, second] - frame.nearest_distances[second]
                swapped[column.EXCESS_DISTANCE] = _squash(excess, knees[column.EXCESS_DISTANCE])
                swapped[column.FOOT_OFFSET_Y] = -features[column.FOOT_OFFSET_Y]
                swapped[column.HEAD_OFFSET_Y] = -features[column.HEAD_OFFSET_Y]
                swapped[column.LOG_HEIGHT_RATIO] = -features[column.LOG_HEIGHT_RATIO]

    @cython.cfunc
    def _measure_pair(
        self,
        frame: _Frame,
        first: cython.Py_ssize_t,
        second: cython.Py_ssize_t,
        features: cython.p_float,
    ) -> cython.void:
        """Write the `features` of the people at two indices, before they are squashed."""
        first_height = frame.heights[first]
        second_height = frame.heights[second]
        scale: cython.float = 2 / (first_height + second_height)
        offset_x = frame.offsets_x[first, second]
        offset_y = frame.offsets_y[first, second]
        distance = frame.distances[first, second]
        features[column.DISTANCE] = distance
        features[column.EXCESS_DISTANCE] = distance - frame.nearest_distances[first]
        features[column.OFFSET_X] = abs(offset_x) * scale
        features[column.FOOT_OFFSET_Y] = offset_y * scale
        features[column.HEAD_OFFSET_Y] = (offset_y - (first_height - second_height)) * scale
        features[column.LOG_HEIGHT_RATIO] = frame.log_heights[first] - frame.log_heights[second]
        features[column.GAP_X] = abs(offset_x) / (frame.widths[first] + frame.widths[second]) - 0.5

        lag_count: cython.Py_ssize_t = self._lags.shape[0]
        for lag in range(lag_count):
            first_motion = cython.address(frame.motion[first, lag, 0])
            second_motion = cython.address(frame.motion[second, lag, 0])
            velocity_x = (
                first_motion[source.VELOCITY_X] * first_height
                - second_motion[source.VELOCITY_X] * second_height
            )
            velocity_y = (
                first_motion[source.VELOCITY_Y] * first_height
                - second_motion[source.VELOCITY_Y] * second_height
            )
            rate = first_motion[source.LOG_HEIGHT_RATE] - second_motion[source.LOG_HEIGHT_RATE]
            coverage = min(first_motion[source.LAG_COVERAGE], second_motion[source.LAG_COVERAGE])
            seconds = coverage * self._lags[lag]
            past_x = offset_x - velocity_x * seconds
            past_y = offset_y - velocity_y * seconds
            past_offset = _compute_length(past_x * scale, past_y * scale)
            relative_speed = _compute_length(velocity_x * scale, velocity_y * scale)
            lag_features = cython.address(features[column.PAIR_FEATURE_SIZE + lag])
            lag_features[column.PAST_OFFSET * lag_count] = past_offset
            lag_features[column.RELATIVE_SPEED * lag_count] = relative_speed
            lag_features[column.HEIGHT_RATE_DIFFERENCE * lag_count] = abs(rate)
            lag_features[column.SHARED_COVERAGE * lag_count] = coverage


@cython.final
@cython.cclass
class _Frame:
    """One frame's inputs, and the values that several features are derived from."""

    count: cython.Py_ssize_t
    boxes: InFloatMatrix
    motion: InFloatTensor
    widths: FloatVector
    heights: FloatVector
    log_heights: FloatVector
    nearest_distances: FloatVector
    offsets_x: FloatMatrix  # [N, N], between the feet; on a panorama, by the shorter way round
    offsets_y: FloatMatrix
    distances: FloatMatrix  # [N, N], of PAR Eq. 4

    def __init__(self, boxes: InFloatMatrix, motion: InFloatTensor, period: float) -> None:
        self.count = boxes.shape[0]
        self.boxes = boxes
        self.motion = motion
        vectors: FloatMatrix = np.empty((4, self.count), np.float32)
        self.widths = vectors[0]
        self.heights = vectors[1]
        self.log_heights = vectors[2]
        self.nearest_distances = vectors[3]
        matrices: FloatTensor = np.empty((3, self.count, self.count), np.float32)
        self.offsets_x = matrices[0]
        self.offsets_y = matrices[1]
        self.distances = matrices[2]

        for person in range(self.count):
            self.widths[person] = max(boxes[person, source.BOX_WIDTH], MIN_BOX_SIDE)
            self.heights[person] = max(boxes[person, source.BOX_HEIGHT], MIN_BOX_SIDE)
            self.log_heights[person] = log(self.heights[person])
        for person in range(self.count):
            self._measure_distances(person, period)

    @cython.cfunc
    def _measure_distances(self, person: cython.Py_ssize_t, period: float) -> cython.void:
        """Fill one row of each matrix, in separate loops so that the compiler vectorizes them."""
        offsets_x = cython.address(self.offsets_x[person, 0])
        offsets_y = cython.address(self.offsets_y[person, 0])
        distances = cython.address(self.distances[person, 0])
        foot_x = self.boxes[person, source.FOOT_X]
        foot_y = self.boxes[person, source.FOOT_Y]
        for other in range(self.count):
            offsets_x[other] = wrap_offset(foot_x - self.boxes[other, source.FOOT_X], period)
            offsets_y[other] = foot_y - self.boxes[other, source.FOOT_Y]

        area = self.widths[person] * self.heights[person]
        for other in range(self.count):
            squared_offset = offsets_x[other] ** 2 + offsets_y[other] ** 2
            other_area = self.widths[other] * self.heights[other]
            distances[other] = sqrtf(squared_offset / (area + other_area))

        nearest: cython.float = MAX_NEAREST_DISTANCE
        for other in range(self.count):
            if other != person:
                nearest = min(nearest, distances[other])
        self.nearest_distances[person] = nearest


@cython.cfunc
def _write_box_features(frame: _Frame, people: FloatMatrix) -> cython.void:
    """The scales and offsets of the unsquashed features bring typical values near zero."""
    knee: cython.float = KNEE
    for person in range(frame.count):
        height = frame.heights[person]
        foot_depth: cython.float = (frame.boxes[person, source.FOOT_Y] - 0.5) / height
        people[person, column.LOG_ASPECT_RATIO] = 2 * log(frame.widths[person] / height) + 1.5
        people[person, column.LOG_HEIGHT] = 0.5 * frame.log_heights[person] + 0.5
        people[person, column.CENTRE_DEPTH] = _squash(foot_depth - 0.5, knee)
        people[person, column.FOOT_DEPTH] = _squash(foot_depth, knee)
        people[person, column.TRUNCATED_X] = frame.boxes[person, source.IS_TRUNCATED_X]
        people[person, column.TRUNCATED_Y] = frame.boxes[person, source.IS_TRUNCATED_Y]
        people[person, column.INVERSE_PERSON_COUNT] = 2.0 / frame.count


@cython.cfunc
def _write_prior_and_mask(frame: _Frame, prior: FloatMatrix, mask: FloatMatrix) -> cython.void:
    for first in range(frame.count):
        for second in range(frame.count):
            distance = min(frame.distances[first, second], MAX_PRIOR_DISTANCE)
            prior[first, second] = PRIOR_INTERCEPT + PRIOR_SLOPE * distance
            mask[first, second] = 1
        mask[first, first] = 0


@cython.cfunc
def _compute_neighbour_weights(frame: _Frame) -> Array:
    """Return [neighbourhoods, N, N]. Row i weights everyone, and person i with 1."""
    result = np.empty((column.NEIGHBOURHOOD_COUNT, frame.count, frame.count), np.float32)
    exponents: FloatTensor = result
    for neighbourhood in range(exponents.shape[0]):
        rate: cython.float = -1 / NEIGHBOURHOOD_SCALES[neighbourhood]
        for person in range(frame.count):
            inverse_height: cython.float = 1 / frame.heights[person]
            for other in range(frame.count):
                x = frame.offsets_x[person, other] * inverse_height
                y = frame.offsets_y[person, other] * inverse_height
                log_ratio = frame.log_heights[person] - frame.log_heights[other]
                squared_distance = x * x + DEPTH_WEIGHT * (y * y + log_ratio * log_ratio)
                exponents[neighbourhood, person, other] = max(rate * squared_distance, MIN_EXPONENT)
    return np.exp(result, out=result)  # Unlike libc's, NumPy's exp is vectorized.


@cython.cfunc
@cython.exceptval(check=False)
def _sum_offsets(frame: _Frame, person: cython.Py_ssize_t, weights: cython.p_float) -> Moments:
    """Sum everyone's offsets from `person`, in that person's heights, with `weights` [N]."""
    sums: Moments = Moments(weight=0, x=0, y=0, xx=0, yy=0, xy=0)
    inverse_height: cython.double = 1 / frame.heights[person]
    for other in range(frame.count):
        weight: cython.double = weights[other]
        x = frame.offsets_x[person, other] * inverse_height
        y = frame.offsets_y[person, other] * inverse_height
        sums.weight += weight
        sums.x += weight * x
        sums.y += weight * y
        sums.xx += weight * x * x
        sums.yy += weight * y * y
        sums.xy += weight * x * y
    return sums


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _squash(value: cython.float, knee: cython.float) -> cython.float:
    return FEATURE_BOUND * value / (abs(value) + knee)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_length(x: cython.float, y: cython.float) -> cython.float:
    return sqrtf(x * x + y * y + MIN_SQUARED_LENGTH)
