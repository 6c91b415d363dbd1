"""Upper bounds on frame size and on the number of people in a frame."""

from par_runtime.core.types import Size

MAX_PEOPLE = 256
MAX_FRAME_SIDE = 16_384
MAX_FRAME_PIXELS = 128_000_000
FRAME_LIMIT_MESSAGE = (
    f"the limit is {MAX_FRAME_SIDE} pixels a side and {MAX_FRAME_PIXELS // 10**6} million in all"
)


def get_frame_size_error(size: Size) -> str | None:
    """Return the error message for frames of `size`, or None if `size` is within the limits."""
    width, height = size
    if max(width, height) <= MAX_FRAME_SIDE and width * height <= MAX_FRAME_PIXELS:
        return None
    return f"a frame of {width}x{height} is too large; {FRAME_LIMIT_MESSAGE}"
