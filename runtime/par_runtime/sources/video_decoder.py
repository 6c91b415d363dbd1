"""Decoding a video file or a stream with FFmpeg."""

import errno
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import av
import numpy as np
from av.container import InputContainer

from par_runtime.core import (
    FRAME_LIMIT_MESSAGE,
    MAX_FRAME_PIXELS,
    Array,
    Size,
    SourceError,
    get_frame_size_error,
    is_out_of_memory,
    leak_object,
    register_for_fork,
)
from par_runtime.sources.containers import SIZE_LIMIT_OPTIONS, Endpoint, describe_ffmpeg_error
from par_runtime.sources.corruption import (
    CorruptionDetector,
    CorruptionError,
    get_declared_frame_count,
)
from par_runtime.sources.frame_converter import FrameConverter
from par_runtime.sources.frame_timer import FrameTimer
from par_runtime.sources.lazy_frame import LazyFrame, LazyFrames
from par_runtime.sources.packet_flow import Packet

_FALLBACK_FPS = 25
_HEIC_BRANDS = ("heic", "heix", "mif1")
_MIN_LOOKAHEAD_FRAMES = 4
_MAX_LOOKAHEAD_FRAMES = 64  # fewer if they would exceed `MAX_FRAME_PIXELS` together
_LIVE_LOOKAHEAD_FRAMES = 8
_OUT_OF_MEMORY = "out of memory while decoding it"
_MIN_FREE_BYTES = 32 << 20  # for threads' stacks
_MIN_FREE_BYTES_PER_PIXEL = 16  # for a few frames and the decoder's tables

logger = logging.getLogger(__name__)


def _has_timestamps(container: InputContainer) -> bool:
    """FFmpeg numbers concatenated images, as in raw Motion JPEG, at a default frame rate."""
    format_name = container.format.name
    is_image_sequence = format_name.endswith("_pipe") or format_name.startswith("image2")
    has_no_timestamps = container.format.flags & av.format.Flags.no_timestamps.value
    return not is_image_sequence and not has_no_timestamps


