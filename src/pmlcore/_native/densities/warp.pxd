cdef class Warp:
    cdef const double[:, ::1] knots, root
    cdef const double[::1] mean
    cdef double first, spacing

    cdef double forward(self, const double* w, double* h) noexcept nogil
    cdef double backward(self, const double* h, double* w) noexcept nogil
