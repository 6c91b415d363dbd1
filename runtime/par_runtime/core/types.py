"""Type aliases shared by the packages."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Size = tuple[int, int]  # width, height
