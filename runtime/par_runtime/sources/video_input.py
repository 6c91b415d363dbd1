"""The connections to one video file or stream, each read as a recording or as a live stream."""

import errno
import logging
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard

from par_runtime.core import SourceError
from par_runtime.sources.containers import Endpoint, open_container, open_file_remainder
from par_runtime.sources.corruption import MAX_JOIN_DELAY_PACKETS, CorruptionError
from par_runtime.sources.hls import HlsClient, is_playlist_location
from par_runtime.sources.joined_streams import (
    StreamExtents,
    find_next_video_stream,
    reject_unread_parts,
)
from par_runtime.sources.lazy_frame import LazyFrames
from par_runtime.sources.live_capture import read_stream
from par_runtime.sources.packet_flow import Packet, pace_packets, probe_for_recording
from par_runtime.sources.video_decoder import VideoDecoder

_UNEXPECTED_END = "the stream ended unexpectedly"
_END_TOLERANCE_SECONDS = 1.0  # between a stream's last frame and its declared duration

logger = logging.getLogger(__name__)


class Connection(NamedTuple):
    decoder: VideoDecoder
    packets: Iterator[Packet]  # of all streams
    is_recording: bool


def _has_declared_length(decoder: VideoDecoder) -> bool:
    format_name = decoder.container.format.name
    if format_name == "mpjpeg":  # Some cameras send an arbitrary Content-Length.
        return False
    has_duration = format_name.startswith("matroska") and decoder.duration > 0
    return (decoder.container.size or 0) > 0 or has_duration or bool(decoder.declared_frame_count)


