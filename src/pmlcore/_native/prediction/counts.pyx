"""Counts of Katz's family at many draws: their strata and their quantiles."""

import numpy as np

from libc.math cimport NAN, fabs

from pmlcore._native.prediction.summaries cimport Ranks, Spread, mean_of, spread_of
from pmlcore._native.simd cimport BLOCK, dot, total
from pmlcore._native.special cimport complement, exp, log1p

cdef enum:
    SUMS = 5


cdef class Strata:
    """A way to cut draws at some `ranks`. Past a `limit` it gives way to a `finer` one, if any."""

    cdef Ranks order
    cdef Strata finer
    cdef double[::1] edges
    cdef double limit
    cdef Py_ssize_t size, most

    def __init__(self, ranks, Py_ssize_t draws, double limit, Strata finer):
        self.order, self.limit, self.finer = Ranks(ranks, draws), limit, finer
        self.size, self.edges = len(ranks) + 1, np.empty(len(ranks) + 1)
        self.most = self.size if finer is None else finer.most

    cdef Py_ssize_t cut(
        self, const double* x, Spread spread, double share, Py_ssize_t* cells
    ) noexcept nogil:
        """Append each draw's stratum to its cell as a last digit, and return that digit's base."""
        if share > self.limit and self.finer is not None:
            return self.finer.cut(x, spread, share, cells)
        cdef Py_ssize_t i, k, size = self.size, count = self.order.count
        cdef double edge
        self.order.find(x, spread, &self.edges[0])
        for i in range(count if size > 1 else 0):
            cells[i] *= size
        for k in range(size - 1):
            edge = self.edges[k]
            for i in range(count):
                cells[i] += x[i] > edge
        return size


def stratify(
    const double[:, :] mean, const double[:, :] dispersion, const double[:, :] weight,
    Strata by_mean, Strata by_dispersion,
):
    """The row of each stratum of some draws (row, draw), and its sums (sum, stratum).

    With c = 1 / (1 + dispersion), a size-biased count less 1 has the mean `mean / c` and the
    dispersion `dispersion * c`, and the strata are by these. The sums are of the weight times
    1, mean, mean^2 / c, c, and dispersion * c.
    """
    cdef Py_ssize_t rows = mean.shape[0], count = mean.shape[1]
    cdef Py_ssize_t room = rows * min(by_mean.most * by_dispersion.most, count)
    cdef Py_ssize_t[::1] owners = np.empty(room, np.intp), cells = np.empty(count, np.intp)
    cdef double[:, ::1] found = np.empty((room, SUMS)), work = np.empty((7, count))
    cdef double[:, ::1] sums = np.empty((by_mean.most * by_dispersion.most, SUMS))
    cdef double* biased = &work[0, 0]
    cdef double* scaled = &work[1, 0]
    cdef double* c = &work[2, 0]
    cdef double* m = &work[3, 0]
    cdef const double* mu
    cdef const double* phi
    cdef const double* w
    cdef Py_ssize_t row, i, k, size, parts = 0
    cdef Spread means, dispersions
    cdef double variance, doubt
    with nogil:
        for row in range(rows):
            mu, phi = row_of(mean, row, &work[4, 0]), row_of(dispersion, row, &work[5, 0])
            w = row_of(weight, row, &work[6, 0])
            if row == 0 or dispersion.strides[0]:
                for i in range(count):
                    c[i] = 1 / max(1 + min(phi[i], 1e100), 1e-14)
                    scaled[i] = min(phi[i], 1e100) * c[i]
                dispersions = spread_of(scaled, count, mean_of(scaled, count))
            for i in range(count):
                biased[i] = min(mu[i] * (1 + min(phi[i], 1e100)), 1e130)
                m[i], cells[i] = w[i] * mu[i], 0
            means = spread_of(biased, count, mean_of(biased, count))
            variance = means.mean * max(1 + dispersions.mean * means.mean, 0.0)
            variance += means.sd * means.sd + 1e-300
            doubt = dispersions.sd * (means.mean * means.mean + means.sd * means.sd) / variance
            doubt /= max(1 - dispersions.mean, 1e-100)
            size = by_mean.cut(biased, means, means.sd * means.sd / variance, &cells[0])
            size *= by_dispersion.cut(scaled, dispersions, doubt * doubt / 2, &cells[0])
            add_up(w, m, biased, c, scaled, &cells[0], count, size, &sums[0, 0])
            for i in range(size):
                if sums[i, 0] != 0:
                    for k in range(SUMS):
                        found[parts, k] = sums[i, k]
                    owners[parts] = row
                    parts += 1
    return np.asarray(owners[:parts]), np.asarray(found[:parts]).T


