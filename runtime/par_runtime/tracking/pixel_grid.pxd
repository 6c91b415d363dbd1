cimport cython

from par_runtime.core.buffers cimport ByteMatrix, InImage


@cython.final
cdef class PixelGrid:
    cdef readonly ByteMatrix current
    cdef readonly ByteMatrix previous
    cdef readonly bint has_previous

    cpdef void sample(self, InImage image, Py_ssize_t step)
    cpdef bint has_moved(self, Py_ssize_t step) except -1
