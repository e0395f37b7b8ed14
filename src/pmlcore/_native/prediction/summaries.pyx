"""Moments and order statistics of one quantity's draws, in a few passes that vectorize."""

import numpy as np

from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, log, sqrt

from pmlcore._native.simd cimport LANES, load, splat, sum_lanes, vec
from pmlcore._native.special cimport tail_quantile


cdef extern from * nogil:
    """
    #ifdef __AVX512F__
    #include <immintrin.h>
    #endif

    /* Copy the values that are not strictly between two cuts. `out` needs room for 8 more. */
    static long keep_outer(const double *x, long count, double low, double high, double *out) {
        long i = 0, kept = 0;
    #ifdef __AVX512F__
        for (; i + 8 <= count; i += 8) {
            __m512d v = _mm512_loadu_pd(x + i);
            __mmask8 outer = _mm512_cmp_pd_mask(v, _mm512_set1_pd(low), _CMP_LE_OQ)
                | _mm512_cmp_pd_mask(v, _mm512_set1_pd(high), _CMP_GE_OQ);
            _mm512_storeu_pd(out + kept, _mm512_mask_compress_pd(v, outer, v));
            kept += __builtin_popcount(outer);
        }
    #endif
        for (; i < count; i++) {
            out[kept] = x[i];
            kept += (x[i] <= low) | (x[i] >= high);
        }
        return kept;
    }
    """
    long keep_outer(const double* x, long count, double low, double high, double* out)


cdef enum:
    WIDTH = 32  # values in flight, so that no operation waits for the one before
    GUIDED = 10  # passes that aim for a rank, before pivots are taken from the values

cdef double MARGIN = 0.18  # in sds: how far short of a normal's quantile its tail is cut off
cdef double NARROW = 0.25  # an sd, as a share of the mean, that no far draw can have made


cdef double mean_of(const double* x, Py_ssize_t count) noexcept nogil:
    cdef vec sums[4]
    cdef double rest = 0
    cdef Py_ssize_t i, k, whole = count - count % (4 * LANES)
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    for i in range(whole // (4 * LANES)):
        for k in range(4):
            sums[k] += load(x + (4 * i + k) * LANES)
    for i in range(whole, count):
        rest += x[i]
    return (sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) + rest) / count


cdef Spread spread_of(const double* x, Py_ssize_t count, double mean) noexcept nogil:
    cdef vec sums[4]
    cdef vec gap
    cdef double rest = 0
    cdef Py_ssize_t i, k, whole = count - count % (4 * LANES)
    cdef Spread spread
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    for i in range(whole // (4 * LANES)):
        for k in range(4):
            gap = load(x + (4 * i + k) * LANES) - mean
            sums[k] += gap * gap
    for i in range(whole, count):
        rest += (x[i] - mean) * (x[i] - mean)
    spread.mean = mean
    spread.sd = sqrt((sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) + rest) / count)
    return spread


