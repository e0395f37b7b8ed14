from pmlcore._native.densities.conditional cimport Conditional
from pmlcore._native.samplers.scales cimport ScaleMoves


cdef class Collapsed:
    cdef readonly ScaleMoves scales
    cdef Conditional gaussian
    cdef double[::1] z
    cdef Py_ssize_t repeats

    cdef double sweep(self, double log_posterior, bint stale) noexcept nogil
    cdef double resume(self, bint stale) noexcept nogil
