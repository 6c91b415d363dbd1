"""The exception hierarchy of par-edge."""

import re

# From C++, OpenCV, ONNX Runtime, PyTorch, and Python when it cannot allocate a thread's stack.
_OUT_OF_MEMORY_MESSAGE = re.compile(
    r"bad.alloc|insufficient memory|failed to allocate|out of memory|can.?t allocate memory"
    r"|cannot allocate memory|can't start new thread",
    re.IGNORECASE,
)


class ParError(Exception):
    """The base class. The message is one line that names the cause."""


class InputError(ParError, ValueError):
    """An argument or a data file is invalid."""


class SourceError(ParError):
    """A video, image, directory, camera or stream cannot be read."""


class BundleError(ParError):
    """A bundle or checkpoint is missing, corrupt or in a newer format."""


class EngineError(ParError):
    """A back end is unavailable on this machine, or does not reproduce the reference outputs."""


class BackendUnavailableError(EngineError):
    """A back end's library or driver is missing, or does not support the GPU."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` reports a failed allocation. Most native libraries say so only in text."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_MESSAGE.search(str(error)))
