"""Inverse links: smooth, positive functions of one number.

A row's draws usually lie close together. There a short polynomial gives the same eleven digits for
a third of the work, and its Chebyshev coefficients show whether it does (Trefethen 2013).
"""

import numpy as np

from libc.math cimport fabs

from pmlcore._native.prediction.means cimport DrawBlock, Mean
from pmlcore._native.prediction.summaries cimport extremes
from pmlcore._native.special cimport exp, normal_cdf, scaled_tail

cdef enum:
    NODES = 20
    FEWEST = 160  # values that repay an interpolation

cdef double TOLERANCE = 1e-11
cdef double NODE[NODES]
cdef double TO_CHEBYSHEV[NODES][NODES]  # (node, degree)
cdef double TO_POWERS[NODES][NODES]  # (degree, power)


cdef void tabulate():
    angles = np.pi * (np.arange(NODES) + 0.5) / NODES
    cosines = np.cos(np.outer(angles, range(NODES))) * np.append(1, [2] * (NODES - 1)) / NODES
    cdef int j, k
    for j in range(NODES):
        NODE[j] = np.cos(angles[j])
        for k in range(NODES):
            TO_CHEBYSHEV[j][k] = cosines[j, k]
            if j < 2:
                TO_POWERS[j][k] = j == k
            else:
                TO_POWERS[j][k] = (2 * TO_POWERS[j - 1][k - 1] if k else 0) - TO_POWERS[j - 2][k]


tabulate()


cdef class Link(Mean):
    """A subclass overrides `direct`."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        """Write the function of each value."""

    cdef void block(self, DrawBlock draws) noexcept nogil:
        self.apply(draws.eta, draws.out, draws.count)

    cdef void apply(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        """Like `direct`, by a polynomial if one serves."""
        cdef double powers[NODES]
        cdef double low = 0, high = 0
        cdef int terms = NODES
        if count >= FEWEST:
            extremes(x, count, &low, &high)
        cdef double middle = (low + high) / 2, half = (high - low) / 2
        if 1e-200 < half < 4:
            terms = self.interpolate(middle, half, powers)
        if terms <= 8:
            horner(x, middle, 1 / half, powers, 8, out, count)
        elif terms <= 12:
            horner(x, middle, 1 / half, powers, 12, out, count)
        elif terms <= 16:
            horner(x, middle, 1 / half, powers, 16, out, count)
        else:
            self.direct(x, out, count)

    cdef int interpolate(self, double middle, double half, double* powers) noexcept nogil:
        """Write the coefficients of (x - middle) / half, and return how many are needed."""
        cdef double nodes[NODES]
        cdef double values[NODES]
        cdef double series[NODES]
        cdef int j, k, terms = NODES
        for k in range(NODES):
            nodes[k], series[k], powers[k] = middle + half * NODE[k], 0, 0
        self.direct(nodes, values, NODES)
        for j in range(NODES):
            for k in range(NODES):
                series[k] += values[j] * TO_CHEBYSHEV[j][k]
        cdef double spare = TOLERANCE * min(values[0], values[NODES - 1])
        while terms > 8 and fabs(series[terms - 1]) < spare:
            spare, terms = spare - fabs(series[terms - 1]), terms - 1
        for j in range(terms):
            for k in range(NODES):
                powers[k] += series[j] * TO_POWERS[j][k]
        return terms


cdef inline void horner(
    const double* x, double middle, double scale, const double* powers, int terms, double* out,
    Py_ssize_t count,
) noexcept nogil:
    """A polynomial by Horner's rule in two chains. `terms` is a constant, and even."""
    cdef double c[NODES]
    cdef double t, square, even, odd
    cdef Py_ssize_t i
    cdef int k
    for k in range(terms):
        c[k] = powers[k]
    for i in range(count):
        t = (x[i] - middle) * scale
        square, even, odd = t * t, c[terms - 2], c[terms - 1]
        for k in range(terms - 4, -1, -2):
            even, odd = even * square + c[k], odd * square + c[k + 1]
        out[i] = even + odd * t


cdef class Exponential(Link):
    """exp(x), which stops at about 1e307."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = exp(min(x[i], 709.0))


cdef class Logistic(Link):
    """1 / (1 + exp(-x))."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = 1 / (1 + exp(min(-x[i], 708.0)))


cdef class NormalCdf(Link):
    """Phi(x)."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = normal_cdf(x[i])


cdef class NormalShortfall(Link):
    """The mean of max(x - Z, 0) for a standard normal Z, which is x Phi(x) + phi(x)."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = 0.3989422804014327 - fabs(x[i]) * scaled_tail(fabs(x[i]))
        for i in range(count):
            out[i] = max(x[i], 0.0) + exp(-0.5 * x[i] * x[i]) * out[i]


cdef class GumbelCdf(Link):
    """1 - exp(-exp(x)), by its series where the difference would cancel."""

    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        cdef double rate, series
        for i in range(count):
            out[i] = exp(min(x[i], 50.0))
        for i in range(count):
            rate = out[i]
            series = rate * (1 + rate * (-1 / 2.0 + rate * (1 / 6.0 + rate * (-1 / 24.0))))
            out[i] = series if rate < 1e-3 else 1 - exp(-rate)
