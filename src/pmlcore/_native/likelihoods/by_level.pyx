"""The log likelihood of each level of a term, from rows in the order of `model.level_blocks`."""

import numpy as np

from libc.string cimport memcmp, memcpy

from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.simd cimport BLOCK, add_multiple
from pmlcore._native.task cimport workspace


cdef extern from * nogil:
    void __builtin_prefetch(const void* address)


cdef class LevelRows:
    """Tile t is the blocks from starts[t] to starts[t + 1], which hold so many `counts` of rows.

    In all of them, row i has the level codes[t, 0, i], and the same `slots`, which `rows` lacks.
    The dense columns' part in the linear predictors is kept for the last two points.
    """

    def __init__(self, RowSum rows, starts, counts, codes, slots):
        self.rows, self.starts, self.counts, self.codes = rows, starts, counts, codes
        self.index, self.multipliers, self.owners = slots
        length = rows.likelihood.predictors * BLOCK
        self.known_points = np.full((2, max(rows.dense, 1)), np.nan)
        self.known_eta = np.asarray(workspace(2 * rows.blocks * length)).reshape(2, -1)
        self.shift = workspace(length)

    cdef void find_totals(self, const double* point, double[::1] totals) noexcept nogil:
        cdef bint seen = revisits(self, point)
        cdef double sums[BLOCK]
        cdef Py_ssize_t tile, block, i
        totals[:] = 0
        for tile in range(self.codes.shape[0]):
            find_shift(self, tile, point)
            for i in range(BLOCK):
                sums[i] = 0
            for block in range(self.starts[tile], self.starts[tile + 1]):
                predict(self, block, point, seen)
                if block + 1 < self.rows.blocks:
                    fetch_ahead(self, block + 1, seen)
                add_values(self, block, point, sums)
            for i in range(self.counts[self.starts[tile]]):
                totals[self.codes[tile, 0, i]] += sums[i]

    def totals(self, const double[::1] point, Py_ssize_t levels):
        result = np.empty(levels)
        self.find_totals(&point[0], result)
        return result


cdef inline bint revisits(LevelRows own, const double* point) noexcept nogil:
    """Whether the point's dense part is known. If not, it takes the place of the older one."""
    cdef size_t size = own.known_points.shape[1] * sizeof(double)
    if memcmp(&own.known_points[own.latest, 0], point, size) == 0:
        return True
    own.latest = 1 - own.latest
    cdef bint seen = memcmp(&own.known_points[own.latest, 0], point, size) == 0
    memcpy(&own.known_points[own.latest, 0], point, size)
    return seen


cdef inline void find_shift(LevelRows own, Py_ssize_t tile, const double* point) noexcept nogil:
    cdef Py_ssize_t slot, i
    cdef double* shift
    own.shift[:] = 0
    for slot in range(own.owners.shape[0]):
        shift = &own.shift[own.owners[slot] * BLOCK]
        for i in range(BLOCK):
            shift[i] += own.multipliers[tile, slot, i] * point[own.index[tile, slot, i]]


cdef inline void predict(
    LevelRows own, Py_ssize_t block, const double* point, bint seen
) noexcept nogil:
    cdef Py_ssize_t i, length = own.shift.shape[0]
    cdef double* known = &own.known_eta[own.latest, block * length]
    cdef double* eta = &own.rows.eta[0]
    cdef const double* shift = &own.shift[0]
    if not seen:
        own.rows.times_dense(block, point, 0, 1)
        own.rows.add_offset(block, 1)
        for i in range(length):
            known[i] = eta[i]
    for i in range(length):
        eta[i] = known[i] + shift[i]
    own.rows.add_indexed(block, point, eta)


cdef inline void fetch_ahead(LevelRows own, Py_ssize_t block, bint seen) noexcept nogil:
    """Have a block on its way from memory while the family works on the last one."""
    fetch(&own.rows.y[block, 0, 0], own.rows.y.strides[0])
    fetch(&own.known_eta[own.latest, block * own.shift.shape[0]], own.shift.shape[0] * 8)
    if not seen:
        fetch(&own.rows.x[block, 0, 0], own.rows.x.strides[0])
    if own.rows.slots:
        fetch(&own.rows.index[block, 0, 0], own.rows.index.strides[0])
        fetch(&own.rows.multipliers[block, 0, 0], own.rows.multipliers.strides[0])


cdef inline void fetch(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(size // 64):
        __builtin_prefetch(<const char*> start + 64 * line)


cdef inline void add_values(
    LevelRows own, Py_ssize_t block, const double* point, double* sums
) noexcept nogil:
    cdef double value[BLOCK]
    cdef RowBlock rows = own.rows.view(block, point, 0)
    cdef Py_ssize_t i
    rows.count = own.counts[block]
    own.rows.likelihood.values(rows, value)
    if own.rows.weights is not None:
        for i in range(rows.count):
            value[i] *= own.rows.weights[block, 0, i]
    add_multiple(sums, 1, value, rows.count)
