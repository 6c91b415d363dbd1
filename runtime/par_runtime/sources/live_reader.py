"""Reconnecting to a live source, and dropping the frames that a slow consumer cannot process."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from time import monotonic

from par_runtime.core import SourceError
from par_runtime.sources.containers import SourceUnavailableError
from par_runtime.sources.lazy_frame import LazyFrame, LazyFrames

POLL_INTERVAL_SECONDS = 0.1  # between checks of a stop event
_MIN_RETRY_DELAY_SECONDS = 0.25
_MAX_RETRY_DELAY_SECONDS = 2.0
_STALE_AGE_FRACTION = 0.7  # of the frame interval; for an older frame, the next is worth the wait
_JOIN_TIMEOUT_SECONDS = 1.0

logger = logging.getLogger(__name__)


def wait_for_source[T](
    open_source: Callable[[], T], timeout: float, stop: threading.Event
) -> T | None:
    """Return `open_source()`, retrying for `timeout` seconds while the source is unavailable.

    Returns None if `stop` is set first.
    """
    deadline = monotonic() + timeout
    retry_delay = _MIN_RETRY_DELAY_SECONDS
    log_level = logging.WARNING
    while True:
        try:
            return open_source()
        except SourceUnavailableError as error:
            if monotonic() >= deadline:
                raise
            logger.log(log_level, "%s; waiting for it", str(error))
            log_level = logging.DEBUG
        if stop.wait(retry_delay):
            return None
        retry_delay = min(2 * retry_delay, _MAX_RETRY_DELAY_SECONDS)


def read_with_reconnection(
    source_name: str,
    first_connection: LazyFrames,
    connect: Callable[[], LazyFrames],
    reconnect_timeout: float,
    closed: threading.Event,
    launch_timeout: float = 0.0,
) -> LazyFrames:
    """Yield the frames of `first_connection`, and after each failure those of `connect()`.

    Frame times advance through an outage. The error is raised once an outage has lasted
    `reconnect_timeout` seconds, or `launch_timeout` if there has been no frame. Setting `closed`
    ends the retries.
    """
    frame_time = 0.0
    last_arrival_time: float | None = None
    outage_start_time: float | None = None
    retry_delay = _MIN_RETRY_DELAY_SECONDS
    is_first_attempt = True
    while True:
        time_offset = None  # from this connection's frame times to the source's
        try:
            connection = first_connection if is_first_attempt else connect()
            with closing(connection):
                for frame in connection:
                    if time_offset is None:
                        outage_seconds = 0.0
                        if last_arrival_time is not None:
                            outage_seconds = monotonic() - last_arrival_time
                            message = "%s: reconnected after %.1f s"
                            logger.warning(message, source_name, outage_seconds)
                        time_offset = frame_time + outage_seconds - frame.time
                        outage_start_time = None
                        retry_delay = _MIN_RETRY_DELAY_SECONDS
                    frame_time = time_offset + frame.time
                    last_arrival_time = monotonic()
                    yield frame._replace(time=frame_time)
            return
        except SourceError as error:
            if closed.is_set():
                return
            is_first_attempt = False
            log_level = logging.DEBUG
            if outage_start_time is None:
                outage_start_time = monotonic()
                log_level = logging.WARNING
            timeout = launch_timeout if last_arrival_time is None else reconnect_timeout
            if monotonic() - outage_start_time >= timeout:
                raise
            logger.log(log_level, "%s; reconnecting", str(error))
        if closed.wait(retry_delay):
            return
        retry_delay = min(2 * retry_delay, _MAX_RETRY_DELAY_SECONDS)


class _LatestFrameBuffer:
    """Passes frames between two threads. A new frame replaces one that has not been taken."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._frame: LazyFrame | None = None
        self._arrival_time = 0.0
        self._frame_interval = 0.0
        self._is_finished = False
        self._error: Exception | None = None

    def put_frame(self, frame: LazyFrame) -> None:
        with self._condition:
            if self._frame is not None:
                dropped_count = self._frame.dropped_count + 1 + frame.dropped_count
                frame = frame._replace(dropped_count=dropped_count)
            self._frame = frame
            now = monotonic()
            self._frame_interval = now - self._arrival_time
            self._arrival_time = now
            self._condition.notify()

    def finish(self, error: Exception | None = None) -> None:
        """Mark the end of the frames. `consume_frames` raises `error` after the last one."""
        with self._condition:
            self._is_finished = True
            self._error = error
            self._condition.notify()

    def consume_frames(self, stop: threading.Event) -> LazyFrames:
        """Yield the latest frame on each request, until `finish` is called or `stop` is set."""
        while not stop.is_set():
            with self._condition:
                self._condition.wait_for(self._is_ready, POLL_INTERVAL_SECONDS)
                if self._is_stale():
                    self._condition.wait(min(self._frame_interval / 2, POLL_INTERVAL_SECONDS))
                frame = self._frame
                self._frame = None
                is_finished = self._is_finished
            if frame is not None:
                yield frame
            elif is_finished:
                if self._error is not None:
                    raise self._error
                return

    def _is_ready(self) -> bool:
        return self._frame is not None or self._is_finished

    def _is_stale(self) -> bool:
        """Return whether the consumer is dropping frames and the next frame is almost due."""
        if self._frame is None or not self._frame.dropped_count or self._is_finished:
            return False
        return monotonic() - self._arrival_time > _STALE_AGE_FRACTION * self._frame_interval


def _fill_buffer(buffer: _LatestFrameBuffer, frames: LazyFrames, closed: threading.Event) -> None:
    try:
        with closing(frames):
            for frame in frames:
                buffer.put_frame(frame)
                if closed.is_set():
                    break
    except Exception as error:
        buffer.finish(error)
    else:
        buffer.finish()


def read_latest_frames(
    frames: LazyFrames, closed: threading.Event, stop: threading.Event
) -> LazyFrames:
    """Read `frames` in a thread, and yield the latest on each request, counting those dropped.

    The generator ends when `stop` is set. It sets `closed` however it ends.
    """
    buffer = _LatestFrameBuffer()
    thread = threading.Thread(
        target=_fill_buffer, args=(buffer, frames, closed), name="par-edge source", daemon=True
    )
    thread.start()
    try:
        yield from buffer.consume_frames(stop)
    finally:
        closed.set()
        thread.join(_JOIN_TIMEOUT_SECONDS)
