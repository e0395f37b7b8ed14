from numpy.random cimport bitgen_t

from pmlcore._native.algebra.arrow cimport BlockArrow
from pmlcore._native.densities.density cimport Density, ScaleDensity
from pmlcore._native.densities.slab cimport Slab


cdef class TermPrior(Density):
    cdef const Py_ssize_t[::1] scales
    cdef Density hyperprior
    cdef double width
    cdef double* point
    cdef Py_ssize_t moving

    cdef double prepare(self, const double* point) noexcept nogil
    cdef double add_precision(
        self, BlockArrow matrix, const Py_ssize_t* places, double* shift
    ) noexcept nogil
    cdef double trace(self, BlockArrow covariance, const Py_ssize_t* places) noexcept nogil
    cdef double given_coefficients(self, const double* point) noexcept nogil
    cdef double update_centred(self, bitgen_t* rng, double* point) noexcept nogil


cdef class Diagonal(TermPrior):
    cdef const Py_ssize_t[::1] positions
    cdef double[::1] root, target

    cdef double normalizer(self) noexcept nogil


cdef class LocalScales(Diagonal):
    cdef const double[::1] centre
    cdef double[::1] local
    cdef const unsigned char[::1] shrunk
    cdef ScaleDensity scale_prior
    cdef Slab slab
    cdef double known_log_scale
    cdef Py_ssize_t unit, slopes

    cdef double log_scale(self, const double* point) noexcept nogil
    cdef double global_density(self, double log_scale, const double* point) noexcept nogil
    cdef double scale_density(self, double log_scale, const double* point) noexcept nogil
