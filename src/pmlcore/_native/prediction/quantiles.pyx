"""Quantiles of many draws, for distributions whose own inverses are slow."""

import numpy as np

from libc.math cimport NAN

from pmlcore._native.likelihoods.gamma cimport log_rising
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log


def interpolate(
    const double[:, :, ::1] table, const double[:, :] x, const double[:, :] y, const double[:, :] z
):
    """Cubics through the nearest 4 x 4 x 4 entries, at fractional indices. NaN without those."""
    result = np.empty((x.shape[0], x.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t row, draw
    cdef Py_ssize_t count = table.shape[0], lines = table.shape[1], length = table.shape[2]
    cdef double a, b, c
    with nogil:
        for row in range(x.shape[0]):
            for draw in range(x.shape[1]):
                a, b, c = x[row, draw], y[row, draw], z[row, draw]
                if 1 <= a < count - 2 and 1 <= b < lines - 2 and 1 <= c < length - 2:
                    out[row, draw] = tricubic(&table[0, 0, 0], lines * length, length, a, b, c)
                else:
                    out[row, draw] = NAN
    return result


cdef inline double tricubic(
    const double* table, Py_ssize_t plane, Py_ssize_t line, double x, double y, double z
) noexcept nogil:
    cdef double first[4]
    cdef double second[4]
    cdef double third[4]
    cdef double sums[4]
    cdef Py_ssize_t k
    table += lagrange(x, first) * plane + lagrange(y, second) * line + lagrange(z, third)
    for k in range(4):
        sums[k] = (
            first[0] * weigh(second, table + k, line)
            + first[1] * weigh(second, table + k + plane, line)
            + first[2] * weigh(second, table + k + 2 * plane, line)
            + first[3] * weigh(second, table + k + 3 * plane, line)
        )
    return weigh(third, sums, 1)


cdef inline double weigh(const double* w, const double* x, Py_ssize_t stride) noexcept nogil:
    return w[0] * x[0] + w[1] * x[stride] + w[2] * x[2 * stride] + w[3] * x[3 * stride]


cdef inline Py_ssize_t lagrange(double x, double* weights) noexcept nogil:
    """Write the weights of the four whole numbers around x, and return the first of those."""
    cdef Py_ssize_t below = <Py_ssize_t> x
    cdef double t = x - below, inner = t * (t - 1) * (1 / 6.0), outer = 3 * inner - 1
    weights[0], weights[3] = inner * (2 - t), inner * (t + 1)
    weights[1], weights[2] = outer * (t - 1), -outer * t
    return below - 1


def count_up(
    const double[::1] u, const double[::1] a, const double[::1] b, const double[::1] trials,
    int most,
):
    """Beta-binomial quantiles, by adding up the probabilities of 0, 1, and so on up to `most`."""
    result = np.zeros(u.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t first = 0, count
    with nogil:
        while first < u.shape[0]:
            count = min(u.shape[0] - first, <Py_ssize_t> BLOCK)
            count_block(&u[first], &a[first], &b[first], &trials[first], most, &out[first], count)
            first += count
    return result


cdef inline void count_block(
    const double* u, const double* a, const double* b, const double* trials, int most, double* out,
    Py_ssize_t count,
) noexcept nogil:
    cdef double chance[BLOCK]
    cdef double wanting[BLOCK]
    cdef double other[BLOCK]
    cdef double left
    cdef Py_ssize_t i, going
    cdef int k
    for i in range(count):
        other[i], wanting[i] = max(b[i], 1e-20), u[i]
        chance[i] = log_rising(trials[i], other[i]) + trials[i] * log(other[i] / (a[i] + other[i]))
    for i in range(count):
        chance[i] = exp(min(chance[i] - log_rising(trials[i], a[i] + other[i]), 0.0))
    for k in range(most):
        going = 0
        for i in range(count):
            left = max(trials[i] - k, 1.0)
            wanting[i] = wanting[i] - chance[i] if k < trials[i] else 0
            chance[i] *= left * (a[i] + k) / ((k + 1) * (other[i] + (left - 1)))
            out[i] += 1.0 if wanting[i] > 0 else 0.0
            going += wanting[i] > 0
        if not going:
            break
