"""Detection of truncated or corrupt video files that FFmpeg reads without an error."""

from collections.abc import Iterator

import av
from av.container import InputContainer

from par_runtime.sources.packet_flow import Packet

_MPEGTS_PACKET_SIZES = (188, 192, 204)  # bytes
_MAX_MATROSKA_GAP_BYTES = 512  # far more than the headers between two blocks
_DURATION_TOLERANCE_FRAMES = 1.5
_MAX_MULTIPART_TRAILER_BYTES = 128  # a final boundary, with no part after it
MAX_JOIN_DELAY_PACKETS = 2  # from the packet that FFmpeg flags to the first one after a join
_MIN_PLACEHOLDER_FRAME_COUNT = 1 << 30  # written by a muxer that cannot seek back to its header


class CorruptionError(Exception):
    """A recording is corrupt or truncated. The message has neither its name nor the position."""


def get_declared_frame_count(stream: av.VideoStream) -> int | None:
    return stream.frames if 0 < stream.frames < _MIN_PLACEHOLDER_FRAME_COUNT else None


class CorruptionDetector:
    """Compares the packets of all streams with what the container declares."""

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, frame_interval: float
    ) -> None:
        """`frame_interval` is the nominal time between the frames of `stream`, in seconds."""
        self._container = container
        self._stream = stream
        self._format_name = container.format.name.split(",")[0]
        self._max_frame_interval = frame_interval
        self._previous_video_time: float | None = None
        self._end_time = 0.0  # of the packets so far, in seconds
        self._last_video_offset = 0  # in bytes
        self._end_offset = 0  # of the packets so far, in bytes

    def filter_video_packets(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Yield the video stream's `packets`. Raises `CorruptionError` at the first corruption.

        Where transport streams are joined, the continuity counter restarts, and FFmpeg flags an
        intact packet. A key frame follows a join; the decoder detects a frame that is incomplete.
        """
        may_have_joins = self._format_name in ("mpegts", "hls")
        max_pending_count = MAX_JOIN_DELAY_PACKETS if may_have_joins else 0
        pending_packets: list[Packet] = []
        for packet in self._check_packets(packets):
            if not pending_packets and not packet.is_corrupt:
                yield packet
                continue
            is_join = bool(pending_packets) and packet.is_keyframe
            pending_packets.append(packet)
            if is_join:
                yield from pending_packets
                pending_packets = []
            elif len(pending_packets) > max_pending_count:
                break
        if pending_packets:
            raise CorruptionError("a frame is incomplete")
        if truncation := self._check_end_of_file():
            raise CorruptionError(truncation)

    def _check_packets(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Yield the video stream's `packets`, recording the time and offset of all of them."""
        try:
            for packet in packets:
                if not packet.size:
                    continue
                is_video_packet = packet.stream_index == self._stream.index
                self._advance_time(packet, is_video_packet)
                if self._format_name in ("matroska", "mpjpeg"):
                    # After corrupt Matroska data, FFmpeg silently skips to the next intact cluster.
                    gap_bytes = self._advance_offset(packet)
                    if self._format_name == "matroska" and gap_bytes > _MAX_MATROSKA_GAP_BYTES:
                        raise CorruptionError(f"{gap_bytes} bytes are unreadable")
                if is_video_packet:
                    self._last_video_offset = max(self._last_video_offset, packet.pos or 0)
                    yield packet
        except av.InvalidDataError:
            trailing_bytes = (self._container.size or 0) - self._end_offset
            if self._format_name != "mpjpeg" or trailing_bytes > _MAX_MULTIPART_TRAILER_BYTES:
                raise

    def _check_end_of_file(self) -> str | None:
        """After the last packet, return a description of the file's truncation, or None."""
        declared_duration = self._get_declared_duration()
        tolerance = _DURATION_TOLERANCE_FRAMES * self._max_frame_interval
        if declared_duration > self._end_time + tolerance:
            return f"the file is truncated; its declared duration is {declared_duration:.2f} s"
        if self._has_truncated_packet(declared_duration):
            return "the file is truncated"
        return None

    def _advance_time(self, packet: Packet, is_video_packet: bool) -> None:
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is None:
            return
        time_base = float(packet.time_base)
        end_timestamp = timestamp + (packet.duration or 0)
        self._end_time = max(self._end_time, end_timestamp * time_base)
        if not is_video_packet:
            return
        time = timestamp * time_base
        if self._previous_video_time is not None and not self._stream.cctx.has_b_frames:
            frame_interval = time - self._previous_video_time
            self._max_frame_interval = max(self._max_frame_interval, frame_interval)
        self._previous_video_time = time

    def _advance_offset(self, packet: Packet) -> int:
        """Return the number of bytes between the end of the previous packet and `packet`."""
        if not packet.pos:
            return 0
        gap_bytes = packet.pos - self._end_offset if self._end_offset else 0
        side_data_size = sum(side_data.data_size for side_data in packet.iter_sidedata())
        self._end_offset = max(self._end_offset, packet.pos) + packet.size + side_data_size
        return gap_bytes

    def _get_declared_duration(self) -> float:
        """Return the duration in the file's header, in seconds, or 0 if it has no reliable one."""
        container = self._container
        if self._format_name == "avi":
            return (get_declared_frame_count(self._stream) or 0) * float(self._stream.time_base)
        if self._format_name != "matroska" or container.duration_estimation_method != "stream":
            return 0.0
        # In a pipe, FFmpeg's muxer writes an estimate, and no DURATION tag for each stream.
        is_from_ffmpeg = container.metadata.get("ENCODER", "").startswith("Lavf")
        if is_from_ffmpeg and "DURATION" not in self._stream.metadata:
            return 0.0
        return (container.duration or 0) / av.time_base

    def _has_truncated_packet(self, declared_duration: float) -> bool:
        file_size = self._container.size or 0
        if file_size <= 0:  # Only an index can show where a response of unknown length should end.
            return self._format_name == "mov" and any(
                entry.pos > self._last_video_offset for entry in self._stream.index_entries
            )
        match self._format_name:
            case "mpegts":
                return all(file_size % packet_size for packet_size in _MPEGTS_PACKET_SIZES)
            case "mov":
                entries = self._stream.index_entries
                return any(entry.pos + entry.size > file_size for entry in entries)
            case "matroska":  # A recorder that was killed never wrote the duration.
                trailing_bytes = file_size - self._end_offset
                return not declared_duration and trailing_bytes > _MAX_MATROSKA_GAP_BYTES
            case _:
                return False
