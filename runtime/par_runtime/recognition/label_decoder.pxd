cimport cython

from par_runtime.core.buffers cimport DoubleVector, IndexVector


@cython.final
cdef class LabelDecoder:
    cdef IndexVector columns
    cdef Py_ssize_t class_count
    cdef DoubleVector _thresholds
    cdef Py_ssize_t _competing_count

    cdef void decode_row(
        self, const double* scores, bint force_top_class, unsigned char* is_predicted
    ) noexcept
