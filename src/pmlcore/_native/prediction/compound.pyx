"""Quantiles of the sum of a Poisson number of gamma amounts, as multiples of its mean."""

import numpy as np

from libc.math cimport INFINITY, M_PI, NAN, expm1, fabs, floor, isnan, sqrt
from scipy.special.cython_special cimport gammainc, gammaincc

from pmlcore._native.likelihoods.tweedie_series cimport poisson_deviance, stirling_error, stride_at
from pmlcore._native.simd cimport BLOCK, dot
from pmlcore._native.special cimport exp, log, log1p, normal_cdf, tail_quantile

cdef enum:
    NEARLY_NORMAL = 100000  # a squared mean over the variance
    MOST_COUNTS = 8192  # which is enough below that
    # Nodes in the normal score, the log count and the log shape. The middle ones are at zero.
    SCORES = 88
    COUNTS = 104
    SHAPES = 48

cdef double SCORE_STEP = 0.125, STEP = 0.25
# Logarithms of quantiles, or NaN until they are needed. Threads that race write equal values.
cdef double[:, :, ::1] LATTICE = np.full((SHAPES, COUNTS, SCORES), np.nan)


# The gamma distributions whose mixture is the sum's, given that it is positive.
cdef struct Mixture:
    int count
    double shapes[MOST_COUNTS]
    double log_gammas[MOST_COUNTS]
    double weights[MOST_COUNTS]


