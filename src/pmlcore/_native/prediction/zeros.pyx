"""The means of families that have zeros of their own."""

from pmlcore._native.prediction.means cimport DrawBlock, Mean
from pmlcore._native.special cimport complement, exp, log1p


cdef class WithZeros(Mean):
    """Another `mean`, times 1 less the parameter at this position."""

    cdef Mean mean

    def __init__(self, Mean mean, Py_ssize_t position):
        self.mean, self.parameters = mean, position + 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef const double* zero = draws.parameters + (self.parameters - 1) * draws.length
        cdef Py_ssize_t i
        self.mean.block(draws)
        for i in range(draws.count):
            draws.out[i] *= 1 - zero[i]


cdef class PositiveCount(Mean):
    """The mean of a count above 0: Poisson or, with a parameter, negative binomial."""

    def __init__(self, Py_ssize_t parameters):
        self.parameters = parameters

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef const double* shape = draws.parameters
        cdef double* out = draws.out
        cdef Py_ssize_t i
        for i in range(draws.count):
            out[i] = exp(max(min(draws.eta[i], 600.0), -600.0))
        if self.parameters:
            for i in range(draws.count):
                out[i] /= complement(-shape[i] * log1p(out[i] / shape[i]))
        else:
            for i in range(draws.count):
                out[i] /= complement(-out[i])
