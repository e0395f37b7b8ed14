from pmlcore._native.densities.terms cimport TermPrior


cdef class Correlated(TermPrior):
    cdef Py_ssize_t start, levels, components, copies, hyper
    cdef double[:, ::1] factor, precision, scatter
    cdef double constant
    cdef bint uniform

    cdef void find_scatter(self, const double* point) noexcept nogil
