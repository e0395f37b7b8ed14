from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.likelihoods.rows cimport RowSum


cdef class IndexedRows(RowSum):
    cdef double[::1] last_point, last_eta

    cdef RowBlock remembered(self, Py_ssize_t block, const double* point, bint seen) noexcept nogil
    cdef bint revisits(self, const double* point) noexcept nogil
    cdef const double* predictors(self, const double* point) noexcept nogil
    cdef void add_by_level(
        self, const double* point, double sign, const int* codes, double* totals
    ) noexcept nogil
