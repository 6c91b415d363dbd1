cimport cython

from par_runtime.tracking.structs cimport BoxState


@cython.final
cdef class KalmanFilter:
    cdef readonly BoxState box
    cdef readonly double height
    cdef readonly double velocity_x, velocity_y
    cdef readonly double position_variance, covariance, velocity_variance

    cpdef void predict(self, double seconds) noexcept
    cpdef double get_innovation_variance(self) noexcept
    cpdef double compute_gate_radius(self, double max_distance) noexcept
    cpdef double compute_distance(self, BoxState measurement, double period, double gap) noexcept
    cpdef void correct(self, BoxState measurement, double period, double gap) noexcept
