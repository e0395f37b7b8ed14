"""Means that are built from inverse links, and take parameters or several linear predictors."""

import numpy as np

from libc.math cimport isfinite

from pmlcore._native.prediction.links cimport Link
from pmlcore._native.prediction.means cimport CHUNK, DrawBlock, Mean
from pmlcore._native.simd cimport add_multiple

from pmlcore._native.prediction import links

cdef Link EXPONENTIAL = links.Exponential()
cdef Link NORMAL_CDF = links.NormalCdf(), SHORTFALL = links.NormalShortfall()


cdef class Cumulative(Mean):
    """The means of some `values` (output, class), where P(y > class k) = link(eta - cutpoint k).

    The first cutpoint is 0, and the parameters are the gaps to the others.
    """

    cdef Link link
    cdef const double[:, ::1] steps

    def __init__(self, Link link, values):
        self.link, self.steps = link, np.diff(values, prepend=0.0)
        self.outputs, self.parameters = self.steps.shape[0], self.steps.shape[1] - 2

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef double margin[CHUNK]
        cdef double above[CHUNK]
        cdef const double* before = draws.eta
        cdef Py_ssize_t i, j, k
        for j in range(self.outputs):
            fill_with(draws.out + j * draws.stride, self.steps[j, 0], draws.count)
        for k in range(self.parameters + 1):
            if k:
                for i in range(draws.count):
                    margin[i] = before[i] - draws.parameters[(k - 1) * draws.length + i]
                before = margin
            self.link.apply(before, above, draws.count)
            for j in range(self.outputs):
                if self.steps[j, k + 1] != 0:
                    add_multiple(
                        draws.out + j * draws.stride, self.steps[j, k + 1], above, draws.count
                    )


cdef class Softmax(Mean):
    """The probabilities of classes, of which the first has a linear predictor of 0."""

    def __init__(self, Py_ssize_t classes):
        self.predictors, self.outputs = classes - 1, classes

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef double mass[CHUNK]
        cdef double* out
        cdef Py_ssize_t i, k, overflows = 0
        fill_with(draws.out, 1, draws.count)
        fill_with(mass, 1, draws.count)
        for k in range(self.predictors):
            out = draws.out + (k + 1) * draws.stride
            EXPONENTIAL.apply(draws.eta + k * draws.stride, out, draws.count)
            add_multiple(mass, 1, out, draws.count)
        for i in range(draws.count):
            overflows += mass[i] > 1e300
        if overflows:
            self.against_likeliest(draws, mass)
        for i in range(draws.count):
            mass[i] = 1 / mass[i]
        for k in range(self.outputs):
            out = draws.out + k * draws.stride
            for i in range(draws.count):
                out[i] *= mass[i]

    cdef void against_likeliest(self, DrawBlock draws, double* mass) noexcept nogil:
        """Write the odds against the likeliest class, and their sum."""
        cdef double top[CHUNK]
        cdef double gap[CHUNK]
        cdef Py_ssize_t i, k
        fill_with(top, 0, draws.count)
        fill_with(mass, 0, draws.count)
        for k in range(self.predictors):
            for i in range(draws.count):
                top[i] = max(top[i], draws.eta[k * draws.stride + i])
        for k in range(self.outputs):
            for i in range(draws.count):
                gap[i] = (draws.eta[(k - 1) * draws.stride + i] if k else 0) - top[i]
            EXPONENTIAL.direct(gap, draws.out + k * draws.stride, draws.count)
            add_multiple(mass, 1, draws.out + k * draws.stride, draws.count)


cdef class CensoredNormal(Mean):
    """The mean of N(eta, sigma^2) held within limits. A second output is its variance."""

    cdef double lower, upper

    def __init__(self, double lower, double upper, Py_ssize_t outputs):
        self.lower, self.upper, self.outputs, self.parameters = lower, upper, outputs, 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        # The outputs first hold two moments of the standardized noise.
        cdef double* first = draws.out
        cdef double* second = draws.out + draws.stride
        cdef const double* sigma = draws.parameters
        cdef double lower = self.lower, upper = self.upper
        cdef Py_ssize_t i, seconds = draws.count if self.outputs > 1 else 0
        fill_with(first, 0, draws.count)
        fill_with(second, 1, seconds)
        if isfinite(lower):
            self.censor(draws, lower, 1)
        if isfinite(upper):
            self.censor(draws, upper, -1)
        for i in range(seconds):
            second[i] = sigma[i] * sigma[i] * max(second[i] - first[i] * first[i], 0.0)
        for i in range(draws.count):
            first[i] = min(max(draws.eta[i] + sigma[i] * first[i], lower), upper)

    cdef void censor(self, DrawBlock draws, double limit, double sign) noexcept nogil:
        """Add what one limit does to the moments. Forty sds out, a normal density is zero."""
        cdef double score[CHUNK]
        cdef double part[CHUNK]
        cdef Py_ssize_t i
        score[0] = 0
        for i in range(draws.count):
            score[i] = min(max(sign * (limit - draws.eta[i]) / draws.parameters[i], -40.0), 40.0)
        SHORTFALL.apply(score, part, draws.count)
        add_multiple(draws.out, sign, part, draws.count)
        if self.outputs > 1:
            for i in range(draws.count):
                draws.out[draws.stride + i] += score[i] * part[i]
            NORMAL_CDF.apply(score, part, draws.count)
            add_multiple(draws.out + draws.stride, -1, part, draws.count)


cdef inline void fill_with(double* out, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value
