# Typed views of C-contiguous NumPy arrays, for the compiled modules. `In` marks a read-only view.

ctypedef float[::1] FloatVector
ctypedef float[:, ::1] FloatMatrix
ctypedef float[:, :, ::1] FloatTensor
ctypedef double[::1] DoubleVector
ctypedef double[:, ::1] DoubleMatrix
ctypedef double[:, :, ::1] DoubleTensor
ctypedef Py_ssize_t[::1] IndexVector
ctypedef unsigned char[:, ::1] ByteMatrix

ctypedef const float[::1] InFloatVector
ctypedef const float[:, ::1] InFloatMatrix
ctypedef const float[:, :, ::1] InFloatTensor
ctypedef const double[::1] InDoubleVector
ctypedef const double[:, ::1] InDoubleMatrix
ctypedef const Py_ssize_t[::1] InIndexVector
ctypedef const unsigned char[:, :, :] InImage  # [height, width, 3], with any strides
