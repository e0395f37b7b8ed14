from numpy.random cimport bitgen_t


cdef class Density:
    cdef double value(self, const double* point) noexcept nogil
    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil


cdef class ScaleDensity(Density):
    cdef Py_ssize_t index
    cdef double constant, power, inner, outer, tail, knee
    cdef double at(self, double s) noexcept nogil
    cdef double update(self, bitgen_t* rng, double s, double count, double squares) noexcept nogil
