"""Rank-normalized R-hat and effective sample sizes (Vehtari et al. 2021).

Each series holds its chains end to end.
"""

import numpy as np

from libc.math cimport NAN, log10, sqrt

from pmlcore._native.simd cimport dot, total


cdef struct Spread:
    double within  # the mean of the chains' variances, with the divisor `draws`
    double pooled  # that plus the variance of their means


cdef Spread centre_chains(double* x, Py_ssize_t chains, Py_ssize_t draws) noexcept nogil:
    cdef double mean, first = 0, gaps = 0, squares = 0
    cdef Py_ssize_t chain, i
    cdef Spread spread
    for chain in range(chains):
        mean = total(x + chain * draws, draws) / draws
        for i in range(chain * draws, (chain + 1) * draws):
            x[i] -= mean
        first = first if chain else mean
        gaps, squares = gaps + (mean - first), squares + (mean - first) ** 2
    spread.within = dot(x, x, chains * draws) / (chains * draws)
    spread.pooled = spread.within + (squares - gaps * gaps / chains) / max(chains - 1, 1)
    return spread


cdef double correlation(
    const double* x, Py_ssize_t chains, Py_ssize_t draws, Spread spread, Py_ssize_t lag
) noexcept nogil:
    cdef double products = 0
    cdef Py_ssize_t chain
    for chain in range(chains):
        products += dot(x + chain * draws, x + chain * draws + lag, draws - lag)
    return 1 - (spread.within * draws / (draws - 1) - products / (chains * draws)) / spread.pooled


cdef double effective_size(double* x, Py_ssize_t chains, Py_ssize_t draws) noexcept nogil:
    """By Geyer's initial monotone sequence, or NaN if nothing varies. The chains get centred."""
    cdef Spread spread = centre_chains(x, chains, draws)
    cdef double pair, even = 1, least = 2, time = -1
    cdef Py_ssize_t lag
    if not spread.pooled > 0:
        return NAN
    for lag in range(1, draws - 3, 2):
        pair = even + correlation(x, chains, draws, spread, lag)
        if not pair > 0:
            break
        least = min(least, pair)
        time, even = time + 2 * least, correlation(x, chains, draws, spread, lag + 1)
    return chains * draws / max(time + max(even, 0), 1 / log10(chains * draws))


cdef double r_hat(double* x, Py_ssize_t chains, Py_ssize_t draws) noexcept nogil:
    cdef Spread spread = centre_chains(x, chains, draws)
    return sqrt(spread.pooled / spread.within * (draws - 1) / draws)


cdef void normal_scores(
    const double[::1] ordered, const Py_ssize_t[::1] places, const double[::1] scores, double* out
) noexcept nogil:
    """Put each value's score in its place. Ties share that of their mean rank."""
    cdef Py_ssize_t k, first = 0, stop = 0, count = ordered.shape[0]
    while first < count:
        stop += 1
        while stop < count and ordered[stop] == ordered[first]:
            stop += 1
        for k in range(first, stop):
            out[places[k]] = scores[first + stop - 1]
        first = stop


cdef void fold(
    const double[::1] ordered, const Py_ssize_t[::1] places, double[::1] distances,
    Py_ssize_t[::1] moved,
) noexcept nogil:
    """Order an even number of values by their distance from the median."""
    cdef Py_ssize_t k, taken, count = ordered.shape[0], above = count // 2, below = above - 1
    cdef double median = ordered[below] + 0.5 * (ordered[above] - ordered[below])
    cdef bint rises
    for k in range(count):
        rises = below < 0 or (above < count and ordered[above] - median < median - ordered[below])
        taken = above if rises else below
        distances[k], moved[k] = abs(ordered[taken] - median), places[taken]
        above, below = above + rises, below - (not rises)


cdef double quantile(const double[::1] x, const Py_ssize_t[::1] order, double q) noexcept nogil:
    cdef double place = q * (x.shape[0] - 1)
    cdef Py_ssize_t k = <Py_ssize_t> place
    return x[order[k]] + (place - k) * (x[order[k + 1]] - x[order[k]])


def diagnose(
    const double[:, ::1] pooled, const Py_ssize_t[:, ::1] order, const Py_ssize_t[::1] places,
    Py_ssize_t chains, const double[::1] scores,
):
    """For each series: the ESS of its mean, bulk, lower and upper tail, and two R-hats.

    `order` sorts each series. `places` moves a draw to its split chain, of which there are so many
    `chains`, or is -1. `scores` are the normal ones of the ranks 0, 0.5, 1 and so on.
    """
    cdef Py_ssize_t j, k, side, found, count = (scores.shape[0] + 1) // 2, draws = count // chains
    result = np.empty((pooled.shape[0], 6))
    cdef double[:, ::1] out = result
    cdef double[::1] ordered, distances, work
    cdef Py_ssize_t[::1] moved, folded
    cdef double end
    ordered, distances, work = np.empty((3, count))
    moved, folded = np.empty((2, count), np.intp)
    with nogil:
        for j in range(pooled.shape[0]):
            found = 0
            for k in range(pooled.shape[1]):
                if places[order[j, k]] >= 0:
                    ordered[found], moved[found] = pooled[j, order[j, k]], places[order[j, k]]
                    work[moved[found]] = ordered[found]
                    found += 1
            out[j, 0] = effective_size(&work[0], chains, draws)
            for side in range(2):
                end = quantile(pooled[j], order[j], 0.95 if side else 0.05)
                for k in range(count):
                    work[moved[k]] = ordered[k] <= end
                out[j, 2 + side] = effective_size(&work[0], chains, draws)
            normal_scores(ordered, moved, scores, &work[0])
            distances[:] = work
            out[j, 1] = effective_size(&work[0], chains, draws)
            out[j, 4] = r_hat(&distances[0], chains, draws)
            fold(ordered, moved, distances, folded)
            normal_scores(distances, folded, scores, &work[0])
            out[j, 5] = r_hat(&work[0], chains, draws)
    return result
