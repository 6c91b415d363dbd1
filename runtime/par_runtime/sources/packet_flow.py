"""The rate at which packets arrive: measuring it over HTTP, and smoothing it for HLS."""

import queue
import threading
from collections.abc import Generator, Iterator
from time import monotonic
from typing import Any

import av

type Packet = av.Packet[Any]

_MAX_PACKET_INTERVAL_SECONDS = 5.0  # A larger step is a discontinuity.
_MAX_CAMERA_FPS = 120  # bounds the duration of packets that have no timestamps
_MIN_PROBE_SECONDS = 0.5
_MAX_PROBE_SECONDS = 10.0
_MAX_PROBE_BYTES = 256 << 20
_MIN_LEAD_GAIN_SECONDS = 0.2
_PROBE_SECONDS_PER_LEAD_SECOND = 0.25
_MAX_LIVE_LEAD_SECONDS = 30.0  # A live server may begin with a burst from its last key frame.
_MAX_DISCONNECT_LEAD_SECONDS = 1.0
_MAX_QUEUED_PACKETS = 4096


class _MediaClock:
    """Sums the intervals between the decoding timestamps of one stream's packets."""

    def __init__(self, default_interval: float, has_timestamps: bool = True) -> None:
        self.seconds = 0.0
        self._default_interval = default_interval
        self._has_timestamps = has_timestamps
        self._previous_timestamp: float | None = None

    def advance_time(self, packet: Packet) -> None:
        timestamp = None
        if self._has_timestamps and packet.dts is not None:
            timestamp = packet.dts * float(packet.time_base)
        interval = -1.0
        if timestamp is not None and self._previous_timestamp is not None:
            interval = timestamp - self._previous_timestamp
        is_continuous = 0 <= interval <= _MAX_PACKET_INTERVAL_SECONDS
        self.seconds += interval if is_continuous else self._default_interval
        self._previous_timestamp = timestamp


def _replay_packets(
    buffered: list[Packet], error: av.FFmpegError | None, remaining: Iterator[Packet]
) -> Iterator[Packet]:
    buffered.reverse()
    while buffered:
        yield buffered.pop()
    if error:
        raise error
    yield from remaining


def probe_for_recording(
    packets: Iterator[Packet], stream_index: int, has_timestamps: bool
) -> tuple[bool, Iterator[Packet]]:
    """Return whether a response of unknown length is a recording, and all of `packets`.

    A recording ends, or keeps arriving faster than it plays. A live stream does neither.
    """
    clock = _MediaClock(1 / _MAX_CAMERA_FPS, has_timestamps)
    buffered: list[Packet] = []
    byte_count = 0
    max_lead = 0.0  # of the media time over the clock
    start_time = last_gain_time = monotonic()
    is_recording = True
    error = None
    try:
        for packet in packets:
            buffered.append(packet)
            byte_count += packet.size
            if packet.stream_index == stream_index:
                clock.advance_time(packet)
            now = monotonic()
            lead = clock.seconds - (now - start_time)
            if lead > max_lead + _MIN_LEAD_GAIN_SECONDS:
                max_lead, last_gain_time = lead, now
            probe_seconds = _MIN_PROBE_SECONDS + _PROBE_SECONDS_PER_LEAD_SECOND * max_lead
            if now - last_gain_time > probe_seconds:
                is_recording = False
                break
            is_at_limit = byte_count > _MAX_PROBE_BYTES or now - start_time > _MAX_PROBE_SECONDS
            if is_at_limit or lead > _MAX_LIVE_LEAD_SECONDS:
                break
    except av.FFmpegError as read_error:
        error = read_error
        is_disconnect = not isinstance(error, av.InvalidDataError)
        is_recording = not is_disconnect or max_lead > _MAX_DISCONNECT_LEAD_SECONDS
    return is_recording, _replay_packets(buffered, error, packets)


def _fill_queue(
    packets: Iterator[Packet],
    packet_queue: queue.Queue[tuple[Packet, float] | Exception],
) -> None:
    try:
        try:
            for packet in packets:
                packet_queue.put((packet, monotonic()))
        except av.FFmpegError as error:
            packet_queue.put(error)
    except queue.ShutDown:
        pass
    finally:
        packet_queue.shutdown()


def pace_packets(
    packets: Iterator[Packet], frame_interval: float, closed: threading.Event
) -> Generator[Packet]:
    """Yield one stream's `packets`, which arrive in bursts, at the rate at which they play.

    A thread reads ahead, so that a download delays no packet. Setting `closed` ends the iteration.
    """
    packet_queue: queue.Queue[tuple[Packet, float] | Exception]
    packet_queue = queue.Queue(_MAX_QUEUED_PACKETS)
    thread = threading.Thread(
        target=_fill_queue, args=(packets, packet_queue), name="par-edge download", daemon=True
    )
    thread.start()
    clock = _MediaClock(frame_interval)
    start_time = 0.0  # by the clock, at which the media time was 0
    try:
        while True:
            item = packet_queue.get()
            if isinstance(item, Exception):
                raise item
            packet, arrival_time = item
            clock.advance_time(packet)
            start_time = max(start_time, arrival_time - clock.seconds)  # after a late segment
            if closed.wait(start_time + clock.seconds - monotonic()):
                return
            yield packet
    except queue.ShutDown:
        return
    finally:
        packet_queue.shutdown(immediate=True)
        thread.join()
