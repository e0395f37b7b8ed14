"""The mean of a Weibull response."""

from pmlcore._native.likelihoods.gamma cimport SHIFT, climb, stirling
from pmlcore._native.prediction.links cimport Link
from pmlcore._native.prediction.means cimport CHUNK, DrawBlock, Mean
from pmlcore._native.special cimport log

from pmlcore._native.prediction import links

cdef Link EXPONENTIAL = links.Exponential()


cdef class WeibullMean(Mean):
    """exp(eta) Gamma(1 + sigma)."""

    def __cinit__(self):
        self.parameters = 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef double logs[CHUNK]
        cdef Py_ssize_t i
        logs[0] = 0
        for i in range(draws.count):
            logs[i] = draws.eta[i] + log_factorial(min(draws.parameters[i], 1e20))
        EXPONENTIAL.apply(logs, draws.out, draws.count)


cdef inline double log_factorial(double x) noexcept nogil:
    cdef double up = x + SHIFT
    return (up - 0.5) * log(up) - up + 0.9189385332046728 + stirling(up) - log(climb(x))
