"""Box and motion features: the relation network's inputs, in training and in deployment."""

from collections.abc import Sequence

import cython
import numpy as np
from cython.cimports.libc.math import log
from cython.cimports.par_runtime.core.buffers import (
    DoubleVector,
    FloatMatrix,
    FloatTensor,
    InDoubleMatrix,
    InDoubleVector,
)
from cython.cimports.par_runtime.core.panorama import wrap_offset
from cython.cimports.par_runtime.tracking import feature_layout as layout
from cython.cimports.par_runtime.tracking.row_allocator import RowAllocation
from cython.cimports.par_runtime.tracking.structs import ObservationMatrix, ObservationVector

from par_runtime.core import Array, Arrays, Size
from par_runtime.tracking.row_allocator import ROW_CAPACITY

BOX_FEATURE_COUNT: int = layout.BOX_FEATURE_SIZE
MOTION_FEATURE_COUNT: int = layout.MOTION_FEATURE_SIZE
NO_WRAP_PERIOD = 1e4  # the "period" input for a frame that is not a panorama

SNAPSHOT_INTERVAL_SECONDS = cython.declare(cython.double, 0.1)
MIN_SNAPSHOT_INTERVAL_SECONDS = cython.declare(cython.double, 0.99 * SNAPSHOT_INTERVAL_SECONDS)
SPARE_SNAPSHOT_COUNT = 4
MIN_SPAN_SECONDS = cython.declare(
    cython.double, 0.4
)  # Over less, box jitter would look like speed.
MIN_BOX_SIDE = cython.declare(cython.double, 1e-3)  # in frame heights
TRUNCATION_MARGIN = cython.declare(cython.double, 0.01)  # in frame heights

_OBSERVATION_DTYPE = np.dtype(
    [(name, np.float64) for name in ("foot_x", "foot_y", "log_width", "log_height", "time")]
)