class VideoInput:
    """Opens `endpoint`, and remembers what has been read, so that no reconnection replays it."""

    def __init__(
        self, endpoint: Endpoint, thread_count: int, pinned: bool, closed: threading.Event
    ) -> None:
        """Setting `closed` ends the waits of a live stream."""
        self._endpoint = endpoint
        self._thread_count = thread_count
        self._is_pinned = pinned
        self._closed = closed
        self._hls_client: HlsClient | None = None
        self._completed_checksum: int | None = None  # of a completed response's first packet

    def open_connection(self) -> Connection:
        decoder = self._open_decoder()
        packets = self._demux_packets(decoder)
        if self._hls_client:
            is_recording = decoder.duration > 0
        elif not self._endpoint.is_remote or _has_declared_length(decoder):
            is_recording = True
        elif self._endpoint.is_http:
            is_recording, packets = probe_for_recording(
                packets, decoder.stream.index, decoder.has_timestamps
            )
        else:
            is_recording = False
        return Connection(decoder, packets, is_recording)

    def read_recording(self, connection: Connection, has_fps_override: bool) -> LazyFrames:
        """Yield every frame. Raises `SourceError` where the recording is corrupt or incomplete."""
        start_time = 0.0
        while True:
            decoder = connection.decoder
            is_transport_stream = decoder.container.format.name == "mpegts"
            may_have_parts = is_transport_stream and self._is_local_file()
            extents = StreamExtents(decoder.stream.id, decoder.frame_interval)
            packets = self._check_downloads(connection)
            if may_have_parts:
                packets = self._read_part(packets, decoder.stream.index, extents)
            elif is_transport_stream:
                packets = reject_unread_parts(decoder.container, packets, extents)
                packets = self._skip_delayed_packets(packets, extents)
            for frame in decoder.read_recording(packets, has_fps_override):
                yield frame._replace(time=start_time + frame.time) if start_time else frame
            next_connection = self._open_next_part(extents) if may_have_parts else None
            if next_connection is None:
                return
            connection = next_connection
            start_time += decoder.time + decoder.frame_interval

    def read_live(self, connection: Connection) -> LazyFrames:
        """Yield a live stream's frames. Raises `SourceError` unless it declares its end."""
        decoder = connection.decoder
        stream_index = decoder.stream.index
        packets: Iterator[Packet]
        packets = (packet for packet in connection.packets if packet.stream_index == stream_index)
        with decoder.container, ExitStack() as stack:
            if self._hls_client:
                paced_packets = pace_packets(packets, decoder.frame_interval, self._closed)
                stack.enter_context(closing(paced_packets))
                stack.callback(self._hls_client.cancel_downloads)
                yield from read_stream(decoder, paced_packets, is_paced=True)
                if not self._hls_client.has_ended:
                    raise decoder.create_read_error(self._hls_client.failure or _UNEXPECTED_END)
                return
            yield from self._read_unless_replayed(decoder, packets)

    def reconnect(self) -> LazyFrames:
        """Yield the frames of a new connection to the live stream."""
        try:
            decoder = self._open_decoder()
        except SourceError:
            if self._hls_client and self._hls_client.has_ended:  # with no segment left to read
                return
            raise
        yield from self.read_live(Connection(decoder, self._demux_packets(decoder), False))

    def _demux_packets(self, decoder: VideoDecoder) -> Iterator[Packet]:
        """FFmpeg reports an I/O error where an HTTP response ends by closing the connection."""
        has_no_length = self._endpoint.is_http and not decoder.container.size
        try:
            yield from decoder.container.demux()
        except av.FFmpegError as error:
            if error.errno != errno.EIO or not has_no_length or self._hls_client:
                raise
            flush_packet: Packet = av.Packet()
            flush_packet.stream = decoder.stream
            yield flush_packet

    def _read_unless_replayed(self, decoder: VideoDecoder, packets: Iterator[Packet]) -> LazyFrames:
        """A recording that arrives at its playing speed is recognized only when it is repeated."""
        checksum = None

        def check_packets() -> Iterator[Packet]:
            nonlocal checksum
            if (first_packet := next(packets, None)) is not None:
                checksum = zlib.crc32(bytes(first_packet))
                if checksum != self._completed_checksum:
                    yield from chain([first_packet], packets)

        yield from read_stream(decoder, check_packets(), is_paced=False)
        if checksum is not None and checksum == self._completed_checksum:
            return
        if self._endpoint.is_http and decoder.container.format.name != "mpjpeg":
            self._completed_checksum = checksum
        if not decoder.duration or abs(decoder.time - decoder.duration) > _END_TOLERANCE_SECONDS:
            raise decoder.create_read_error(_UNEXPECTED_END)

    def _is_local_file(self) -> bool:
        return not self._endpoint.is_remote and Path(self._endpoint.location).is_file()

    def _read_part(
        self, packets: Iterator[Packet], stream_index: int, extents: StreamExtents
    ) -> Iterator[Packet]:
        """Yield `packets` until their PID resumes after a part in which the video has another."""
        pending_packets: deque[Packet] = deque()  # of the video; FFmpeg flags one before a join
        for packet in packets:
            if extents.may_begin_part(packet) and self._has_part_before(packet, extents):
                for pending_packet in pending_packets:
                    pending_packet.is_corrupt = False
                break
            extents.record_packet(packet)
            if packet.stream_index != stream_index:
                yield packet
                continue
            pending_packets.append(packet)
            if len(pending_packets) > MAX_JOIN_DELAY_PACKETS:
                yield pending_packets.popleft()
        yield from pending_packets

    def _has_part_before(self, packet: Packet, extents: StreamExtents) -> bool:
        container = open_file_remainder(self._endpoint, extents.last_video_offset + 1)
        if container is None:
            return False
        with container:
            stream = find_next_video_stream(container, extents)
            return bool(stream and packet.stream and stream.id != packet.stream.id)

    def _skip_delayed_packets(
        self, packets: Iterator[Packet], extents: StreamExtents
    ) -> Iterator[Packet]:
        """FFmpeg releases a PID's last packet after the following parts, too late to decode."""
        for packet in packets:
            if extents.is_video_packet(packet) and (packet.pos or 0) < extents.last_video_offset:
                message = "%s: skipping the last frame before its video PID changes, at byte %d"
                logger.warning(message, self._endpoint.name, packet.pos)
                continue
            extents.record_packet(packet)
            yield packet

    def _open_next_part(self, extents: StreamExtents) -> Connection | None:
        """Open the part of a joined transport stream in which the video has another PID, if any."""
        container = open_file_remainder(self._endpoint, extents.last_video_offset + 1)
        if container is None:
            return None
        with container:
            stream = find_next_video_stream(container, extents)
            if stream is None or extents.is_concurrent(stream.id):
                return None
            stream_id = stream.id
        container = open_file_remainder(self._endpoint, extents.last_video_offset + 1)
        if container is None:
            return None
        decoder = VideoDecoder(
            container, self._endpoint, self._thread_count, self._is_pinned, stream_id
        )
        return Connection(decoder, container.demux(), is_recording=True)

    def _check_downloads(self, connection: Connection) -> Iterator[Packet]:
        yield from connection.packets
        if self._hls_client and self._hls_client.failure:
            raise CorruptionError(f"a segment is unreadable: {self._hls_client.failure}")

    def _open_container(self) -> InputContainer:
        if not self._hls_client:
            if not is_playlist_location(self._endpoint.location):
                container = open_container(self._endpoint)
                if container.format.name != "hls":
                    return container
                container.close()
            self._hls_client = HlsClient(self._endpoint)
        return self._hls_client.open_container()

    def _find_first_video_id(self, container: InputContainer) -> int | None:
        """Return the first part's video PID, if FFmpeg's probe found those of several parts."""
        streams = container.streams.video
        if container.format.name != "mpegts" or len(streams) < 2 or not self._is_local_file():
            return None
        best_stream = container.streams.best("video")
        extents = StreamExtents(streams[0].id, frame_interval=0)
        with open_container(self._endpoint) as probe:
            for packet in probe.demux():
                extents.record_packet(packet)
                if best_stream is None or extents.is_concurrent(best_stream.id):
                    return None
        return streams[0].id if extents.last_video_offset else None

    def _open_decoder(self) -> VideoDecoder:
        container = self._open_container()
        stream_id = self._find_first_video_id(container)
        decoder = VideoDecoder(
            container, self._endpoint, self._thread_count, self._is_pinned, stream_id
        )
        if self._hls_client:
            for stream in container.streams:  # FFmpeg would download every variant.
                if stream.index != decoder.stream.index:
                    stream.discard = Discard.all
        return decoder
