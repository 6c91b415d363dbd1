"""Finding the parts of a joined transport stream, whose video may change its PID."""

import math
from collections.abc import Iterator
from itertools import islice

from av.container import InputContainer
from av.stream import Stream

from par_runtime.sources.corruption import CorruptionError
from par_runtime.sources.packet_flow import Packet

_UNREAD_PART = (
    "a joined part has another program number or stream order, which is readable only from a "
    "local file"
)
_MAX_PROBED_PACKETS = 16  # FFmpeg may release them out of file order.
_MAX_CONTINUOUS_INTERVALS = 1.5  # frame intervals between two packets of one part


def _get_decoding_time(packet: Packet) -> float | None:
    return None if packet.dts is None else float(packet.dts * packet.time_base)


class StreamExtents:
    """The byte offsets at which the streams of a transport stream begin, and its video ends."""

    def __init__(self, video_id: int, frame_interval: float) -> None:
        self.last_video_offset = 0
        self._video_id = video_id
        self._first_offsets: dict[int, int] = {}
        self._last_video_time: float | None = None
        self._max_interval = _MAX_CONTINUOUS_INTERVALS * frame_interval

    def record_packet(self, packet: Packet) -> None:
        if packet.pos and packet.stream:
            self._first_offsets.setdefault(packet.stream.id, packet.pos)
        if self.is_video_packet(packet):
            self.last_video_offset = packet.pos or 0
            self._last_video_time = _get_decoding_time(packet)

    def is_video_packet(self, packet: Packet) -> bool:
        return bool(packet.pos and packet.stream and packet.stream.id == self._video_id)

    def may_begin_part(self, packet: Packet) -> bool:
        """Return whether `packet` is a key frame after a discontinuity in the video's time."""
        if not packet.is_keyframe or not self.is_video_packet(packet):
            return False
        time = _get_decoding_time(packet)
        if time is None or self._last_video_time is None:
            return False
        return not 0 < time - self._last_video_time <= self._max_interval

    def has_packets(self, stream_id: int) -> bool:
        return stream_id in self._first_offsets

    def is_concurrent(self, stream_id: int) -> bool:
        """Return whether the stream began before the video ended, as another program's does."""
        return self._first_offsets.get(stream_id, math.inf) <= self.last_video_offset


def find_next_video_stream(container: InputContainer, extents: StreamExtents) -> Stream | None:
    """Return the first video stream with a packet in `container`, excluding concurrent ones."""
    if not container.streams.video:
        return None
    first_packets = [
        packet
        for packet in islice(container.demux(container.streams.video), _MAX_PROBED_PACKETS)
        if packet.pos
        and packet.stream
        and (extents.is_video_packet(packet) or not extents.is_concurrent(packet.stream.id))
    ]
    return min(first_packets, key=lambda packet: packet.pos or 0).stream if first_packets else None


def reject_unread_parts(
    container: InputContainer, packets: Iterator[Packet], extents: StreamExtents
) -> Iterator[Packet]:
    """Yield `packets`. Raises `CorruptionError` if FFmpeg did not merge a part's video stream."""
    pcr_pids = [program.pcr_pid for program in container.programs]
    program_count = len(pcr_pids)
    is_awaiting_key_frame = False
    for packet in packets:
        current_pids = [program.pcr_pid for program in container.programs]
        if current_pids != pcr_pids and len(current_pids) == 1 == program_count:
            if is_awaiting_key_frame:
                raise CorruptionError(_UNREAD_PART)
            pcr_pids, is_awaiting_key_frame = current_pids, True
        if packet.is_keyframe and extents.is_video_packet(packet):
            is_awaiting_key_frame = False
        yield packet
    has_later_video = any(
        extents.has_packets(stream.id) and not extents.is_concurrent(stream.id)
        for stream in container.streams.video
    )
    if is_awaiting_key_frame or has_later_video or len(container.programs) > program_count:
        raise CorruptionError(_UNREAD_PART)
