"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

import numpy as np

from libc.math cimport INFINITY, NAN, ceil, isfinite, log as scalar_log, sqrt

from pmlcore._native.diagnostics.chains cimport effective_size
from pmlcore._native.simd cimport total
from pmlcore._native.special cimport exp, log, log1p

cdef enum:
    MOST_POINTS = 256  # of the grid over which a Pareto fit averages


cpdef Py_ssize_t tail_size(Py_ssize_t draws, double efficiency) noexcept nogil:
    """How many weights to smooth, as in R's loo."""
    return <Py_ssize_t> ceil(min(draws / 5.0, 3 * sqrt(draws / efficiency)))


cdef double mean_log1p(
    double rate, const double* excess, Py_ssize_t size, double* work
) noexcept nogil:
    """That of -rate * excess. Four factors share a logarithm."""
    cdef Py_ssize_t i, part = size // 4
    cdef double rest = 0
    for i in range(part):
        work[i] = log(
            (1 - rate * excess[i]) * (1 - rate * excess[part + i])
            * (1 - rate * excess[2 * part + i]) * (1 - rate * excess[3 * part + i])
        )
    for i in range(4 * part, size):
        rest += log1p(-rate * excess[i])
    return (total(work, part) + rest) / size


cdef double pareto_rate(const double* excess, Py_ssize_t size, double* work) noexcept nogil:
    """A generalized Pareto's -shape / scale for sorted values (Zhang and Stephens 2009)."""
    cdef Py_ssize_t k, points = min(30 + <Py_ssize_t> sqrt(size), MOST_POINTS)
    cdef double shape, weight, best = -INFINITY, mass = 0, moment = 0
    cdef double quartile = excess[<Py_ssize_t> (size / 4.0 + 0.5) - 1]
    cdef double rates[MOST_POINTS]
    cdef double profile[MOST_POINTS]
    if not quartile > 1e-70:
        return NAN
    for k in range(points):
        rates[k] = (1 - sqrt(points / (k + 0.5))) / (3 * quartile) + 1 / excess[size - 1]
        shape = mean_log1p(rates[k], excess, size, work)
        profile[k] = size * (scalar_log(-rates[k] / shape) - shape - 1)
        best = max(best, profile[k])
    for k in range(points):
        weight = exp(profile[k] - best)
        mass, moment = mass + weight, moment + weight * rates[k]
    return moment / mass


cdef double smooth_tail(double* logs, Py_ssize_t size, double* work) noexcept nogil:
    """Smooth sorted log weights that end at 0, after the threshold logs[0], and return k.

    `work` holds twice `size`.
    """
    cdef double threshold = exp(logs[0])
    cdef Py_ssize_t i
    for i in range(size):
        work[i] = max(exp(logs[1 + i]) - threshold, 0)
    cdef double rate = pareto_rate(work, size, work + size)
    if not isfinite(rate):  # The weights are too tied to fit: all but equal, or degenerate.
        return -INFINITY if threshold > 0.5 else INFINITY
    cdef double shape = mean_log1p(rate, work, size, work + size)
    cdef double drawn = (size * shape + 5) / (size + 10)  # A weak prior draws k towards 0.5.
    cdef double reach = -shape / rate / drawn
    for i in range(size):
        work[i] = -drawn * log((size - 0.5 - <int> i) / size)
    for i in range(size):
        work[i] = exp(min(work[i], 700)) - 1 if abs(drawn) > 1e-6 else work[i]
    for i in range(size):
        logs[1 + i] = log(min(threshold + reach * work[i], 1))
    return drawn


def smooth_tails(double[:, ::1] logs):
    """`smooth_tail` for each row, in place."""
    cdef double[::1] work = np.empty(2 * logs.shape[1])
    cdef Py_ssize_t j, size = logs.shape[1] - 1
    return np.array([smooth_tail(&logs[j, 0], size, &work[0]) for j in range(len(logs))])


cdef Py_ssize_t count_below(const double[::1] x, double cut) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(x.shape[0]):
        count += x[i] <= cut
    return count


