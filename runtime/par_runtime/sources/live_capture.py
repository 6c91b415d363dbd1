"""Reading one connection to a live stream."""

from collections.abc import Iterator
from time import monotonic

import av

from par_runtime.sources.containers import describe_ffmpeg_error
from par_runtime.sources.lazy_frame import LazyFrames
from par_runtime.sources.packet_flow import Packet
from par_runtime.sources.video_decoder import VideoDecoder

_MAX_BUSY_SECONDS = 0.5  # of decoding with no wait for the network, before packets are dropped
_MIN_WAIT_SECONDS = 0.001  # Reading a packet that has already arrived takes less.
_MIN_WAIT_FRACTION = 0.25  # of the previous packet's decoding time


class PacketDropPolicy:
    """Drops packets up to a key frame while decoding lags the stream, to bound the backlog."""

    def __init__(self) -> None:
        self._busy_seconds = 0.0  # spent decoding since the last wait for the network
        self._last_decode_seconds = 0.0
        self._is_dropping = False

    def should_decode(self, read_seconds: float, is_keyframe: bool) -> bool:
        """Return whether to decode the next packet, which took `read_seconds` to read."""
        min_wait_seconds = _MIN_WAIT_SECONDS
        if not self._is_dropping:
            min_wait_seconds = max(min_wait_seconds, _MIN_WAIT_FRACTION * self._last_decode_seconds)
        if read_seconds > min_wait_seconds:
            self._busy_seconds = 0.0
        is_lagging = self._busy_seconds > _MAX_BUSY_SECONDS
        awaits_keyframe = self._is_dropping and not is_keyframe
        self._is_dropping = is_lagging or awaits_keyframe
        return not self._is_dropping

    def record_decode_time(self, decode_seconds: float) -> None:
        self._busy_seconds += decode_seconds
        self._last_decode_seconds = decode_seconds


def read_stream(decoder: VideoDecoder, packets: Iterator[Packet], is_paced: bool) -> LazyFrames:
    """Yield the frames of a live stream's video `packets`, dropping those that are invalid or lag.

    `is_paced` tells that `packets` are delayed on this side, so that the clock cannot time them.
    """
    drop_policy = PacketDropPolicy()
    timer = decoder.create_live_timer(is_paced)
    use_clock = not decoder.has_timestamps
    dropped_count = 0
    read_start_time = monotonic()
    try:
        for packet in packets:
            arrival_time = monotonic()
            video_frames = []
            if drop_policy.should_decode(arrival_time - read_start_time, packet.is_keyframe):
                try:
                    video_frames = decoder.stream.decode(packet)
                except av.InvalidDataError:
                    dropped_count += 1
                drop_policy.record_decode_time(monotonic() - arrival_time)
            elif packet.size:
                dropped_count += 1
            for video_frame in video_frames:
                frame = decoder.wrap_frame(video_frame, dropped_count)
                dropped_count = 0
                timestamp = monotonic() if use_clock else video_frame.time
                yield from decoder.release_frames(timer.add_frame(frame, timestamp))
            read_start_time = monotonic()
    except av.FFmpegError as error:
        yield from decoder.release_frames(timer.flush_frames())
        raise decoder.create_read_error(describe_ffmpeg_error(error)) from None
    yield from decoder.release_frames(timer.flush_frames())
