"""Frames from videos, images, directories of images, cameras and streams."""

import math
import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from par_runtime.core import (
    ASSETS_DIRECTORY,
    Array,
    InputError,
    Size,
    SourceError,
    resolve_thread_count,
)
from par_runtime.sources.camera import CameraMode, read_camera
from par_runtime.sources.containers import Endpoint
from par_runtime.sources.images import IMAGE_SUFFIXES, list_images
from par_runtime.sources.lazy_frame import LazyFrame, LazyFrames
from par_runtime.sources.live_reader import (
    read_latest_frames,
    read_with_reconnection,
    wait_for_source,
)
from par_runtime.sources.multi_frame_images import is_animation, list_pages, read_pages
from par_runtime.sources.pinning import copy_to_pinned_memory
from par_runtime.sources.tls import create_tls_context
from par_runtime.sources.urls import is_url, redact_path, redact_url
from par_runtime.sources.video_input import VideoInput

DEMO_VIDEO = ASSETS_DIRECTORY / "demo.mp4"
IMAGE_SEQUENCE_FPS = 10.0
DEFAULT_TIMEOUT_SECONDS = 5.0
_CAMERA_PATH_PREFIXES = ("/dev/video", "/dev/v4l/")
_TIME_DECIMALS = 6


@dataclass(slots=True)
class Frame:
    image: Array  # BGR uint8, in display orientation, with square pixels
    time: float  # seconds from the source's first frame
    index: int  # counts the frames before `start` too
    dropped: int = 0  # live frames dropped since the previous one


def read_frames(
    source: str | int | os.PathLike[str],
    fps: float | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    reconnect: float | None = None,
    threads: int | None = None,
    stop: threading.Event | None = None,
    pinned: bool = False,
    ca_file: str | os.PathLike[str] | None = None,
    camera_size: Size | None = None,
    camera_fps: float | None = None,
    camera_format: str | None = None,
) -> Iterator[Frame]:
    """Yield the frames of `source`.

    Args:
        source: A video, an image, a directory of images, a camera index, a stream URL or "demo".
        fps: A constant frame rate that overrides the source's timestamps.
        start: Frames before this time, in seconds, are skipped. A live source cannot have one.
        end: The iteration ends before the first frame at or after this time, in seconds. On a
            live source it ends that long after the first frame, even during an outage.
        timeout: Seconds without data after which a stream counts as disconnected.
        reconnect: Seconds for which a disconnected stream or camera is retried, at the start too.
            None retries without limit, but only after the first frame.
        threads: The maximum number of decoding threads.
        stop: Ends the iteration when set from any thread, even during an outage.
        pinned: Whether each image comes from `allocate_frame`, so that a GPU reads it without a
            staging copy. The image stays valid for as long as it is referenced, as any other does.
        ca_file: A PEM file of the certificates to trust, in place of the system's.
        camera_size: The width and height to request of a camera.
        camera_fps: The frame rate to request of a camera.
        camera_format: The pixel format to request of a camera, as a FourCC such as "MJPG".

    Raises:
        InputError: An argument is invalid.
        SourceError: The source has no frames from `start` to `end`, it is live and has a `start`,
            or reading it fails.
    """
    camera_mode = CameraMode(camera_size, camera_fps, camera_format)
    validated_source = Source(
        source, fps, timeout, reconnect, threads, pinned, ca_file, camera_mode, start, end
    )
    return validated_source.read_frames(stop)


def _validate_time_range(start: float, end: float | None) -> None:
    if not 0 <= start < math.inf:
        raise InputError(f"start must be finite and 0 or more seconds, not {start}")
    if end is not None and not start < end < math.inf:
        raise InputError(f"end must be finite and after start ({start:.10g} s), not {end:.10g} s")


def _close_after_timeout(frames: LazyFrames, timeout: float, closed: threading.Event) -> LazyFrames:
    """Yield `frames`, and set `closed` `timeout` seconds after the first one."""
    timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), closed.set)
    timer.daemon = True
    try:
        with closing(frames):
            for index, frame in enumerate(frames):
                if index == 0:
                    timer.start()
                yield frame
    finally:
        timer.cancel()


