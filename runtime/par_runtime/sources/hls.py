"""The downloads of FFmpeg's HLS demuxer.

FFmpeg's own downloads ignore `ca_file`, skip a failed segment silently, and report neither a
stalled playlist nor its end.
"""

import io
import logging
import re
import shutil
import ssl
import tempfile
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from time import monotonic
from typing import IO, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urljoin, urlsplit

import av
from av.container import InputContainer

from par_runtime.core import SourceError
from par_runtime.sources.containers import (
    SIZE_LIMIT_OPTIONS,
    Endpoint,
    SourceUnavailableError,
    describe_ffmpeg_error,
)
from par_runtime.sources.tls import create_tls_context, describe_certificate_error

_PLAYLIST_SIGNATURE = b"#EXTM3U"
_ENCRYPTED_URL_PREFIX = "crypto+"
_URI = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.MULTILINE)
_SEGMENT_URL = re.compile(r"^[^#\s].*?(?=\s*$)", re.MULTILINE)
_INIT_SECTION_URL = re.compile(r'#EXT-X-MAP:.*?URI="([^"]+)')
_TARGET_DURATION = re.compile(r"#EXT-X-TARGETDURATION:\s*(\d+)")
_MAX_STALL_TARGET_DURATIONS = 2  # RFC 8216 requires a new segment within 1.5.
_MAX_MEMORY_BYTES = 64 << 20  # for one download; a larger one goes to a temporary file
_NO_LIMIT = str(2**31 - 1)
_HLS_OPTIONS = {
    "http_persistent": "0",
    "http_multiple": "0",
    "max_reload": _NO_LIMIT,
    "m3u8_hold_counters": _NO_LIMIT,
    "analyzeduration": "500000",  # microseconds; a new playlist may have less than the default
    "fpsprobesize": "0",
}
_MISSING_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_TRANSIENT_STATUSES = (*_MISSING_STATUSES, HTTPStatus.TOO_MANY_REQUESTS)

logger = logging.getLogger(__name__)


class _Segment(NamedTuple):
    url: str
    offset: int  # of its byte range


class _MediaPlaylist:
    """The segments of one playlist, and how far they have been read over all connections."""

    def __init__(self) -> None:
        self.segment_urls: list[str] = []
        self.init_urls: list[str] = []
        self.has_ended = False
        self.last_segment: _Segment | None = None

    @property
    def is_completely_read(self) -> bool:
        if not self.has_ended or self.last_segment is None:
            return False
        return self.segment_urls[-1:] == [self.last_segment.url]

    def was_read(self, segment: _Segment) -> bool:
        if self.last_segment is None or self.last_segment.url not in self.segment_urls:
            return False
        if segment.url == self.last_segment.url:
            return segment.offset <= self.last_segment.offset
        return self.segment_urls.index(segment.url) < self.segment_urls.index(self.last_segment.url)


def is_playlist_location(location: str) -> bool:
    path, _, _ = location.partition("?")
    return path.lower().endswith(".m3u8")


def _decrypt_segment(data: bytes, options: dict[str, str]) -> bytes:
    """Decrypt AES-128 with FFmpeg's `crypto` protocol."""
    key_options = {name: options[name] for name in ("key", "iv")}
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with av.open(f"crypto:{file.name}", "r", "data", key_options) as container:
            return b"".join(bytes(packet) for packet in container.demux())


