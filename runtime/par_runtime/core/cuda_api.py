"""Checked calls to CUDA. Import this module only once a GPU is known to be needed."""

from collections.abc import Callable
from typing import Any

from par_runtime.core.errors import EngineError

try:
    from cuda.bindings import driver
    from cuda.bindings import runtime as cudart
except ImportError as error:
    raise EngineError("this needs CUDA's Python bindings: pip install cuda-bindings") from error

__all__ = ["DeviceScope", "call_cuda", "cudart", "get_compute_capability"]

MIN_DRIVER_VERSION = 580  # the first with CUDA 13


def call_cuda(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """Call `function`, raise `EngineError` if it fails, and return its result if it has one."""
    status, *results = function(*arguments)
    if status:
        cudart.cudaGetLastError()  # Otherwise the next call would report this error too.
        message = f"{function.__name__} failed: {status.name}"
        if status is cudart.cudaError_t.cudaErrorInsufficientDriver:
            message += f"; CUDA 13 needs NVIDIA driver {MIN_DRIVER_VERSION} or later"
        raise EngineError(message)
    return results[0] if results else None


def get_compute_capability(device_index: int) -> int:
    """Return 75 for compute capability 7.5."""
    properties = call_cuda(cudart.cudaGetDeviceProperties, device_index)
    return int(10 * properties.major + properties.minor)


class DeviceScope:
    """Makes a GPU current in this thread, and restores the caller's CUDA context on exit.

    Restoring the device index instead would create a context on GPU 0 in a thread that had none.
    """

    def __init__(self, device_index: int) -> None:
        self._device_index = device_index

    def __enter__(self) -> None:
        status, context = driver.cuCtxGetCurrent()
        self._previous_context = driver.CUcontext(0) if status else context
        call_cuda(cudart.cudaSetDevice, self._device_index)

    def __exit__(self, *_: object) -> None:
        call_cuda(driver.cuCtxSetCurrent, self._previous_context)
