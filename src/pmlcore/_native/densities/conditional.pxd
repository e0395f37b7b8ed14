from cpython.object cimport PyObject

from pmlcore._native.algebra.arrow cimport BlockArrowCholesky
from pmlcore._native.densities.density cimport Density

cdef enum:
    MOST_TERMS = 256


cdef class Conditional:
    cdef double[::1] point, shift, work, pull, coupling
    cdef Density noise_prior
    cdef const int[::1] starts, columns
    cdef const double[::1] entries
    cdef readonly BlockArrowCholesky matrix
    cdef tuple owners
    cdef PyObject* terms[MOST_TERMS]
    cdef const Py_ssize_t[::1] members, places, scales, others
    cdef const double[::1] linear, gradient, centre
    cdef const double[:, ::1] tilt
    cdef Py_ssize_t noise, term_count
    cdef double count, squares, block_squares
    cdef readonly double log_determinant, height

    cdef void condition(self) noexcept nogil
    cdef void begin(self, double* z) noexcept nogil
    cdef double marginal(self) noexcept nogil
    cdef const double* place(self, const double* z) noexcept nogil
