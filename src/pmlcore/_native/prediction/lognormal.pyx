"""The mean of a lognormal response."""

from pmlcore._native.prediction.links cimport Link
from pmlcore._native.prediction.means cimport CHUNK, DrawBlock, Mean

from pmlcore._native.prediction import links

cdef Link EXPONENTIAL = links.Exponential()


cdef class LognormalMean(Mean):
    """exp(eta + sigma^2 / 2)."""

    def __cinit__(self):
        self.parameters = 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef double logs[CHUNK]
        cdef Py_ssize_t i
        logs[0] = 0
        for i in range(draws.count):
            logs[i] = draws.eta[i] + 0.5 * draws.parameters[i] * draws.parameters[i]
        EXPONENTIAL.apply(logs, draws.out, draws.count)
