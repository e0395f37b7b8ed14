from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood


cdef class Factored(Likelihood):
    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil
