cdef class Slab:
    cdef double width
    cdef const double[::1] weights, variances, sd_weights, precisions

    cdef double log_factor(self, double sd) noexcept nogil
    cdef double log_factors(
        self, double scale, const double[::1] local, const unsigned char[::1] shrunk
    ) noexcept nogil
    cdef double log_mass(self, double scale) noexcept nogil