def quantiles(
    const double[:, :] u, const double[:, :] log_count, const double[:, :] log_shape,
    bint interpolate,
):
    """Given the logarithms of the expected number of amounts and of their shape.

    Each is solved for, unless it may `interpolate` and the distribution is smooth there. That is a
    hundred times as fast, and off by under 1e-3 in probability.
    """
    result = np.empty((u.shape[0], u.shape[1]))
    cdef double[:, ::1] out = result
    cdef double shares[BLOCK]
    cdef double counts[BLOCK]
    cdef double shapes[BLOCK]
    cdef Py_ssize_t row, block, i, start, length
    with nogil:
        for row in range(u.shape[0]):
            for block in range((u.shape[1] + BLOCK - 1) // BLOCK):
                start = block * BLOCK
                length = min(u.shape[1] - start, <Py_ssize_t> BLOCK)
                for i in range(length):
                    shares[i] = u[row, start + i]
                    counts[i] = min(max(log_count[row, start + i], -600.0), 600.0)
                    shapes[i] = min(max(log_shape[row, start + i], -30.0), 16.0)
                fill(shares, counts, shapes, length, interpolate, &out[row, start])
    return result


cdef void fill(
    const double* u, const double* log_count, const double* log_shape, Py_ssize_t length,
    bint interpolate, double* out,
) noexcept nogil:
    cdef double above[BLOCK]  # the share of the positive sums that exceed the quantile
    cdef double score[BLOCK]
    cdef double count, size
    cdef Py_ssize_t i
    for i in range(length):
        count = exp(log_count[i])
        size = count * (1 - count * (1 / 2.0 - count / 6)) if count < 1e-4 else 1 - exp(-count)
        above[i] = (1 - u[i]) / size
    for i in range(length):
        size = tail_quantile(log(max(min(above[i], 1 - above[i]), 1e-30)))
        score[i] = size if above[i] < 0.5 else -size
    for i in range(length):
        if not 0 < above[i] < 1:
            out[i] = -INFINITY if above[i] >= 1 else INFINITY if above[i] == 0 else NAN
            continue
        out[i] = from_lattice(score[i], log_count[i], log_shape[i]) if interpolate else NAN
        if isnan(out[i]):
            out[i] = solve(score[i], log_count[i], log_shape[i])
    for i in range(length):
        out[i] = exp(max(out[i], -709.0)) if out[i] < 709 else out[i] * INFINITY


cdef inline double from_lattice(double score, double log_count, double log_shape) noexcept nogil:
    """`solve` by cubics through the nearest nodes, or NaN where those do not serve."""
    cdef double by_score[4]
    cdef double by_count[4]
    cdef double by_shape[4]
    cdef double line[4]
    cdef int i = cubic(log_shape / STEP, SHAPES, by_shape)
    cdef int j = cubic(log_count / STEP, COUNTS, by_count)
    cdef int k = cubic(score / SCORE_STEP, SCORES, by_score)
    cdef int di, dj, dk
    cdef double value = NAN
    # Few amounts of nearly one size give a density with a mode for each number of them.
    if min(i, j, k) < 0 or log_shape > max(1.5, log_count + 0.25):
        return NAN
    for _ in range(2):
        for dk in range(4):
            line[dk] = 0
        for di in range(4):
            for dj in range(4):
                for dk in range(4):
                    line[dk] += by_shape[di] * by_count[dj] * LATTICE[i + di, j + dj, k + dk]
        value = dot(line, by_score, 4)
        if not isnan(value):
            break
        solve_nodes(i, j, k)
    return value


cdef void solve_nodes(int first_shape, int first_count, int first_score) noexcept nogil:
    cdef int i, j, k
    for i in range(first_shape, first_shape + 4):
        for j in range(first_count, first_count + 4):
            for k in range(first_score, first_score + 4):
                if isnan(LATTICE[i, j, k]):
                    LATTICE[i, j, k] = solve(
                        (k - SCORES // 2) * SCORE_STEP, (j - COUNTS // 2) * STEP,
                        (i - SHAPES // 2) * STEP,
                    )


cdef inline int cubic(double steps, int nodes, double* weights) noexcept nogil:
    """Write Lagrange's weights for four nodes. Return the first, or -1 if there are not four."""
    cdef double below = floor(steps), t = steps - below
    weights[0], weights[1] = t * (t - 1) * (2 - t) * (1 / 6.0), (t * t - 1) * (t - 2) / 2
    weights[2], weights[3] = t * (t + 1) * (2 - t) / 2, t * (t * t - 1) * (1 / 6.0)
    return <int> below + nodes // 2 - 1 if fabs(steps) < nodes // 2 - 2 else -1


cdef double solve(double score, double log_count, double log_shape) noexcept nogil:
    """The logarithm of the quantile at a normal score, among the sums that are positive.

    Newton's method on the logarithm of the nearer tail, kept within a bracket.
    """
    cdef double count = exp(log_count), shape = exp(log_shape), a = 1 / (1 + shape)
    cdef double variance = (1 + 1 / shape) / count
    if variance * NEARLY_NORMAL < 1:
        return log1p(sqrt(variance) * cornish_fisher(score, sqrt(variance), 1 + a))
    cdef Mixture mixture
    mix(count, log_count, shape, &mixture)
    cdef double side = 1 if score < 0 else -1, wanted = log(normal_cdf(-fabs(score)))
    cdef double middle = max(count, 1.0) * shape, spread = min(sqrt(variance), 1.0)
    cdef double x = log(middle) + score * spread / 2, low = -INFINITY, high = INFINITY
    cdef double tail, slope, step, reach = spread
    for _ in range(200):
        tail = tail_at(&mixture, x, score < 0, &slope)
        step = side * (wanted - log(max(tail, 1e-300)))
        low, high = (x, high) if step > 0 else (low, x)
        step *= tail / max(slope, 1e-300) if tail > 1e-20 else INFINITY
        if fabs(step) < 1e-9 * spread or high - low < 1e-14:
            break
        if fabs(step) > reach:
            step, reach = reach if step > 0 else -reach, 2 * reach
        x = x + step if low < x + step < high else (low + high) / 2
    return (x + step if low <= x + step <= high else x) - log_count - log_shape


cdef inline double cornish_fisher(double z, double cv, double p) noexcept nogil:
    """The standardized quantile at the power p, to the third order in the sd over the mean."""
    cdef double k3 = p * cv, k4 = k3 * (2 * p - 1) * cv, k5 = k4 * (3 * p - 2) * cv, w = z * z
    return (
        z + k3 * (w - 1) / 6 + z * (k4 * (w - 3) / 24 - k3 * k3 * (2 * w - 5) / 36)
        + k5 * (w * (w - 6) + 3) / 120 - k3 * k4 * (w * (w - 5) + 2) / 24
        + k3 * k3 * k3 * (w * (12 * w - 53) + 17) / 324
    )


cdef void mix(double count, double log_count, double shape, Mixture* mixture) noexcept nogil:
    cdef double stride = stride_at(count, 1 / (1 + shape)) if count > 40 else 1, j
    cdef double first = max(floor(count - 8.5 * sqrt(count)), 1.0)
    cdef double scale = stride / (-expm1(-count) * sqrt(2 * M_PI))
    cdef int k
    mixture.count = <int> ((count + 8.5 * sqrt(count) + 12 - first) / stride)
    for k in range(mixture.count):
        j = first + k * stride
        mixture.shapes[k] = j * shape
        mixture.weights[k] = (
            scale / sqrt(j) * exp(-poisson_deviance(j, log_count) - stirling_error(j))
        )
    for k in range(mixture.count):
        j = mixture.shapes[k]
        mixture.log_gammas[k] = j * (log(j) - 1) + log(2 * M_PI / j) / 2 + stirling_error(j)


cdef double tail_at(const Mixture* mixture, double log_x, bint lower, double* slope) noexcept nogil:
    """The probability of one tail. `slope` receives the density of log x."""
    cdef double x = exp(min(log_x, 700.0)), tail = 0, shape, density, share
    cdef int k
    slope[0] = 0
    for k in range(mixture.count):
        shape = mixture.shapes[k]
        density = exp(shape * log_x - x - mixture.log_gammas[k])
        if x < 1e-17:  # and perhaps too small to be held
            share = density / shape if lower else 1 - density / shape
        elif density * mixture.weights[k] < 1e-24 * min(shape, 1.0):
            share = (x > shape) == lower
        else:
            share = gammainc(shape, x) if lower else gammaincc(shape, x)
        tail += mixture.weights[k] * share
        slope[0] += mixture.weights[k] * density
    return tail
