cpdef double wrap_offset(double offset, double period) noexcept
