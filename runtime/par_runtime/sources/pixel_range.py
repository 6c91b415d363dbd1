"""Conversion of 16-bit and floating-point pixels to 8 bits, stretching a narrow value range."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array

_MAX_OUTPUT_VALUE = 255
_MAX_SAMPLED_PIXELS = 16_384
_PERCENTILES = (0.1, 50, 99.9)  # The tails are dead pixels and small hot objects.
_MAX_NARROW_FRACTION = 0.25  # of the nominal range; it includes 14-bit data in 16-bit pixels
_SMOOTHING_FACTOR = 0.02  # per frame
_MIN_CONTRAST = 0.1  # the fraction of the output range under which a frame counts as flattened


class _ValueRange(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


def _get_nominal_range(image: Array) -> _ValueRange:
    return _ValueRange(0, 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max)


def _sample_values(image: Array, nominal: _ValueRange) -> Array:
    """Return a grid of values, without the non-finite and saturated ones that mark missing data."""
    height, width = image.shape[:2]
    stride = math.ceil(math.sqrt(height * width / _MAX_SAMPLED_PIXELS))
    values = image[::stride, ::stride].astype(np.float64)
    is_valid = np.isfinite(values) & (values != nominal.low) & (values != nominal.high)
    return values[is_valid]


def _scale_to_uint8(image: Array, value_range: _ValueRange) -> Array:
    values = np.subtract(image, value_range.low, dtype=np.result_type(image, np.float32))
    values *= _MAX_OUTPUT_VALUE / value_range.width
    np.fmax(values, 0, out=values)  # also replaces NaN
    np.minimum(values, _MAX_OUTPUT_VALUE, out=values)
    return np.rint(values, out=values).astype(np.uint8)


class PixelRangeConverter:
    """Converts the frames of one stream, in order. Not thread-safe.

    The type's nominal range (0 to 65535, or 0 to 1) maps to 0 to 255, unless the values occupy at
    most a quarter of it or exceed it; then their own range does. The mapping follows later frames
    gradually, so that a warm object entering a thermal video causes no flicker.
    """

    def __init__(self) -> None:
        self._range: _ValueRange | None = None

    def convert_image(self, image: Array) -> Array:
        """Return `image`, greyscale [H, W] or BGR [H, W, 3] of any numeric type, as BGR uint8."""
        if image.dtype != np.uint8:
            image = _scale_to_uint8(image, self._update_range(image))
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image

    def _update_range(self, image: Array) -> _ValueRange:
        nominal = _get_nominal_range(image)
        values = _sample_values(image, nominal)
        if not values.size or values.min() == values.max():
            return self._range or nominal
        low, median, high = np.percentile(values, _PERCENTILES).tolist()
        target = _ValueRange(low, high) if low < high else _ValueRange(values.min(), values.max())
        is_within_nominal = nominal.low <= target.low and target.high <= nominal.high
        if is_within_nominal and target.width > _MAX_NARROW_FRACTION * nominal.width:
            target = nominal
        if self._range is None or _is_discontinuity(self._range, target, median):
            self._range = target
        else:
            self._range = _ValueRange(
                self._range.low + _SMOOTHING_FACTOR * (target.low - self._range.low),
                self._range.high + _SMOOTHING_FACTOR * (target.high - self._range.high),
            )
        return self._range


def _is_discontinuity(current: _ValueRange, target: _ValueRange, median: float) -> bool:
    """Whether `current` would clip or flatten most of a frame, as after a cut or recalibration."""
    margin = _MAX_NARROW_FRACTION * current.width
    is_clipped = not current.low - margin <= median <= current.high + margin
    return is_clipped or target.width < _MIN_CONTRAST * current.width