class Source:
    """A validated source, which is opened when its first frame is requested.

    The arguments are those of `read_frames`.

    Attributes:
        name: The source without credentials, for results and messages.
        path: The file or directory, or None for a camera or a URL.
        image_paths: The image file of each frame, or an empty list for any other kind of source.
        thread_count: The maximum number of decoding threads.
        is_pinned: The value of `pinned`, which may be changed until the source is opened.
        frame_count: The number of frames, if it is declared. Set when the source is opened.
        is_live: Whether it is a camera or a live stream. Set when the source is opened.
        end: The value of `end`.
        is_exhausted: Whether it is a recording that has been read to its last frame.
    """

    def __init__(
        self,
        source: str | int | os.PathLike[str],
        fps: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        reconnect: float | None = None,
        threads: int | None = None,
        pinned: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        camera_mode: CameraMode | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> None:
        self._start = start or 0.0
        self.end = end
        _validate_time_range(self._start, end)
        for parameter, value in (("fps", fps), ("timeout", timeout)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{parameter} must be finite and above 0, not {value}")
        if reconnect is not None and not reconnect >= 0:
            raise InputError(f"reconnect must be 0 or more seconds, not {reconnect}")
        location = str(source) if isinstance(source, int) else os.fspath(source)
        is_camera_index = location.isdecimal() and not isinstance(source, os.PathLike)
        self._location = location
        self._is_camera = is_camera_index or location.startswith(_CAMERA_PATH_PREFIXES)
        self._fps = fps
        self._timeout = timeout
        self._reconnect_timeout = math.inf if reconnect is None else reconnect
        self._launch_timeout = reconnect or 0.0
        self._camera_mode = camera_mode or CameraMode()
        self._ca_file = None if ca_file is None else Path(ca_file)
        if self._ca_file:
            create_tls_context(self._ca_file)  # validates the file
        self.name = redact_url(location) if is_url(location) else location
        self.path: Path | None = None
        self.image_paths: list[Path] = []
        self.thread_count = resolve_thread_count(threads)
        self.is_pinned = pinned
        self.frame_count: int | None = None
        self.is_live = False
        self.is_exhausted = False
        if self._is_camera and self._start:
            raise self._create_live_start_error()
        if not is_url(location) and not self._is_camera:
            self.path = DEMO_VIDEO if source == "demo" else Path(location)
            self._validate_path(self.path)
            if self.path.is_dir():
                self.image_paths = list_pages(list_images(self.path))
            elif self.path.suffix.lower() in IMAGE_SUFFIXES and not is_animation(self.path):
                self.image_paths = list_pages([self.path])

    def read_frames(self, stop: threading.Event | None = None) -> Generator[Frame]:
        """Open the source and yield its frames, until it ends or `stop` is set."""
        stop = stop or threading.Event()
        is_empty = True
        time = None
        with closing(self._open_reader(stop)) as lazy_frames:
            for index, frame in enumerate(lazy_frames):
                if stop.is_set():
                    break
                time = round(frame.time, _TIME_DECIMALS)
                if self.end is not None and time >= self.end:
                    break
                if time >= self._start:
                    is_empty = False
                    yield Frame(frame.load_image(), time, index, frame.dropped_count)
            else:
                self.is_exhausted = not self.is_live
        if is_empty and not stop.is_set():
            raise SourceError(f"{self.name}: {self._describe_empty_range(time)}")

    def _describe_empty_range(self, last_time: float | None) -> str:
        """`last_time` is that of the last frame that was read, or None if there was none."""
        if last_time is None:
            return "it contains no frames"
        if last_time < self._start:
            return f"start is {self._start:.10g} s, but its last frame is at {last_time:.10g} s"
        return f"it has no frames from start ({self._start:.10g} s) to end ({self.end:.10g} s)"

    def _create_live_start_error(self) -> SourceError:
        return SourceError(f"{self.name}: start needs a recording, but this source is live")

    def _validate_path(self, path: Path) -> None:
        if not self._location or not os.path.exists(path):
            raise SourceError(f"{redact_path(self._location)}: no such file or directory")
        if path.is_file() and not path.stat().st_size:
            raise SourceError(f"{self._location}: the file is empty")

    def _open_reader(self, stop: threading.Event) -> LazyFrames:
        if self.image_paths:
            self.frame_count = len(self.image_paths)
            return self._apply_fps(self._read_images())
        closed = threading.Event()
        if self._is_camera:
            connect = partial(read_camera, self._location, self._camera_mode, self.is_pinned)
            return self._read_live(connect(), connect, closed, stop)
        return self._read_video(closed, stop)

    def _read_images(self) -> LazyFrames:
        for index, image in enumerate(read_pages(self.image_paths)):
            if self.is_pinned:
                image = copy_to_pinned_memory(image)
            yield LazyFrame(partial(np.asarray, image), index / IMAGE_SEQUENCE_FPS)

    def _read_video(self, closed: threading.Event, stop: threading.Event) -> LazyFrames:
        # With an absolute path, FFmpeg does not parse a file name with a colon as a protocol.
        location = str(self.path.absolute()) if self.path else self._location
        endpoint = Endpoint(location, self.name, self._timeout, self._ca_file)
        video_input = VideoInput(endpoint, self.thread_count, self.is_pinned, closed)
        connection = wait_for_source(video_input.open_connection, self._launch_timeout, stop)
        if connection is None:
            return
        if connection.is_recording:
            self.frame_count = connection.decoder.declared_frame_count
            yield from self._apply_fps(video_input.read_recording(connection, bool(self._fps)))
        elif self._start:
            connection.decoder.container.close()
            raise self._create_live_start_error()
        else:
            frames = video_input.read_live(connection)
            yield from self._read_live(frames, video_input.reconnect, closed, stop)

    def _read_live(
        self,
        first_connection: LazyFrames,
        connect: Callable[[], LazyFrames],
        closed: threading.Event,
        stop: threading.Event,
    ) -> LazyFrames:
        self.is_live = True
        frames = read_with_reconnection(
            self.name,
            self._apply_fps(first_connection),
            lambda: self._apply_fps(connect()),
            self._reconnect_timeout,
            closed,
            self._launch_timeout,
        )
        if self.end is not None:  # No frame arrives during an outage to end the iteration.
            frames = _close_after_timeout(frames, self.end, closed)
        return read_latest_frames(frames, closed, stop)

    def _apply_fps(self, frames: LazyFrames) -> LazyFrames:
        """Yield `frames`, timed at the constant `fps` if one was given. Dropped frames count."""
        index = -1
        with closing(frames):
            for frame in frames:
                index += 1 + frame.dropped_count
                yield frame._replace(time=index / self._fps) if self._fps else frame