cdef inline void add_up(
    const double* w, const double* m, const double* biased, const double* c, const double* scaled,
    const Py_ssize_t* cells, Py_ssize_t count, Py_ssize_t size, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* own
    if size == 1:
        sums[0], sums[1], sums[2] = total(w, count), total(m, count), dot(m, biased, count)
        sums[3], sums[4] = dot(w, c, count), dot(w, scaled, count)
        return
    for i in range(size * SUMS):
        sums[i] = 0
    for i in range(count):
        own = sums + SUMS * cells[i]
        own[0] += w[i]
        own[1] += m[i]
        own[2] += m[i] * biased[i]
        own[3] += w[i] * c[i]
        own[4] += w[i] * scaled[i]


cdef inline const double* row_of(
    const double[:, :] values, Py_ssize_t row, double* room
) noexcept nogil:
    """The row where it lies or, if its values are not side by side, copied into `room`."""
    cdef Py_ssize_t i
    if values.strides[1] == sizeof(double):
        return &values[row, 0]
    for i in range(values.shape[1] if row == 0 or values.strides[0] else 0):
        room[i] = values[row, i]
    return room


def count_up(
    double most, const double[:, :] u, const double[:, :] mean, const double[:, :] dispersion,
    const double[:, :] weight,
):
    """Quantiles, by taking the probabilities of 1, 2 and so on from that of any count above 0.

    NaN where that would take over `most` steps, or where the probability of 0 has no digits.
    """
    result = np.empty((u.shape[0], u.shape[1]))
    cdef double[:, ::1] out = result, work = np.empty((4, u.shape[1]))
    cdef const double* given[4]
    cdef Py_ssize_t row, block, at
    with nogil:
        for row in range(u.shape[0] if u.shape[1] else 0):
            given[0], given[1] = row_of(u, row, &work[0, 0]), row_of(mean, row, &work[1, 0])
            given[2] = row_of(dispersion, row, &work[2, 0])
            given[3] = row_of(weight, row, &work[3, 0])
            for block in range((u.shape[1] + BLOCK - 1) // BLOCK):
                at = block * BLOCK
                count_block(
                    given[0] + at, given[1] + at, given[2] + at, given[3] + at, most,
                    &out[row, at], min(u.shape[1] - at, <Py_ssize_t> BLOCK),
                )
    return result


cdef inline void count_block(
    const double* u, const double* mean, const double* dispersion, const double* weight,
    double most, double* out, Py_ssize_t count,
) noexcept nogil:
    """P(y = k + 1) = P(y = k) (1 + k dispersion) mean / ((k + 1) (1 + dispersion mean))."""
    cdef double chance[BLOCK]
    cdef double wanting[BLOCK]  # P(y > k) less 1 - u
    cdef double rate[BLOCK]
    cdef double growth[BLOCK]
    cdef double found[BLOCK]
    cdef double excess, log_zero, step, k = 0
    cdef Py_ssize_t i, going = 1
    for i in range(count):
        excess = max(dispersion[i] * mean[i], -1 + 1e-15)
        excess = excess if fabs(excess) > 1e-100 else 1e-100
        log_zero = -mean[i] * (log1p(excess) / excess)
        rate[i] = mean[i] / (1 + excess)
        growth[i], chance[i] = rate[i] * dispersion[i], weight[i] * exp(log_zero)
        found[i] = 0.0 if (log_zero > -700) & (mean[i] < most) & (excess > -0.999) else NAN
        wanting[i] = weight[i] * complement(log_zero) - (1 - u[i]) + found[i]
    while going and k < most:
        going, step = 0, 1 / (k + 1)
        for i in range(count):
            found[i] += 1.0 if wanting[i] > 0 else 0.0
            chance[i] = chance[i] * (rate[i] + growth[i] * k) * step if wanting[i] > 0 else 0.0
            wanting[i] -= chance[i]
            going += wanting[i] > 0
        k += 1
    for i in range(count):
        out[i] = NAN if wanting[i] > 0 else found[i]