class VideoDecoder:
    """The video stream of an open file or live stream."""

    def __init__(
        self,
        container: InputContainer,
        endpoint: Endpoint,
        thread_count: int,
        pinned: bool,
        stream_id: int | None = None,
    ) -> None:
        """Closes `container` if it has no decodable video. `stream_id` selects a stream."""
        self._name = endpoint.name
        self._is_remote = endpoint.is_remote
        self._converter = FrameConverter(thread_count, pinned)
        self.container = container
        try:
            self.stream = self._select_video_stream(stream_id)
        except SourceError:
            self.container.close()
            raise
        codec = self.stream.cctx
        codec.options = dict(SIZE_LIMIT_OPTIONS)
        codec.thread_count = thread_count
        register_for_fork(self)
        self.duration = (self.container.duration or 0) / av.time_base  # seconds; 0 if undeclared
        self.declared_frame_count = get_declared_frame_count(self.stream)
        self.has_timestamps = _has_timestamps(container)
        self.frame_interval = 1 / float(self.stream.guessed_rate or _FALLBACK_FPS)
        self.time = 0.0  # of the latest frame, in seconds from the first
        # The container's pixel aspect ratio overrides the codec's, which may change mid-stream.
        is_overridden = self.stream.sample_aspect_ratio != codec.sample_aspect_ratio
        self._aspect_ratio_source = self.stream if is_overridden else codec
        self._frame_count = 0
        self._has_decoded_frame = False
        self._has_corrupt_frame = False

    def reset_after_fork(self) -> None:
        """Abandon the decoder and the scaler, whose threads were not inherited."""
        leak_object(self)
        leak_object(self.stream.cctx)

    def read_recording(self, packets: Iterator[Packet], has_fps_override: bool) -> LazyFrames:
        """Yield every frame. Raises `SourceError` where the recording is corrupt or truncated.

        `packets` are those of all streams. The container is closed at the end.
        """
        codec = self.stream.cctx
        codec.thread_type = "FRAME"  # Slice threading would disable H.264's error detection.
        if codec.name == "mjpeg":  # Other decoders would also fail on a camera's unusual metadata.
            codec.options = SIZE_LIMIT_OPTIONS | {"err_detect": "explode"}
        should_warn = not (has_fps_override or self.has_timestamps or codec.framerate)
        lookahead = MAX_FRAME_PIXELS // max(codec.width * codec.height, 1)
        lookahead = min(max(lookahead, _MIN_LOOKAHEAD_FRAMES), _MAX_LOOKAHEAD_FRAMES)
        timer = FrameTimer[LazyFrame](self.frame_interval, lookahead, is_real_time=False)
        failure = None
        with self.container:
            try:
                for index, frame in enumerate(self._decode_recording(packets)):
                    if should_warn and index == 1:
                        message = "%s: it has no frame rate, so %g fps is assumed; --fps sets it"
                        logger.warning(message, self._name, 1 / self.frame_interval)
                    timed_frames = timer.add_frame(self.wrap_frame(frame), frame.time)
                    yield from self.release_frames(timed_frames)
            except CorruptionError as error:
                failure = str(error)
            except av.FFmpegError as error:
                failure = describe_ffmpeg_error(error)
                if error.errno == errno.EAGAIN:  # from pthread_create
                    failure = "out of memory or threads while decoding it"
                elif is_out_of_memory(error):
                    failure = _OUT_OF_MEMORY
            if (failure or not self._has_decoded_frame) and self._is_memory_exhausted():
                failure = _OUT_OF_MEMORY
            yield from self.release_frames(timer.flush_frames())
            if failure:
                raise self.create_read_error(failure)

    def create_live_timer(self, is_paced: bool) -> FrameTimer[LazyFrame]:
        return FrameTimer(self.frame_interval, _LIVE_LOOKAHEAD_FRAMES, is_real_time=not is_paced)

    def wrap_frame(self, frame: av.VideoFrame, dropped_count: int = 0) -> LazyFrame:
        """Return the decoded `frame` without its time, which `release_frames` sets."""
        aspect_ratio = float(self._aspect_ratio_source.sample_aspect_ratio or 1)
        display_width = max(1, round(frame.width * aspect_ratio))
        self._validate_size((display_width, frame.height))
        return LazyFrame(partial(self._convert_frame, frame, display_width), 0.0, dropped_count)

    def release_frames(self, timed_frames: Iterable[tuple[LazyFrame, float]]) -> LazyFrames:
        """Yield the frames from a `FrameTimer`, recording the position for error messages."""
        for frame, time in timed_frames:
            self._frame_count += 1
            self.time = time
            yield LazyFrame(frame.load_image, time, frame.dropped_count)

    def create_read_error(self, reason: str) -> SourceError:
        """Return an error that gives `reason` and the position at which reading failed."""
        if self._frame_count:
            summary = f"reading failed after {self._frame_count} frames, at {self.time:.2f} s"
        elif self.stream.cctx.width or self._is_remote or reason == _OUT_OF_MEMORY:
            summary = "no frame could be read"
        else:
            summary = f"not a readable video, or too large: {FRAME_LIMIT_MESSAGE}"
        return SourceError(f"{self._name}: {summary} ({reason})")

    def _select_video_stream(self, stream_id: int | None) -> av.VideoStream:
        streams = self.container.streams
        matches = (stream for stream in streams.video if stream.id == stream_id)
        stream = next(matches, None) or streams.best("video")
        is_text_file = self.container.format.name == "tty"  # FFmpeg renders it as a terminal.
        if not isinstance(stream, av.VideoStream) or is_text_file:
            raise SourceError(f"{self._name}: it contains no video stream")
        if self.container.metadata.get("major_brand") in _HEIC_BRANDS:  # decoded as separate tiles
            raise SourceError(f"{self._name}: HEIC images are not supported; convert it to JPEG")
        if stream.cctx is None:
            raise SourceError(f"{self._name}: its codec is unknown")
        self._validate_size((stream.cctx.width, stream.cctx.height))
        return stream

    def _is_memory_exhausted(self) -> bool:
        """Decoders report a failed allocation as invalid data, so this attempts another."""
        pixel_count = self.stream.cctx.width * self.stream.cctx.height
        try:
            np.empty(_MIN_FREE_BYTES + pixel_count * _MIN_FREE_BYTES_PER_PIXEL, np.uint8)
        except MemoryError:
            return True
        return False

    def _validate_size(self, size: Size) -> None:
        if size_error := get_frame_size_error(size):
            raise SourceError(f"{self._name}: {size_error}")

    def _decode_recording(self, packets: Iterator[Packet]) -> Iterator[av.VideoFrame]:
        """Yield the frames up to the first corruption, and then raise `CorruptionError`."""
        detector = CorruptionDetector(self.container, self.stream, self.frame_interval)
        try:
            for packet in detector.filter_video_packets(packets):
                yield from self._decode_packet(packet)
        except CorruptionError:
            if not self._has_corrupt_frame:
                with suppress(av.FFmpegError):
                    yield from self._decode_packet(None)
            raise
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: Packet | None) -> Iterator[av.VideoFrame]:
        """Yield the frames that `packet` completes. None flushes the decoder.

        A recording may begin between key frames, so errors before its first frame are ignored.
        """
        try:
            frames = self.stream.decode(packet)
        except av.InvalidDataError:
            if self._has_decoded_frame:
                raise
            return
        for frame in frames:
            if not frame.is_corrupt:
                self._has_decoded_frame = True
                yield frame
            elif self._has_decoded_frame:
                self._has_corrupt_frame = True
                raise CorruptionError("a frame is corrupt")

    def _convert_frame(self, frame: av.VideoFrame, display_width: int) -> Array:
        try:
            return self._converter.convert_frame(frame, display_width)
        except av.FFmpegError as error:
            reason = describe_ffmpeg_error(error)
            raise SourceError(f"{self._name}: cannot convert its pixels ({reason})") from None