cdef void extremes(
    const double* x, Py_ssize_t count, double* lowest, double* highest
) noexcept nogil:
    cdef double low[WIDTH]
    cdef double high[WIDTH]
    cdef Py_ssize_t i, k, whole = count - count % WIDTH
    for k in range(WIDTH):
        low[k] = high[k] = x[0]
    for i in range(whole // WIDTH):
        for k in range(WIDTH):
            low[k], high[k] = min(low[k], x[WIDTH * i + k]), max(high[k], x[WIDTH * i + k])
    for k in range(count - whole):
        low[k], high[k] = min(low[k], x[whole + k]), max(high[k], x[whole + k])
    lowest[0], highest[0] = best_of(low, True), best_of(high, False)


cdef inline double best_of(double* x, bint least) noexcept nogil:
    """The least or the greatest of WIDTH values, by halves."""
    cdef double other
    cdef int level, k
    for level in range(1, 6):
        for k in range(WIDTH >> level):
            other = x[k + (WIDTH >> level)]
            x[k] = min(x[k], other) if least else max(x[k], other)
    return x[0]


cdef Py_ssize_t count_up_to(const double* x, Py_ssize_t count, double cut) noexcept nogil:
    cdef Py_ssize_t counts[WIDTH]
    cdef Py_ssize_t i, k, found = 0, whole = count - count % WIDTH
    for k in range(WIDTH):
        counts[k] = 0
    for i in range(whole // WIDTH):
        for k in range(WIDTH):
            counts[k] = counts[k] + 1 if x[WIDTH * i + k] <= cut else counts[k]
    for k in range(WIDTH):
        found += counts[k]
    for i in range(whole, count):
        found += x[i] <= cut
    return found


cdef double beside(const double* x, Py_ssize_t count, double cut, bint above) noexcept nogil:
    """The least value `above` the cut, or else the greatest that is not."""
    cdef double best[WIDTH]
    cdef double value, found = INFINITY if above else -INFINITY
    cdef Py_ssize_t i, k, whole = count - count % WIDTH
    for k in range(WIDTH):
        best[k] = found
    for i in range(whole // WIDTH):
        if above:
            for k in range(WIDTH):
                value = x[WIDTH * i + k]
                best[k] = value if (value > cut) & (value < best[k]) else best[k]
        else:
            for k in range(WIDTH):
                value = x[WIDTH * i + k]
                best[k] = value if (value <= cut) & (value > best[k]) else best[k]
    found = best_of(best, True) if above else best_of(best, False)
    for i in range(whole, count):
        if (x[i] > cut) == above:
            found = min(found, x[i]) if above else max(found, x[i])
    return found


cdef double ranked(
    const double* x, Py_ssize_t count, Py_ssize_t rank, double cut, double spacing
) noexcept nogil:
    """The value with `rank` others before it, guessed to be near `cut`, among others so spaced.

    The cut is moved until the right number lie below it, which takes a few passes for smooth draws.
    Ties and long tails take as many as quickselect has rounds. No value may be NaN.
    """
    cdef double low = -INFINITY, high = INFINITY  # The value lies between these, or on one.
    cdef Py_ssize_t turn, below, under = 0, through = count, place = 0
    for turn in range(GUIDED):
        if not low < cut < high:
            break
        below = count_up_to(x, count, cut)
        if rank <= below <= rank + 1:
            return beside(x, count, cut, below == rank)
        if below < rank:
            low, under = cut, below
        else:
            high, through = cut, below
        if isfinite(high - low):
            cut = low + (high - low) * (rank + 0.5 - under) / (through - under)
        else:
            cut += spacing * (rank + 0.5 - below) * (1 + turn)
    while low < high:
        while not low <= x[place] < high:
            place += 1
            if place == count:
                return high
        cut = x[place]
        if count_up_to(x, count, cut) > rank:
            high = cut
        else:
            low = beside(x, count, cut, True)
    return high


cdef class Ranks:
    """Finds the values at some `ranks` among `count` draws, with working space for one thread.

    It looks first in the two tails where normal draws would have them.
    """

    def __init__(self, ranks, Py_ssize_t count):
        self.ranks, self.count, self.kept = ranks, count, np.empty(count + 8)
        self.scores, self.spacings = np.empty((2, len(ranks)))
        self.below, self.above = -INFINITY, INFINITY
        cdef double share, z
        for k in range(len(ranks)):
            share = (self.ranks[k] + 0.5) / count
            z = tail_quantile(log(min(share, 1 - share)))
            self.spacings[k] = 2.5066282746310002 * exp(z * z / 2) / count
            if share < 0.5:
                self.scores[k], self.below = -z, max(self.below, MARGIN - z)
            else:
                self.scores[k], self.above = z, min(self.above, z - MARGIN)

    cdef void find(self, const double* x, Spread spread, double* out) noexcept nogil:
        if not self.ranks.shape[0]:
            return
        cdef double low = spread.mean + self.below * spread.sd, cut, spacing
        cdef double high = spread.mean + self.above * spread.sd
        cdef double* tails = &self.kept[0]
        cdef Py_ssize_t k, rank, kept = keep_outer(x, self.count, low, high, tails)
        cdef Py_ssize_t lows = count_up_to(tails, kept, low), skipped = self.count - kept
        for k in range(self.ranks.shape[0]):
            rank, cut = self.ranks[k], spread.mean + self.scores[k] * spread.sd
            spacing = self.spacings[k] * spread.sd
            if lows <= rank < lows + skipped:
                out[k] = ranked(x, self.count, rank, cut, spacing)
            else:
                out[k] = ranked(tails, kept, rank if rank < lows else rank - skipped, cut, spacing)


cdef bint is_within(const double* x, Py_ssize_t count, Spread spread, double reach) noexcept nogil:
    """True only if the values are NARROW, or within `reach` interquartile ranges of a quartile."""
    cdef double lowest, highest, near = 0.25 * spread.sd, far = (1 + 2 * reach) * near
    if not isfinite(far) or spread.sd <= NARROW * fabs(spread.mean):
        return isfinite(far)
    extremes(x, count, &lowest, &highest)
    return (
        max(spread.mean - lowest, highest - spread.mean) < far
        and 4 * count_up_to(x, count, spread.mean - near) > count
        and 4 * count_up_to(x, count, spread.mean + near) < 3 * count
    )


def describe(const double[:, ::1] values, ranks):
    """Each row's mean, sd, and values at `ranks`, which are NaN if any of its values is."""
    result = np.full((values.shape[0], 2 + len(ranks)), NAN)
    cdef double[:, ::1] out = result
    cdef Py_ssize_t j, count = values.shape[1]
    cdef Ranks order = Ranks(ranks, count)
    cdef const double* x
    cdef Spread spread
    with nogil:
        for j in range(values.shape[0]):
            x = &values[j, 0]
            spread = spread_of(x, count, mean_of(x, count))
            out[j, 0], out[j, 1] = spread.mean, spread.sd
            if spread.mean == spread.mean or count_up_to(x, count, INFINITY) == count:
                order.find(x, spread, &out[j, 0] + 2)
    return result


def are_within(const double[:, ::1] values, double reach):
    """`is_within` for each row."""
    result = np.empty(values.shape[0], bool)
    cdef unsigned char[::1] out = result.view(np.uint8)
    cdef Py_ssize_t j, count = values.shape[1]
    cdef const double* x
    with nogil:
        for j in range(values.shape[0]):
            x = &values[j, 0]
            out[j] = is_within(x, count, spread_of(x, count, mean_of(x, count)), reach)
    return result
