"""The record that every reader yields."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from par_runtime.core import Array


class LazyFrame(NamedTuple):
    """A frame with deferred colour conversion, so that dropping it costs no conversion."""

    load_image: Callable[[], Array]
    time: float  # seconds
    dropped_count: int = 0  # frames dropped since the previous `LazyFrame`


LazyFrames = Generator[LazyFrame]