@cython.final
@cython.cclass
class MotionHistory:
    """Compares each person's box with their boxes `lags` seconds earlier.

    A snapshot holds everyone's latest observation with its own time, and a new track's first
    observation is copied into all earlier snapshots. So young tracks, gaps and any frame rate all
    reduce to one lookup, followed by a division by the time that elapsed.
    """

    _lags: InDoubleVector
    _is_panorama: cython.bint
    _latest: ObservationVector  # [rows]
    _snapshots: ObservationMatrix  # [rows, snapshots], a ring buffer that a new row fills
    _snapshot_times: DoubleVector
    _newest_snapshot: cython.Py_ssize_t
    _used_row_count: cython.Py_ssize_t
    _heights: DoubleVector  # [rows], of the latest boxes
    _sorted_velocities_x: DoubleVector  # scratch space for the medians
    _sorted_velocities_y: DoubleVector
    _frame_size: object
    _frame_inputs: dict[str, Array]

    def __init__(self, lags: Sequence[float], panorama: bool) -> None:
        if not min(lags, default=0) > 0:
            raise ValueError(f"lags must be one or more positive numbers of seconds, not {lags}")
        snapshot_count = round(max(lags) / SNAPSHOT_INTERVAL_SECONDS) + SPARE_SNAPSHOT_COUNT
        self._lags = np.array(lags, np.float64)
        self._is_panorama = panorama
        self._latest = np.zeros(ROW_CAPACITY, _OBSERVATION_DTYPE)
        self._snapshots = np.empty((ROW_CAPACITY, snapshot_count), _OBSERVATION_DTYPE)
        self._snapshot_times = np.full(snapshot_count, -np.inf)
        self._newest_snapshot = 0
        self._used_row_count = 0
        self._heights = np.zeros(ROW_CAPACITY)
        self._sorted_velocities_x = np.zeros(ROW_CAPACITY)
        self._sorted_velocities_y = np.zeros(ROW_CAPACITY)

    def update(
        self, rows: RowAllocation, boxes: Array, time: float, size: Size, static_seconds: float = 0
    ) -> Arrays:
        """Record the `boxes` [N, 4] of a frame of `size`, and return these float32 tensors.

        "place" [N, 6] and "motion" [N, lags, 7]: the columns are listed in feature_layout.pxd. The
            camera velocity is 0 for lags within `static_seconds`, for which the camera is known to
            have been static.
        "period" [1]: the x distance after which the image wraps around, in frame heights.
        "extent" [1]: the frame's width, in frame heights.
        """
        corners: InDoubleMatrix = np.ascontiguousarray(boxes, np.float64)
        if corners.shape[0] != rows.count or corners.shape[1] != 4:
            raise ValueError(f"boxes must have shape [{rows.count}, 4], not {np.shape(boxes)}")
        if rows.count > self._latest.shape[0]:
            raise ValueError(f"{rows.count} boxes in one frame; the limit is {ROW_CAPACITY}")
        box_features = np.empty((rows.count, BOX_FEATURE_COUNT), np.float32)
        motion = np.zeros((rows.count, self._lags.shape[0], MOTION_FEATURE_COUNT), np.float32)
        motion_view: FloatTensor = motion

        width, height = size
        self._record_boxes(rows, corners, time, width, height, box_features)
        for lag_index in range(self._lags.shape[0]):
            existing_count = self._compute_motion(rows, time, lag_index, motion_view)
            if existing_count and self._lags[lag_index] > static_seconds:
                self._compute_camera_velocity(rows, existing_count, lag_index, motion_view)
        if time - self._snapshot_times[self._newest_snapshot] > MIN_SNAPSHOT_INTERVAL_SECONDS:
            self._take_snapshot(time)
        return {"place": box_features, "motion": motion, **self._get_frame_inputs(size)}

    @cython.cfunc
    def _record_boxes(
        self,
        rows: RowAllocation,
        boxes: InDoubleMatrix,
        time: float,
        frame_width: float,
        frame_height: float,
        features: FloatMatrix,
    ) -> cython.void:
        """Store `boxes` as the latest observations, and write their box `features`."""
        margin = TRUNCATION_MARGIN * frame_height
        for person in range(rows.count):
            x1, y1, x2, y2 = boxes[person, 0], boxes[person, 1], boxes[person, 2], boxes[person, 3]
            foot_x = (x1 + x2) / 2 / frame_height
            foot_y = y2 / frame_height
            width = max((x2 - x1) / frame_height, MIN_BOX_SIDE)
            height = max((y2 - y1) / frame_height, MIN_BOX_SIDE)
            reaches_side = x1 < margin or x2 > frame_width - margin
            features[person, layout.FOOT_X] = foot_x
            features[person, layout.FOOT_Y] = foot_y
            features[person, layout.BOX_WIDTH] = width
            features[person, layout.BOX_HEIGHT] = height
            features[person, layout.IS_TRUNCATED_X] = reaches_side and not self._is_panorama
            features[person, layout.IS_TRUNCATED_Y] = y1 < margin or y2 > frame_height - margin

            row = rows.entries[person].row
            latest = cython.address(self._latest[row])
            if self._is_panorama:
                offset = wrap_offset(foot_x - latest.foot_x, frame_width / frame_height)
                foot_x = latest.foot_x + offset
            latest.foot_x = foot_x
            latest.foot_y = foot_y
            latest.log_width = log(width)
            latest.log_height = log(height)
            latest.time = time
            self._heights[row] = height
            if rows.entries[person].is_new:
                for snapshot in range(self._snapshots.shape[1]):
                    self._snapshots[row, snapshot] = self._latest[row]
            self._used_row_count = max(self._used_row_count, rows.entries[person].row + 1)

    @cython.cfunc
    def _find_nearest_snapshot(self, time: float) -> cython.Py_ssize_t:
        """Return the index of the snapshot nearest to `time`. A tie goes to the older one."""
        times = self._snapshot_times
        snapshot_count: cython.Py_ssize_t = times.shape[0]
        nearest: cython.Py_ssize_t = self._newest_snapshot
        for _ in range(snapshot_count - 1):
            older: cython.Py_ssize_t = nearest - 1 if nearest else snapshot_count - 1
            if time - times[older] > times[nearest] - time:
                break
            nearest = older
        return nearest

    @cython.cfunc
    def _compute_motion(
        self, rows: RowAllocation, time: float, lag_index: cython.Py_ssize_t, motion: FloatTensor
    ) -> cython.Py_ssize_t:
        """Write each person's own `motion` over one lag.

        Also sorts the image velocities of the tracks that are not new, and returns their number.
        """
        lag = self._lags[lag_index]
        snapshot = self._find_nearest_snapshot(time - lag)
        existing_count: cython.Py_ssize_t = 0
        for person in range(rows.count):
            row = rows.entries[person].row
            current = self._latest[row]
            past = self._snapshots[row, snapshot]
            elapsed = current.time - past.time
            span = max(elapsed, MIN_SPAN_SECONDS)
            velocity_x = (current.foot_x - past.foot_x) / span
            velocity_y = (current.foot_y - past.foot_y) / span

            features = cython.address(motion[person, lag_index, 0])
            features[layout.VELOCITY_X] = velocity_x / self._heights[row]
            features[layout.VELOCITY_Y] = velocity_y / self._heights[row]
            features[layout.LOG_WIDTH_RATE] = (current.log_width - past.log_width) / span
            features[layout.LOG_HEIGHT_RATE] = (current.log_height - past.log_height) / span
            features[layout.LAG_COVERAGE] = min(elapsed / lag, 1)

            if not rows.entries[person].is_new:
                _insert_sorted(self._sorted_velocities_x, existing_count, velocity_x)
                _insert_sorted(self._sorted_velocities_y, existing_count, velocity_y)
                existing_count += 1
        return existing_count

    @cython.cfunc
    def _compute_camera_velocity(
        self,
        rows: RowAllocation,
        existing_count: cython.Py_ssize_t,
        lag_index: cython.Py_ssize_t,
        motion: FloatTensor,
    ) -> cython.void:
        """Write the median of the `existing_count` sorted velocities into `motion`."""
        median_x = _get_median(self._sorted_velocities_x, existing_count)
        median_y = _get_median(self._sorted_velocities_y, existing_count)
        for person in range(rows.count):
            if not rows.entries[person].is_new:
                height = self._heights[rows.entries[person].row]
                motion[person, lag_index, layout.CAMERA_VELOCITY_X] = median_x / height
                motion[person, lag_index, layout.CAMERA_VELOCITY_Y] = median_y / height

    @cython.cfunc
    def _take_snapshot(self, time: float) -> cython.void:
        self._newest_snapshot = (self._newest_snapshot + 1) % self._snapshots.shape[1]
        self._snapshot_times[self._newest_snapshot] = time
        for row in range(self._used_row_count):
            self._snapshots[row, self._newest_snapshot] = self._latest[row]

    @cython.cfunc
    def _get_frame_inputs(self, size: Size) -> dict[str, Array]:
        if size != self._frame_size:
            extent = size[0] / size[1]
            period = extent if self._is_panorama else NO_WRAP_PERIOD
            self._frame_size = size
            self._frame_inputs = {
                "period": np.array([period], np.float32),
                "extent": np.array([extent], np.float32),
            }
        return self._frame_inputs


@cython.cfunc
def _insert_sorted(values: DoubleVector, count: cython.Py_ssize_t, value: float) -> cython.void:
    """Insert `value` among the first `count` of `values`, which are in ascending order."""
    index: cython.Py_ssize_t = count
    while index > 0 and values[index - 1] > value:
        values[index] = values[index - 1]
        index -= 1
    values[index] = value


@cython.cfunc
def _get_median(sorted_values: DoubleVector, count: cython.Py_ssize_t) -> cython.double:
    return (sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
