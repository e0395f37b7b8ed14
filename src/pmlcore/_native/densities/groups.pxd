from numpy.random cimport bitgen_t

from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.likelihoods.rows cimport RowSum


cdef class GroupedRows(RowSum):
    cdef const int[:, :, ::1] index
    cdef const double[:, :, ::1] values_of_slots
    # A sweep wants the value and then the gradient at one point, so the last predictors are kept.
    cdef double[::1] last_point, last_eta

    cdef RowBlock remembered(self, Py_ssize_t block, const double* point, bint known) noexcept nogil
    cdef bint revisits(self, const double* point) noexcept nogil
    cdef const double* predictors(self, const double* point) noexcept nogil
    cdef void add_by_level(
        self, const double* point, double sign, const int* codes, double* totals
    ) noexcept nogil


cdef class Effects(Density):
    cdef Py_ssize_t start, levels, width, hyper
    cdef double[:, ::1] factor, precision, scatter
    cdef Density sd_prior
    cdef double constant
    cdef double* point
    cdef Py_ssize_t moving

    cdef double prepare(self, const double* point) noexcept nogil
    cdef double given_scatter(self, const double* point) noexcept nogil
    cdef void find_scatter(self, const double* point) noexcept nogil
    cdef double update_centred(self, bitgen_t* rng, double* point) noexcept nogil
