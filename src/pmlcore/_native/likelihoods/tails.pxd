from pmlcore._native.likelihoods.likelihood cimport Likelihood, RowBlock


cdef class Continuous(Likelihood):
    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil
    cdef double tail_total(self, RowBlock rows, const double* side) noexcept nogil
    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil
    cdef void lesser_sides(self, RowBlock rows, double* side) noexcept nogil
    cdef void difference(
        self, RowBlock rows, const double* side, Py_ssize_t k, double* score
    ) noexcept nogil
