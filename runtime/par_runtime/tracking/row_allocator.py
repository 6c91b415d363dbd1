"""A map from keys, such as track ids, to the rows of fixed-size state tables, with expiry."""

from collections.abc import Hashable, Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.mem import PyMem_Calloc, PyMem_Free
from cython.cimports.libc.math import INFINITY
from cython.cimports.par_runtime.tracking.structs import RowEntry

from par_runtime.core import MAX_PEOPLE

ROW_CAPACITY = 2 * MAX_PEOPLE
NO_ROW = cython.declare(cython.Py_ssize_t, -1)
EXPIRY_MARGIN_SECONDS = cython.declare(cython.double, 1e-3)


class RowAllocation:
    """The `RowEntry` of each key in one frame. Compiled modules read `entries` and `count`."""

    def __cinit__(self, count: cython.Py_ssize_t) -> None:
        self.count = count
        self.entries = cython.cast(
            cython.pointer[RowEntry], PyMem_Calloc(count, cython.sizeof(RowEntry))
        )
        if not self.entries:
            raise MemoryError

    def __init__(self, count: int) -> None:
        """`__cinit__` has allocated `count` zeroed entries."""

    def __dealloc__(self) -> None:
        PyMem_Free(self.entries)

    def to_list(self) -> list[dict[str, Any]]:
        """Return a copy of the entries, each as a dict of its fields."""
        return [self.entries[index] for index in range(self.count)]


class RowAllocator:
    """A key keeps its row until it has been absent for more than `timeout_seconds`.

    A new key gets the first expired row, or the least recently used row if none has expired.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._row_by_key: dict[Hashable, int] = {}
        self._key_by_row: dict[int, Hashable] = {}
        self._start_times = np.zeros(ROW_CAPACITY)
        self._last_times = np.full(ROW_CAPACITY, -np.inf)
        self._last_frames = np.zeros(ROW_CAPACITY, np.intp)  # Frames may share a time.
        self._frame = 0

    def allocate_rows(self, keys: Sequence[Hashable], time: cython.double) -> RowAllocation:
        """Return the rows of the `keys` that are present in the frame at `time`."""
        allocation: RowAllocation = RowAllocation(len(keys))
        entries = allocation.entries
        self._frame += 1

        # Existing rows are marked first, so that none of them is reassigned in this frame.
        for index in range(allocation.count):
            row: cython.Py_ssize_t = self._row_by_key.get(keys[index], NO_ROW)
            entries[index].row = row
            entries[index].gap = INFINITY
            if row != NO_ROW:
                entries[index].gap = time - self._last_times[row]
                self._last_frames[row] = self._frame

        for index in range(allocation.count):
            entry = cython.address(entries[index])
            entry.is_new = entry.row == NO_ROW or entry.gap > self._timeout_seconds
            if entry.row == NO_ROW:
                entry.row = self._reassign_row(keys[index], time)
            if entry.is_new:
                entry.gap = INFINITY
                self._start_times[entry.row] = time
            entry.age = time - self._start_times[entry.row]
            self._last_times[entry.row] = time
        return allocation

    def _reassign_row(self, key: Hashable, time: cython.double) -> cython.Py_ssize_t:
        """Give `key` a row that the current frame does not use, and return that row."""
        expiry_time = time - self._timeout_seconds - EXPIRY_MARGIN_SECONDS
        oldest_row = NO_ROW
        for row in range(self._last_times.shape[0]):
            if self._last_frames[row] == self._frame:
                continue
            if oldest_row == NO_ROW or self._last_times[row] < self._last_times[oldest_row]:
                oldest_row = row
            if self._last_times[row] <= expiry_time:
                break
        if oldest_row == NO_ROW:
            raise ValueError(f"a frame may have at most {ROW_CAPACITY} keys")

        if oldest_row in self._key_by_row:
            self._row_by_key.pop(self._key_by_row[oldest_row], None)
        self._row_by_key[key] = oldest_row
        self._key_by_row[oldest_row] = key
        self._last_frames[oldest_row] = self._frame
        return oldest_row