cdef void sort_lowest(
    const double[::1] x, Py_ssize_t wanted, double lowest, double highest, double* out,
    double* work, int* starts,
) noexcept nogil:
    """Write at least the `wanted` lowest in order. Halving finds a cut, and buckets sort them."""
    cdef double value, middle, low = lowest, cut = highest
    cdef Py_ssize_t _halving, i, k, below, count = x.shape[0]
    for _halving in range(60):
        if count < 1.25 * wanted:
            break
        middle = (low + cut) / 2
        below = count_below(x, middle)
        low, cut, count = (middle, cut, count) if below < wanted else (low, middle, below)
    k = 0
    for i in range(x.shape[0]):
        work[k] = x[i]
        k += x[i] <= cut
    cdef double per_unit = (count - 1) / (cut - lowest + 1e-300)
    for k in range(count + 1):
        starts[k] = 0
    for i in range(count):
        starts[1 + <int> ((work[i] - lowest) * per_unit)] += 1
    for k in range(count):
        starts[k + 1] += starts[k]
    for i in range(count):
        k = <int> ((work[i] - lowest) * per_unit)
        out[starts[k]] = work[i]
        starts[k] += 1
    for i in range(1, count):
        value, k = out[i], i
        while k and out[k - 1] > value:
            out[k] = out[k - 1]
            k -= 1
        out[k] = value


cdef void extremes(const double[::1] x, double* lowest, double* highest) noexcept nogil:
    cdef double low[16]
    cdef double high[16]
    cdef Py_ssize_t i, k, size = x.shape[0]
    for k in range(16):
        low[k] = high[k] = x[0]
    for i in range(size // 16):
        for k in range(16):
            low[k], high[k] = min(low[k], x[16 * i + k]), max(high[k], x[16 * i + k])
    for k in range(size % 16):
        low[k], high[k] = min(low[k], x[size - 1 - k]), max(high[k], x[size - 1 - k])
    lowest[0], highest[0] = low[0], high[0]
    for k in range(16):
        lowest[0], highest[0] = min(lowest[0], low[k]), max(highest[0], high[k])


cdef double log_mean_ratio(
    const double* smooth, const double* raw, Py_ssize_t size, Py_ssize_t draws, double* work
) noexcept nogil:
    """That of each smoothed weight to its raw one. Only `size` logarithms differ."""
    cdef double top = 0
    cdef Py_ssize_t i
    for i in range(size):
        top = max(top, smooth[i] - raw[i])
    for i in range(size):
        work[i] = exp(smooth[i] - raw[i] - top)
    return top + scalar_log((total(work, size) + (draws - size) * exp(-top)) / draws)


def harmonic_means(const double[:, ::1] logs, Py_ssize_t chains):
    """As `diagnostics.weights.harmonic_mean`, by row. Without `chains` the draws are independent.

    Outside the tail, weight times density is constant, so no draw needs to keep its place.
    """
    cdef Py_ssize_t i, j, size, draws = logs.shape[1], length = draws // chains if chains else 0
    result = np.full((logs.shape[0], 4), np.nan)
    cdef double[:, ::1] out = result
    cdef double[::1] lowest, raw, tail, work
    cdef int[::1] starts = np.empty(draws + 1, np.intc)
    cdef double low, high, effective, mass
    lowest, raw, tail, work = np.empty((4, draws + 1))
    with nogil:
        for j in range(logs.shape[0]):
            extremes(logs[j], &low, &high)
            for i in range(draws):
                work[i] = exp(logs[j, i] - high)
            out[j, 1] = high + scalar_log(total(&work[0], draws) / draws)
            if not isfinite(low + out[j, 1]):
                continue
            effective = effective_size(&work[0], chains, length) if length >= 8 else NAN
            size = tail_size(draws, effective / draws if effective > 0 else 1)
            for i in range(draws):
                work[i] = exp(low - logs[j, i])
            mass = total(&work[0], draws)
            out[j, 3] = draws / mass

            sort_lowest(logs[j], size + 1, low, high, &lowest[0], &work[0], &starts[0])
            for i in range(size + 1):
                raw[i] = tail[i] = low - lowest[size - i]
            out[j, 2] = smooth_tail(&tail[0], size, &work[0])
            for i in range(size):
                work[i] = exp(tail[1 + i]) - exp(raw[1 + i])
            mass += total(&work[0], size)
            out[j, 0] = low - scalar_log(mass / draws)
            out[j, 0] += log_mean_ratio(&tail[1], &raw[1], size, draws, &work[0])
    return result
