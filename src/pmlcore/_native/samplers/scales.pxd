from numpy.random cimport bitgen_t

from pmlcore._native.densities.conditional cimport Conditional
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.warp cimport Warp


cdef class ScaleMoves:
    cdef readonly Conditional gaussian
    cdef object generator
    cdef bitgen_t* rng
    cdef Warp warp
    cdef const double[::1] widths
    cdef double[::1] saved, scales, scores, axis, trial
    cdef Py_ssize_t[::1] order
    cdef Py_ssize_t moving, count, rounds, period, done
    cdef double power, df, height
    cdef Density truth
    cdef const double* z
    cdef readonly Py_ssize_t leaps, failed_leaps

    cdef bint is_thorough(self) noexcept nogil
    cdef double propose(self) noexcept nogil
    cdef void retract(self) noexcept nogil
    cdef double wander(self) noexcept nogil
