"""Predictions of a family some of whose parameters have linear predictors."""

from libc.math cimport isinf

from pmlcore._native.prediction.means cimport CHUNK, DrawBlock, Mean
from pmlcore._native.special cimport exp

cdef enum:
    MOST = 4  # parameters


cdef class Modelled(Mean):
    """`mean` of the first linear predictor, when the others give the parameters that are `chosen`.

    `bounds` has every parameter's (low, high). Its link is the logit, or the logarithm if the
    second is infinite.
    """

    cdef Mean mean
    cdef Py_ssize_t places[MOST]
    cdef double lows[MOST]
    cdef double highs[MOST]

    def __init__(self, Mean mean, chosen, bounds):
        others = [k for k in range(len(bounds)) if k not in chosen]
        for place, k in enumerate([*chosen, *others]):
            self.places[k] = 1 + place
            self.lows[k], self.highs[k] = bounds[k]
        self.mean, self.outputs = mean, mean.outputs
        self.predictors, self.parameters = 1 + len(chosen), len(others)

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef double parameters[MOST * CHUNK]
        cdef const double* source
        cdef Py_ssize_t i, k, place
        for k in range(self.mean.parameters):
            place = self.places[k]
            if place < self.predictors:
                source = draws.eta + place * draws.stride
                constrain(source, self.lows[k], self.highs[k], parameters + k * CHUNK, draws.count)
            else:
                source = draws.parameters + (place - self.predictors) * draws.length
                for i in range(draws.count):
                    parameters[k * CHUNK + i] = source[i]
        draws.parameters, draws.length = parameters, CHUNK
        self.mean.block(draws)


cdef inline void constrain(
    const double* eta, double low, double high, double* out, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    if isinf(high):
        for i in range(count):
            out[i] = low + exp(min(eta[i], 300.0))
    else:
        for i in range(count):
            out[i] = low + (high - low) / (1 + exp(min(-eta[i], 708.0)))


cdef class Constrained(Mean):
    """A parameter with these bounds, from its own linear predictor."""

    cdef double low, high

    def __init__(self, double low, double high):
        self.low, self.high = low, high

    cdef void block(self, DrawBlock draws) noexcept nogil:
        constrain(draws.eta, self.low, self.high, draws.out, draws.count)


cdef class Parameter(Mean):
    """The family's parameter at this position."""

    def __init__(self, Py_ssize_t position):
        self.parameters = position + 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(draws.count):
            draws.out[i] = draws.parameters[(self.parameters - 1) * draws.length + i]
