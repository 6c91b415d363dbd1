"""Reading one connection to a local camera."""

import logging
import math
from dataclasses import dataclass
from time import monotonic

import cv2

from par_runtime.core import InputError, Size, get_frame_size_error, get_image_size
from par_runtime.sources.containers import SourceUnavailableError
from par_runtime.sources.lazy_frame import LazyFrame, LazyFrames
from par_runtime.sources.pinning import copy_to_pinned_memory
from par_runtime.sources.pixel_range import PixelRangeConverter

_FOURCC_LENGTH = 4
_GREY_16_BIT_FOURCC = "Y16 "
_FPS_TOLERANCE = 0.02  # relative; a camera runs at 29.97 fps when 30 is requested

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CameraMode:
    """What to request of a camera. None keeps the driver's setting."""

    size: Size | None = None
    fps: float | None = None
    pixel_format: str | None = None  # a FourCC, such as MJPG, YUYV or Y16

    def __post_init__(self) -> None:
        if self.size is not None:
            if len(self.size) != 2 or min(self.size) < 1:
                raise InputError(f"camera_size must be a width and a height, not {self.size}")
            if size_error := get_frame_size_error(self.size):
                raise InputError(f"camera_size: {size_error}")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"camera_fps must be finite and above 0, not {self.fps}")
        name = self.pixel_format
        if name is not None and not (name.isascii() and 0 < len(name) <= _FOURCC_LENGTH):
            raise InputError(f"camera_format must be a FourCC such as MJPG or YUYV, not {name!r}")

    @property
    def fourcc(self) -> str | None:
        return self.pixel_format.upper().ljust(_FOURCC_LENGTH) if self.pixel_format else None


def _open_camera(device: str) -> cv2.VideoCapture:
    """Open `device` with OpenCV's warnings disabled, since the caller reports a failure."""
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        if device.isdecimal():
            return cv2.VideoCapture(int(device))
        return cv2.VideoCapture(device, cv2.CAP_V4L2)
    finally:
        cv2.utils.logging.setLogLevel(log_level)


def _encode_fourcc(fourcc: str) -> int:
    return int.from_bytes(fourcc.encode(), "little")


def _request_mode(capture: cv2.VideoCapture, mode: CameraMode) -> None:
    """The order matters: the format determines the sizes, and the size determines the rates."""
    if mode.fourcc:
        capture.set(cv2.CAP_PROP_FOURCC, _encode_fourcc(mode.fourcc))
    if mode.size:
        width, height = mode.size
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    if mode.fps:
        capture.set(cv2.CAP_PROP_FPS, mode.fps)
    if mode.fourcc == _GREY_16_BIT_FOURCC and _has_fourcc(capture, _GREY_16_BIT_FOURCC):
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # OpenCV would keep only the high byte.


def _has_fourcc(capture: cv2.VideoCapture, fourcc: str) -> bool:
    return int(capture.get(cv2.CAP_PROP_FOURCC)) == _encode_fourcc(fourcc)


def _log_mode_differences(
    device: str, capture: cv2.VideoCapture, mode: CameraMode, size: Size
) -> None:
    """Warn of each setting for which the driver chose another value than `mode` requests."""
    if mode.fourcc and not _has_fourcc(capture, mode.fourcc):
        logger.warning("camera %s: it does not deliver the format %s", device, mode.pixel_format)
    if mode.size and tuple(mode.size) != size:
        logger.warning("camera %s: it delivers %dx%d, not %dx%d", device, *size, *mode.size)
    if mode.fps:
        fps = capture.get(cv2.CAP_PROP_FPS)
        if not math.isclose(fps, mode.fps, rel_tol=_FPS_TOLERANCE):
            logger.warning("camera %s: it delivers %g fps, not %g", device, fps, mode.fps)


def read_camera(device: str, mode: CameraMode, pinned: bool) -> LazyFrames:
    """Yield the frames of `device`, a camera index or a Video4Linux path, until it fails."""
    capture = _open_camera(device)
    range_converter = PixelRangeConverter()
    start_time = None
    try:
        _request_mode(capture, mode)
        while True:
            has_image, image = capture.read()
            if not has_image:
                break
            if start_time is None:
                start_time = monotonic()
                _log_mode_differences(device, capture, mode, get_image_size(image))
            time = monotonic() - start_time
            image = range_converter.convert_image(image)
            if pinned:  # In this thread, the copy overlaps with the consumer's inference.
                image = copy_to_pinned_memory(image)
            yield LazyFrame(image.view, time)
    finally:
        capture.release()
    reason = "cannot open it" if start_time is None else "it stopped delivering frames"
    raise SourceUnavailableError(f"camera {device}: {reason}")
