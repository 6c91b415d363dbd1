"""Recovery of capture times from timestamps that are reordered, invalid, restarted or missing."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from statistics import median_low
from time import monotonic

_MAX_REGULAR_RATIO = 1.5  # of an interval to the typical interval
_MIN_REGULAR_RATIO = 1 / 16
_MAX_REORDER_FRAMES = 16  # the limit of H.264 and HEVC
_INTERVAL_HISTORY_LENGTH = 9
_MAX_CLOCK_LEAD_SECONDS = 2.0  # of a real-time stream's interval over the interval of arrival


class FrameTimer[FrameT]:
    """Assigns increasing times, in seconds from the first frame, to frames in display order.

    A frame whose timestamp follows at the typical interval is released at once. Any other is held
    until later timestamps show whether it is out of order, an outlier, a gap or a restart.
    """

    def __init__(self, frame_interval: float, max_lookahead: int, is_real_time: bool) -> None:
        """`frame_interval` is the nominal interval. At most `max_lookahead` frames are held.

        If `is_real_time`, frames arrive as they are captured: the clock then bounds each gap, and
        no frame is held until a timestamp has decreased.
        """
        self._max_lookahead = max_lookahead
        self._lookahead = 0 if is_real_time else max_lookahead
        self._is_real_time = is_real_time
        self._frames: deque[FrameT] = deque()
        self._timestamps: deque[float | None] = deque()
        self._intervals = deque([frame_interval] * 2, _INTERVAL_HISTORY_LENGTH)
        self._typical_interval = frame_interval
        self._input_timestamp: float | None = None  # of the latest frame added
        self._timestamp: float | None = None  # of the latest frame released, as corrected
        self._time: float | None = None  # of the latest frame released
        self._release_time = 0.0  # by the clock

    def add_frame(self, frame: FrameT, timestamp: float | None) -> Iterator[tuple[FrameT, float]]:
        """Add the next frame, and yield each frame whose time is now known, with that time."""
        previous_timestamp = self._input_timestamp
        self._input_timestamp = timestamp
        if timestamp is not None and previous_timestamp is not None:
            if timestamp < previous_timestamp:
                self._lookahead = self._max_lookahead
            elif timestamp == previous_timestamp:
                timestamp = None
        self._frames.append(frame)
        self._timestamps.append(timestamp)
        while self._frames and (len(self._frames) > self._lookahead or self._is_next_regular()):
            yield self._release_frame()

    def flush_frames(self) -> Iterator[tuple[FrameT, float]]:
        """Yield the frames that are held, at the end of the stream."""
        while self._frames:
            if len(self._frames) == 1 and self._is_next_too_early():
                self._timestamps[0] = None  # FFmpeg infers it as one tick after the last DTS.
            yield self._release_frame()

    def _is_regular(self, interval: float) -> bool:
        return _MIN_REGULAR_RATIO < interval / self._typical_interval < _MAX_REGULAR_RATIO

    def _is_next_regular(self) -> bool:
        if self._timestamp is None:
            return True
        timestamp = self._timestamps[0]
        return timestamp is not None and self._is_regular(timestamp - self._timestamp)

    def _is_next_too_early(self) -> bool:
        timestamp = self._timestamps[0]
        if timestamp is None or self._timestamp is None:
            return False
        return timestamp - self._timestamp < _MIN_REGULAR_RATIO * self._typical_interval

    def _release_frame(self) -> tuple[FrameT, float]:
        previous_timestamp = self._timestamp
        if previous_timestamp is None or self._is_next_regular():
            timestamp = self._timestamps[0]
        else:
            self._restore_order(previous_timestamp)
            timestamp = self._correct_timestamp(previous_timestamp)
        interval = self._typical_interval
        if timestamp is not None and previous_timestamp is not None:
            interval = self._get_interval(timestamp - previous_timestamp)
        self._timestamp = timestamp
        self._time = 0.0 if self._time is None else self._time + interval
        self._intervals.append(interval)
        self._typical_interval = median_low(self._intervals)
        self._timestamps.popleft()
        return self._frames.popleft(), self._time

    def _get_interval(self, difference: float) -> float:
        """Return the time between two frames whose timestamps are `difference` apart."""
        if self._is_real_time:
            now = monotonic()
            clock_interval = now - self._release_time
            self._release_time = now
            if difference > clock_interval + _MAX_CLOCK_LEAD_SECONDS:
                return max(clock_interval, self._typical_interval)
        return difference if difference > 0 else self._typical_interval

    def _restore_order(self, previous_timestamp: float) -> None:
        """Give the next frame the lowest nearby timestamp, as B-frames in AVI or ASF require."""
        next_timestamp = self._timestamps[0]
        if next_timestamp is None:
            return
        lowest_index, lowest_timestamp = 0, next_timestamp
        following = list(islice(self._timestamps, 1, _MAX_REORDER_FRAMES + 1))
        for index, timestamp in enumerate(following, 1):
            if timestamp is None or timestamp <= previous_timestamp or timestamp == next_timestamp:
                break
            if timestamp < lowest_timestamp:
                lowest_index, lowest_timestamp = index, timestamp
        reorder_frames = (next_timestamp - lowest_timestamp) / self._typical_interval
        if reorder_frames <= _MAX_REORDER_FRAMES and next_timestamp not in following:
            self._timestamps[0] = lowest_timestamp
            self._timestamps[lowest_index] = next_timestamp

    def _correct_timestamp(self, previous_timestamp: float) -> float:
        """Return the next timestamp, interpolated if it is missing or an outlier."""
        next_timestamp = self._timestamps[0]
        if anchor := self._find_anchor(previous_timestamp):
            index, timestamp = anchor
            return previous_timestamp + (timestamp - previous_timestamp) / (index + 1)
        if next_timestamp is None:
            return previous_timestamp + self._typical_interval
        return next_timestamp

    def _find_anchor(self, previous_timestamp: float) -> tuple[int, float] | None:
        """Return the index and timestamp at which valid timestamps resume, if the next is not."""
        next_timestamp = self._timestamps[0]
        is_forward = next_timestamp is not None and next_timestamp > previous_timestamp
        preceding_timestamp = next_timestamp
        for index, timestamp in enumerate(islice(self._timestamps, 1, None), 1):
            is_continuous = False
            if timestamp is not None and preceding_timestamp is not None:
                is_continuous = self._is_regular(timestamp - preceding_timestamp)
            preceding_timestamp = timestamp
            if timestamp is None or is_continuous or timestamp <= previous_timestamp:
                continue
            if is_forward:
                if next_timestamp is not None and timestamp < next_timestamp:
                    return index, timestamp
            elif self._is_regular((timestamp - previous_timestamp) / (index + 1)):
                return index, timestamp
        return None
