"""Conversion of decoded video frames to BGR uint8 images, in display orientation."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from par_runtime.core import Array, allocate_frame
from par_runtime.sources.pinning import copy_to_pinned_memory
from par_runtime.sources.pixel_range import PixelRangeConverter

_PIXEL_FORMAT = "bgr24"
_DIRECT_WIDTH_MULTIPLE = 16  # required by `reformat_to`, since FFmpeg writes blocks of pixels
_HDR_TRANSFER_FUNCTIONS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
_SDR_OPTIONS = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
_MAX_DISPLAY_COLOUR_BITS = 12  # Deeper colour, and grey above 8 bits, are a sensor's raw values.


@cache
def _get_raw_format(format_name: str) -> str | None:
    """Return the format that preserves the values of raw frames, or None for ordinary frames."""
    components = av.VideoFormat(format_name).components
    bits = max((component.bits for component in components), default=0)
    if format_name.startswith("grayf"):
        return "grayf32le"
    if format_name.startswith(("gray", "ya")):
        return "gray16le" if bits > 8 else None
    return "bgr48le" if bits > _MAX_DISPLAY_COLOUR_BITS else None


def _get_display_matrix(frame: av.VideoFrame) -> Array | None:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return None
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)


def _apply_display_matrix(image: Array, matrix: Array) -> Array:
    """Return a rotated and mirrored view of `image`. `matrix` maps (x, y) to (ax + cy, bx + dy)."""
    (a, b), (c, d) = matrix[:2, :2].tolist()
    x_scale, y_scale = a, d
    if abs(b) > abs(a):
        image = image.swapaxes(0, 1)
        x_scale, y_scale = c, b
    if y_scale < 0:
        image = image[::-1]
    if x_scale < 0:
        image = image[:, ::-1]
    return image


class FrameConverter:
    """Converts one stream's frames, reusing FFmpeg's lookup tables. Not thread-safe."""

    def __init__(self, thread_count: int, pinned: bool) -> None:
        self._reformatter = VideoReformatter()
        self._range_converter = PixelRangeConverter()
        self._thread_count = thread_count
        self._is_pinned = pinned

    def convert_frame(self, frame: av.VideoFrame, display_width: int) -> Array:
        """Return `frame` as a contiguous image, scaled to `display_width` for square pixels."""
        options: dict[str, Any] = {"threads": self._thread_count}
        raw_format = _get_raw_format(frame.format.name)
        if frame.color_trc in _HDR_TRANSFER_FUNCTIONS:
            options |= _SDR_OPTIONS
            raw_format = None
        display_matrix = _get_display_matrix(frame)
        can_write_directly = display_matrix is None and display_width % _DIRECT_WIDTH_MULTIPLE == 0
        if self._is_pinned and can_write_directly and not raw_format:
            pinned_image = allocate_frame((display_width, frame.height))
            destination = av.VideoFrame.from_numpy_buffer(pinned_image, _PIXEL_FORMAT)
            self._reformatter.reformat_to(frame, destination, **options)
            return pinned_image
        if raw_format:
            image = self._convert_raw_frame(frame, raw_format, display_width)
        else:
            bgr_frame = self._reformatter.reformat(
                frame, display_width, format=_PIXEL_FORMAT, **options
            )
            image = bgr_frame.to_ndarray()
        if display_matrix is not None:
            image = _apply_display_matrix(image, display_matrix)
        return copy_to_pinned_memory(image) if self._is_pinned else np.ascontiguousarray(image)

    def _convert_raw_frame(self, frame: av.VideoFrame, raw_format: str, width: int) -> Array:
        raw_frame = self._reformatter.reformat(frame, format=raw_format, threads=self._thread_count)
        image = self._range_converter.convert_image(raw_frame.to_ndarray())
        return image if width == frame.width else cv2.resize(image, (width, frame.height))