class HlsClient:
    """Opens one HLS source repeatedly, and never delivers a segment twice.

    Attributes:
        failure: Why the current connection stopped delivering segments, or None.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.failure: str | None = None
        self._is_failure_transient = True
        self._endpoint = endpoint
        self._is_cancelled = False
        self._playlists: dict[str, _MediaPlaylist] = {}
        self._wait_start_time: float | None = None
        self._is_reconnection = False
        self._passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=create_tls_context(endpoint.ca_file)),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPDigestAuthHandler(self._passwords),
            urllib.request.HTTPBasicAuthHandler(self._passwords),
        )

    @property
    def has_ended(self) -> bool:
        """Whether the last segment of a complete playlist has been read."""
        playlists = self._playlists.values()
        return not self.failure and any(playlist.is_completely_read for playlist in playlists)

    def open_container(self) -> InputContainer:
        self.failure = None
        self._is_cancelled = False
        self._is_failure_transient = True
        self._wait_start_time = None
        positions = {playlist: playlist.last_segment for playlist in self._playlists.values()}
        self._is_reconnection = any(positions.values())
        location = self._endpoint.location
        url = location if self._endpoint.is_remote else Path(location).as_uri()
        options = SIZE_LIMIT_OPTIONS | _HLS_OPTIONS
        try:
            return av.open(url, "r", "hls", options, io_open=self._open_resource)
        except av.FFmpegError as error:
            for playlist in self._playlists.values():  # The segments probed were not delivered.
                playlist.last_segment = positions.get(playlist)
            raise self._create_open_error(describe_ffmpeg_error(error)) from None

    def cancel_downloads(self) -> None:
        """End the current connection's demuxing. May be called from any thread."""
        self._is_cancelled = True

    def _create_open_error(self, default_reason: str) -> SourceError:
        error_type = SourceUnavailableError if self._is_failure_transient else SourceError
        reason = self.failure or default_reason
        return error_type(f"{self._endpoint.name}: cannot open it ({reason})")

    def _open_resource(self, url: str, _flags: int, options: dict[str, str]) -> IO[bytes]:
        """FFmpeg's `io_open`. After a failure every resource is empty, which ends the demuxing."""
        if not self.failure and not self._is_cancelled:
            try:
                return self._read_resource(url, options)
            except (OSError, HTTPException, ValueError, av.FFmpegError) as error:
                self._record_failure(error)
        return io.BytesIO()

    def _record_failure(self, error: Exception) -> None:
        """Describe `error` without its URL, which may contain a password."""
        cause = error.reason if type(error) is URLError else error
        if isinstance(cause, HTTPError):
            cause.close()
            self.failure = f"Server returned {cause.code} {cause.reason}"
            is_server_error = cause.code >= HTTPStatus.INTERNAL_SERVER_ERROR
            self._is_failure_transient = is_server_error or cause.code in _TRANSIENT_STATUSES
        elif isinstance(cause, ssl.SSLCertVerificationError):
            self.failure = describe_certificate_error(cause)
            self._is_failure_transient = False
        elif isinstance(cause, TimeoutError):
            self.failure = "it timed out"
        else:
            self.failure = getattr(cause, "strerror", None) or type(cause).__name__

    def _read_resource(self, url: str, options: dict[str, str]) -> IO[bytes]:
        """Return a playlist, a key, an initialization section or a segment."""
        plain_url = url.removeprefix(_ENCRYPTED_URL_PREFIX)
        segment = _Segment(plain_url, int(options.get("offset", 0)))
        end_offset = int(options.get("end_offset", 0))
        playlist = self._find_playlist(segment)
        if playlist and self._is_reconnection and playlist.was_read(segment):
            return io.BytesIO()
        try:
            file, final_url = self._download(segment, end_offset)
        except HTTPError as error:
            if not playlist or playlist.has_ended or error.code not in _MISSING_STATUSES:
                raise
            error.close()
            logger.warning("%s: skipping a segment that has expired", self._endpoint.name)
            return io.BytesIO()
        if playlist:
            playlist.last_segment = _Segment(plain_url, max(segment.offset, end_offset - 1))
            self._wait_start_time = None
        is_playlist = file.read(len(_PLAYLIST_SIGNATURE)) == _PLAYLIST_SIGNATURE
        file.seek(0)
        if not is_playlist and plain_url == url:
            return file
        with file:
            if is_playlist:
                text = self._update_playlist(url, final_url, file.read().decode())
                return io.BytesIO(text.encode())
            return io.BytesIO(_decrypt_segment(file.read(), options))

    def _find_playlist(self, segment: _Segment) -> _MediaPlaylist | None:
        """Return the playlist that lists `segment`, or None if it is not a media segment."""
        for playlist in self._playlists.values():
            is_init_section = segment.url in playlist.init_urls and not segment.offset
            if segment.url in playlist.segment_urls and not is_init_section:
                return playlist
        return None

    def _download(self, segment: _Segment, end_offset: int) -> tuple[IO[bytes], str]:
        """Return a seekable copy of the resource or its byte range, and its redirected URL."""
        parts = urlsplit(segment.url)
        if parts.scheme == "file" and not self._endpoint.is_remote:  # FFmpeg seeks to the range.
            return Path.from_uri(segment.url).open("rb"), segment.url
        if parts.scheme not in ("http", "https", "data"):
            raise PermissionError(0, f"the playlist refers to a {parts.scheme}: URL")
        _, _, host = parts.netloc.rpartition("@")
        if parts.username:
            credentials = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, f"{parts.scheme}://{host}", *credentials)
        request = urllib.request.Request(parts._replace(netloc=host).geturl())
        if end_offset:
            request.add_header("Range", f"bytes={segment.offset}-{end_offset - 1}")
        with self._opener.open(request, timeout=self._endpoint.timeout) as response:
            file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115  (FFmpeg closes it)
            if segment.offset and response.status != HTTPStatus.PARTIAL_CONTENT:
                response.read(segment.offset)
            shutil.copyfileobj(response, file)
            if getattr(response, "length", None):  # A read of a given size reports no truncation.
                file.close()
                raise ConnectionError(0, "the response is incomplete")
            file.seek(0)
            return file, response.url

    def _update_playlist(self, url: str, final_url: str, text: str) -> str:
        """Record a playlist, and return it with absolute URLs, as FFmpeg sees no redirection."""
        text = _URI.sub(lambda match: urljoin(final_url, match[0]), text)
        target_duration = _TARGET_DURATION.search(text)
        if not target_duration:  # a list of variant playlists
            return text
        playlist = self._playlists.setdefault(url, _MediaPlaylist())
        playlist.segment_urls = _SEGMENT_URL.findall(text)
        playlist.init_urls = _INIT_SECTION_URL.findall(text)
        playlist.has_ended = "#EXT-X-ENDLIST" in text
        self._wait_start_time = self._wait_start_time or monotonic()
        wait_seconds = monotonic() - self._wait_start_time
        max_wait_seconds = _MAX_STALL_TARGET_DURATIONS * int(target_duration[1])
        if wait_seconds > max_wait_seconds + self._endpoint.timeout:
            raise TimeoutError
        return text
