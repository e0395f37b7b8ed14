"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

import numpy as np

from libc.math cimport INFINITY, NAN, ceil, isfinite, log as scalar_log, sqrt

from pmlcore._native.diagnostics.chains cimport effective_size
from pmlcore._native.prediction.summaries cimport count_up_to, extremes
from pmlcore._native.simd cimport dot, total
from pmlcore._native.special cimport exp, log, log1p

cdef enum:
    MOST_POINTS = 256  # of the grid over which a Pareto fit averages


cpdef Py_ssize_t tail_size(Py_ssize_t draws, double efficiency) noexcept nogil:
    """How many weights to smooth, as in R's loo."""
    return <Py_ssize_t> ceil(min(draws / 5.0, 3 * sqrt(draws / efficiency)))


cdef double mean_log1p(
    double rate, const double* excess, Py_ssize_t size, double* work
) noexcept nogil:
    """The mean of log(1 - rate * excess)."""
    cdef Py_ssize_t i
    for i in range(size):
        work[i] = log1p(-rate * excess[i])
    return total(work, size) / size


cdef double pareto_rate(const double* excess, Py_ssize_t size) noexcept nogil:
    """A generalized Pareto's -shape / scale for sorted values (Zhang and Stephens 2009).

    The profile likelihood is a product, which takes a logarithm only as often as it might overflow.
    """
    cdef Py_ssize_t i, k, points = min(30 + <Py_ssize_t> sqrt(size), MOST_POINTS)
    cdef Py_ssize_t whole = (points + 7) // 8 * 8
    cdef double best = -INFINITY, quartile = excess[<Py_ssize_t> (size / 4.0 + 0.5) - 1]
    cdef double rates[MOST_POINTS]
    cdef double product[MOST_POINTS]
    cdef double profile[MOST_POINTS]
    if not quartile > 1e-70:
        return NAN
    for k in range(whole):
        rates[k] = (1 - sqrt(points / (min(<int> k, <int> points - 1) + 0.5))) / (3 * quartile)
        rates[k], product[k], profile[k] = rates[k] + 1 / excess[size - 1], 1, 0
    cdef Py_ssize_t run = <Py_ssize_t> (650 / max(scalar_log(1 - rates[0] * excess[size - 1]), 9))
    cdef Py_ssize_t left = run
    for i in range(size):
        for k in range(whole):
            product[k] *= 1 - rates[k] * excess[i]
        left -= 1
        if not left or i == size - 1:
            left = run
            for k in range(whole):
                profile[k], product[k] = profile[k] + log(product[k]), 1
    for k in range(whole):
        product[k] = -rates[k] * size / profile[k] if profile[k] else 0
        profile[k] = size * (log(product[k]) - 1) - profile[k] if product[k] > 0 else -INFINITY
    for k in range(points):
        best = max(best, profile[k])
    for k in range(whole):
        product[k] = exp(profile[k] - best)
    return dot(product, rates, points) / total(product, points)


cdef double smooth_tail(double* logs, Py_ssize_t size, double* work) noexcept nogil:
    """Smooth sorted log weights that end at 0, after the threshold logs[0], and return k.

    `work` holds twice `size`.
    """
    cdef double threshold = exp(logs[0])
    cdef Py_ssize_t i
    for i in range(size):
        work[i] = max(exp(logs[1 + i]) - threshold, 0)
    cdef double rate = pareto_rate(work, size)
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
        below = count_up_to(&x[0], x.shape[0], middle)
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


cdef double log_mean_ratio(
    const double* smooth, const double* raw, Py_ssize_t size, Py_ssize_t draws, double* work
) noexcept nogil:
    """The log mean ratio of smoothed to raw weights. Only `size` of the `draws` differ."""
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
            extremes(&logs[j, 0], draws, &low, &high)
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
