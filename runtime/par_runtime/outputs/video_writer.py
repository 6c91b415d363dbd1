"""Writing H.264 video that browsers can play."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.reformatter import ColorRange, Colorspace

from par_runtime.core import Array, Size, get_image_size, write_atomically
from par_runtime.preprocessing import Letterbox

# Training rejects a video with this comment, which it could mistake for the original.
ANNOTATED_VIDEO_COMMENT = "Annotated by par-edge"

_TIME_BASE = Fraction(1, 90_000)
_NOMINAL_FPS = 30
_MAX_FRAME_GAP_SECONDS = 3600  # MP4 cannot store a frame duration of many hours.
_PIXEL_FORMAT = "yuv420p"
_PERMISSION_BITS = 0o777
_FRAGMENT_OPTIONS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",  # microseconds
}
_ENCODER_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "23"}


def _defragment_video(path: Path) -> None:
    """Remux the fragmented MP4 at `path`, in place, into one with its index at the start."""
    with (
        write_atomically(path) as temporary_path,
        av.open(str(path), "r") as input_container,
        av.open(str(temporary_path), "w", "mp4", {"movflags": "faststart"}) as output_container,
    ):
        temporary_path.touch(path.stat().st_mode & _PERMISSION_BITS)
        output_container.metadata["comment"] = ANNOTATED_VIDEO_COMMENT
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for packet in input_container.demux():
            if packet.size:
                packet.stream = stream
                output_container.mux(packet)


class VideoWriter:
    """Writes frames with their own timestamps, letterboxed to the size of the first.

    The file is a fragmented MP4, which is playable however the run ends. `close` remuxes it into a
    plain MP4, in which every player can seek, unless `is_live`, since that could take very long.
    """

    def __init__(self, path: Path, is_live: bool, thread_count: int) -> None:
        self._path = path
        self._is_live = is_live
        self._container = av.open(str(path.absolute()), "w", "mp4", _FRAGMENT_OPTIONS)
        self._container.metadata["comment"] = ANNOTATED_VIDEO_COMMENT
        self._stream = self._container.add_stream(
            "libx264", _NOMINAL_FPS, _ENCODER_OPTIONS, time_base=_TIME_BASE
        )
        codec = self._stream.cctx
        codec.pix_fmt = _PIXEL_FORMAT
        codec.time_base = _TIME_BASE
        codec.thread_count = thread_count
        # OpenCV converts to BT.601. Without these tags, players assume BT.709 for large frames.
        codec.colorspace = Colorspace.ITU601
        codec.color_range = ColorRange.MPEG
        self._video_size: Size | None = None
        self._last_pts = -1
        self._skipped_ticks = 0  # removed from gaps longer than `_MAX_FRAME_GAP_SECONDS`

    def write_frame(self, image: Array, time: float) -> None:
        """Encode the BGR `image`, to be shown at `time` seconds."""
        image_size = get_image_size(image)
        if self._video_size is None:
            width, height = image_size
            self._video_size = width + width % 2, height + height % 2  # 4:2:0 needs even sides.
            self._stream.cctx.width, self._stream.cctx.height = self._video_size
        if image_size != self._video_size:
            image = Letterbox(image_size, [self._video_size])(image)
        planes: Array = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, _PIXEL_FORMAT)
        frame.pts = self._advance_pts(time)
        frame.time_base = _TIME_BASE
        with self._translate_errors():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        has_frames = self._video_size is not None
        with self._translate_errors(), self._container:
            if has_frames:
                self._container.mux(self._stream.encode())
        if has_frames and not self._is_live and self._path.is_file():
            with suppress(OSError, av.FFmpegError):  # With no space for a copy, fragments remain.
                _defragment_video(self._path.resolve())

    def _advance_pts(self, time: float) -> int:
        """Return a strictly increasing presentation timestamp for `time`, with bounded gaps."""
        excess_ticks = round((time - _MAX_FRAME_GAP_SECONDS) / _TIME_BASE) - self._last_pts
        self._skipped_ticks = max(self._skipped_ticks, excess_ticks)
        pts = round(time / _TIME_BASE) - self._skipped_ticks
        self._last_pts = max(self._last_pts + 1, pts)
        return self._last_pts

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise an FFmpeg error as an `OSError` that names the file."""
        try:
            yield
        except av.ExternalError as error:  # libx264 reports no cause.
            message = "the H.264 encoder failed, probably because it ran out of memory"
            raise OSError(f"{self._path}: {message}") from error
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error
