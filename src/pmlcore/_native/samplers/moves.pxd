from numpy.random cimport bitgen_t


cdef class Move:
    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil
