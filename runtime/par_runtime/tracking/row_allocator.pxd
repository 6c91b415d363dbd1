cimport cython

from par_runtime.core.buffers cimport DoubleVector, IndexVector
from par_runtime.tracking.structs cimport RowEntry


@cython.final
cdef class RowAllocation:
    cdef RowEntry* entries
    cdef Py_ssize_t count


@cython.final
cdef class RowAllocator:
    cdef double _timeout_seconds
    cdef dict _row_by_key
    cdef dict _key_by_row
    cdef DoubleVector _start_times
    cdef DoubleVector _last_times
    cdef IndexVector _last_frames
    cdef Py_ssize_t _frame

    cpdef RowAllocation allocate_rows(self, object keys, double time)
    cdef Py_ssize_t _reassign_row(self, object key, double time) except -1
