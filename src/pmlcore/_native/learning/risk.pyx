"""The weighted mean of a loss, with compensated sums. The losses are in losses.pyx.

A row that a loss cannot score gets NaN, so one pass both checks and sums. The caller looks for
the cause only when the mean is not finite.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, isfinite

from pmlcore._native.simd cimport BLOCK, LANES, load, splat, store, sum_lanes, vec

import numpy as np


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


# Cells converted at a time from other types and layouts. They stay in the second-level cache.
cdef Py_ssize_t CHUNK = 32768


cdef struct Sum:
    vec value
    vec error


cdef inline Sum plus(Sum old, vec x) noexcept nogil:
    """Add x, and keep the rounding error (Knuth's two-sum)."""
    cdef vec value = old.value + x
    cdef vec added = value - old.value
    return Sum(value, old.error + ((old.value - (value - added)) + (x - added)))


cdef inline Sum accumulate(Sum running, double* x, Py_ssize_t count, bint cancels) noexcept nogil:
    """Add a block's buffer. Terms that cannot cancel lose only a few ulps in a plain subtotal."""
    cdef vec subtotal = splat(0)
    cdef Py_ssize_t i
    for i in range(count, BLOCK):
        x[i] = 0
    for i in range(BLOCK // LANES):
        if cancels:
            running = plus(running, load(x + i * LANES))
        else:
            subtotal += load(x + i * LANES)
    return plus(running, subtotal)


cdef inline double rounded(Sum running) noexcept nogil:
    cdef double lanes[LANES]
    cdef Sum across = Sum(splat(0), splat(sum_lanes(running.error)))
    cdef int lane
    store(lanes, running.value)
    for lane in range(LANES):
        across = plus(across, splat(lanes[lane]))
    store(lanes, across.value + across.error)
    # The error of an infinite sum is NaN.
    return lanes[0] if isfinite(lanes[0]) else sum_lanes(running.value)


cdef inline double weighted(double loss, double weight) noexcept nogil:
    """The product, where a row of weight zero does not count even if its loss is infinite."""
    cdef double product = 0 if (weight == 0) & (loss == INFINITY) else weight * loss
    return product if weight >= 0 else NAN


cdef inline void read_ahead(const double* x) noexcept nogil:
    """Ask for a later block, since memory would otherwise idle while this one is summed."""
    cdef Py_ssize_t line
    for line in range(BLOCK // 8):
        prefetch(x + 4 * BLOCK + 8 * line)


cdef chunk(array, Py_ssize_t start, Py_ssize_t count):
    """Some rows of an array as contiguous columns of doubles, copied only if they are not."""
    return np.ascontiguousarray(array[start:start + count].T, dtype=np.float64)


cdef class Kernel:
    """A loss. y and z are matrices of any numeric type, with a row for each observation."""

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        pass

    def mean(self, y, z, weights=None, double[::1] out=None):
        """Return sum(weights * loss) / sum(weights), and write the rows' losses to `out`."""
        cdef const double[:, ::1] ys, zs
        cdef const double[::1] ws
        cdef double loss[BLOCK]
        cdef double weight[BLOCK]
        cdef double total
        cdef Block b
        cdef Sum losses = Sum(splat(0), splat(0)), mass = losses
        cdef Py_ssize_t rows = len(y), step = max(BLOCK, CHUNK // z.shape[1])
        cdef Py_ssize_t start, block, first, i, count
        cdef bint weigh = weights is not None, keep = out is not None

        for start in range(0, rows, step):
            PyErr_CheckSignals()
            ys, zs = chunk(y, start, step), chunk(z, start, step)
            if weigh:
                ws = chunk(weights, start, step)
            with nogil:
                for block in range((zs.shape[1] + BLOCK - 1) // BLOCK):
                    first = block * BLOCK
                    count = min(BLOCK, zs.shape[1] - first)
                    read_ahead(&ys[0, first])
                    read_ahead(&zs[0, first])
                    b = Block(&ys[0, first], &zs[0, first], count, zs.shape[0], zs.shape[1])
                    self.fill(&b, loss)
                    if keep:
                        for i in range(count):
                            out[start + first + i] = loss[i]
                    if weigh:
                        for i in range(count):
                            weight[i] = ws[first + i]
                            loss[i] = weighted(loss[i], weight[i])
                        mass = accumulate(mass, weight, count, False)
                    losses = accumulate(losses, loss, count, self.has_gains)
        total = rounded(mass) if weigh else rows
        return rounded(losses) / total if total < INFINITY else NAN
