"""Frames in page-locked host memory, which a GPU reads without a staging copy."""

import ctypes
import functools
import math
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from par_runtime.core.errors import EngineError
from par_runtime.core.system import get_gpu_name
from par_runtime.core.types import Array
from par_runtime.core.validation import validate_frame_size, validate_size

MAX_PINNED_BYTES = 512 * 2**20  # Page-locked memory cannot be swapped out, so it is bounded.


class PinnedPool:
    """Reuses page-locked blocks, since allocating one takes milliseconds."""

    def __init__(self) -> None:
        from par_runtime.core.cuda_api import call_cuda, cudart

        self._call_cuda, self._cudart = call_cuda, cudart
        self._lock = threading.Lock()
        self._total_bytes = 0
        self._free_addresses: dict[int, deque[int]] = defaultdict(deque)  # by byte count

    def _release_free_blocks(self) -> None:
        for byte_count, addresses in self._free_addresses.items():
            while addresses:
                self._call_cuda(self._cudart.cudaFreeHost, addresses.pop())
                self._total_bytes -= byte_count

    def _acquire_block(self, byte_count: int) -> int | None:
        if addresses := self._free_addresses[byte_count]:
            return addresses.pop()
        if self._total_bytes + byte_count > MAX_PINNED_BYTES:
            self._release_free_blocks()
        if self._total_bytes + byte_count > MAX_PINNED_BYTES:
            return None
        cudart = self._cudart
        address = self._call_cuda(cudart.cudaHostAlloc, byte_count, cudart.cudaHostAllocPortable)
        self._total_bytes += byte_count
        return int(address)

    def allocate_array(self, shape: tuple[int, ...]) -> Array | None:
        """Return a uint8 array, or None if it would take the pool over `MAX_PINNED_BYTES`."""
        byte_count = math.prod(shape)
        with self._lock:
            address = self._acquire_block(byte_count)
            free_addresses = self._free_addresses[byte_count]
        if address is None:
            return None
        buffer = (ctypes.c_uint8 * byte_count).from_address(address)
        # The garbage collector may run at any point, so the finalizer takes no lock.
        weakref.finalize(buffer, free_addresses.append, address)
        return np.ndarray(shape, np.uint8, buffer)


@functools.cache
def _get_pool() -> PinnedPool | None:
    """Return None on a machine without a usable GPU."""
    try:
        get_gpu_name(0)
        pool = PinnedPool()
        pool.allocate_array((1,))
    except EngineError:
        return None
    return pool


def allocate_frame(size: Sequence[int]) -> Array:
    """Return an uninitialised uint8 array [height, width, 3] for a frame of `size` (width, height).

    It is page-locked if there is a CUDA GPU and less than 512 MiB of such frames is in use.
    """
    width, height = validate_frame_size(validate_size(size))
    shape = height, width, 3
    pool = _get_pool()
    frame = pool.allocate_array(shape) if pool else None
    return np.empty(shape, np.uint8) if frame is None else frame
