"""Opening a file, a pipe or a URL with FFmpeg."""

import errno
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from par_runtime.core import MAX_FRAME_PIXELS, SourceError
from par_runtime.sources.tls import find_certificate_error, get_ca_file
from par_runtime.sources.urls import is_url

# Decoders reject a larger frame before they allocate it. They count its padding too, hence the 2%.
_MAX_PADDED_PIXELS = MAX_FRAME_PIXELS * 102 // 100
SIZE_LIMIT_OPTIONS: dict[str, Any] = {"max_pixels": str(_MAX_PADDED_PIXELS)}
# A transport stream that cannot be reopened at an offset keeps its stream when the PID changes.
_SEQUENTIAL_OPTIONS = SIZE_LIMIT_OPTIONS | {"merge_pmt_versions": "1"}
_NETWORK_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # Over UDP, lost packets corrupt the image.
    "analyzeduration": "500000",  # microseconds; the default delays the first frame by 5 s
    "fpsprobesize": "0",
}
_TRANSIENT_ERRORS = (
    OSError,
    av.EOFError,
    av.ExitError,
    av.HTTPNotFoundError,  # A relay answers so until its camera has connected.
    av.HTTPServerError,
    av.HTTPTooManyRequestsError,
)
_MP4_BOX_HEADER_BYTES = 8
_MP4_LEADING_BOXES = (b"ftyp", b"free", b"wide", b"skip")


class SourceUnavailableError(SourceError):
    """A camera or a server is unreachable, and may be reachable later."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    location: str  # a URL or an absolute path
    name: str  # without credentials, for messages
    timeout: float  # seconds
    ca_file: Path | None = None

    @property
    def is_remote(self) -> bool:
        return is_url(self.location)

    @property
    def is_http(self) -> bool:
        return self.location.lower().startswith(("http://", "https://"))


def describe_ffmpeg_error(error: av.FFmpegError) -> str:
    """Return the cause of `error` without its file name, which may contain a password."""
    return "it timed out" if isinstance(error, av.ExitError) else str(error.strerror)


def open_container(endpoint: Endpoint) -> InputContainer:
    """Open `endpoint`. Raises `SourceUnavailableError` if a later attempt may succeed."""
    try:
        if endpoint.is_remote:
            return _open_url(endpoint)
        if Path(endpoint.location).is_fifo():
            return _open_pipe(endpoint.location)
        return av.open(endpoint.location, "r", options=dict(SIZE_LIMIT_OPTIONS))
    except av.FFmpegError as error:
        raise _create_open_error(endpoint, error) from None


def open_file_remainder(endpoint: Endpoint, offset: int) -> InputContainer | None:
    """Open a local transport stream from the byte `offset`, or return None if nothing is there."""
    options = SIZE_LIMIT_OPTIONS | {"skip_initial_bytes": str(offset)}
    try:
        return av.open(endpoint.location, "r", "mpegts", options)
    except av.EOFError, av.InvalidDataError:
        return None


def _open_url(endpoint: Endpoint) -> InputContainer:
    options = _SEQUENTIAL_OPTIONS | _NETWORK_OPTIONS
    if ca_file := get_ca_file(endpoint.ca_file):
        options["ca_file"] = ca_file
    container = av.open(endpoint.location, "r", options=options, timeout=endpoint.timeout)
    if not endpoint.is_http or not _has_unreachable_samples(container):
        return container
    container.close()
    # FFmpeg's `cache` protocol seeks within a temporary file, where the server cannot seek.
    options |= {"read_ahead_limit": "-1", "rw_timeout": str(round(endpoint.timeout * av.time_base))}
    return av.open(f"cache:{endpoint.location}", "r", options=options)


def _has_unreachable_samples(container: InputContainer) -> bool:
    """Return whether FFmpeg read an MP4's trailing index, and could not seek back to a sample."""
    if not container.format.name.startswith("mov,"):
        return False
    # The pixel format is known only once a frame has been decoded.
    return any(stream.cctx and not stream.cctx.pix_fmt for stream in container.streams.video)


def _is_mp4_with_trailing_index(header: bytes) -> bool:
    offset = 0
    while (box_type := header[offset + 4 : offset + _MP4_BOX_HEADER_BYTES]) in _MP4_LEADING_BOXES:
        offset += max(int.from_bytes(header[offset : offset + 4]), _MP4_BOX_HEADER_BYTES)
    return box_type == b"mdat"


class _PipeReader:
    """Reads the bytes that have arrived, where `read` would wait to fill FFmpeg's buffer."""

    def __init__(self, location: str) -> None:
        self.name = location
        self.file = open(location, "rb")  # noqa: SIM115  (closed with the container)

    def read(self, size: int) -> bytes:
        return self.file.read1(size)

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


def _open_pipe(location: str) -> InputContainer:
    reader = _PipeReader(location)
    if not _is_mp4_with_trailing_index(reader.file.peek()):
        return av.open(reader, "r", options=dict(_SEQUENTIAL_OPTIONS))
    with tempfile.NamedTemporaryFile() as seekable_copy:  # FFmpeg's descriptor outlives the name.
        shutil.copyfileobj(reader.file, seekable_copy)
        seekable_copy.flush()
        return av.open(seekable_copy.name, "r", options=dict(SIZE_LIMIT_OPTIONS))


def _create_open_error(endpoint: Endpoint, error: av.FFmpegError) -> SourceError:
    reason = describe_ffmpeg_error(error)
    if not endpoint.is_remote:
        return SourceError(f"{endpoint.name}: not a readable video ({reason})")
    certificate_error = None
    if error.errno == errno.EIO:
        certificate_error = find_certificate_error(
            endpoint.location, endpoint.ca_file, endpoint.timeout
        )
    is_transient = isinstance(error, _TRANSIENT_ERRORS) and not certificate_error
    error_type = SourceUnavailableError if is_transient else SourceError
    return error_type(f"{endpoint.name}: cannot open it ({certificate_error or reason})")
