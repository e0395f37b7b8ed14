"""The sum over rows, for samplers that visit one state several times or many states at once."""

import numpy as np

from libc.string cimport memcmp, memcpy

from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.likelihoods.rows cimport BATCH, RowSum
from pmlcore._native.simd cimport BLOCK, LANES, add_multiple, load, splat, store, vec
from pmlcore._native.task cimport workspace


cdef class IndexedRows(RowSum):
    """Rows with slots, which keep their linear predictors at the last point of this `size`."""

    cdef double[::1] last_point, last_eta

    def __init__(self, size, *rows):
        super().__init__(*rows)
        self.last_point = np.full(size, np.nan)
        self.last_eta = workspace(self.blocks * self.likelihood.predictors * BLOCK)

    cdef RowBlock remembered(self, Py_ssize_t block, const double* point, bint seen) noexcept nogil:
        cdef Py_ssize_t length = self.likelihood.predictors * BLOCK
        if not seen:
            self.predict(block, point, 0, 1)
            memcpy(&self.last_eta[block * length], &self.eta[0], length * sizeof(double))
        cdef RowBlock rows = self.view(block, point, 0)
        rows.eta = &self.last_eta[block * length]
        return rows

    cdef bint revisits(self, const double* point) noexcept nogil:
        cdef size_t size = self.last_point.shape[0] * sizeof(double)
        cdef bint seen = memcmp(&self.last_point[0], point, size) == 0
        memcpy(&self.last_point[0], point, size)
        return seen

    cdef double value(self, const double* point) noexcept nogil:
        cdef bint seen = self.revisits(point)
        cdef double result = 0
        cdef Py_ssize_t block
        for block in range(self.blocks):
            result += self.block_total(block, self.remembered(block, point, seen))
        return result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef bint seen = self.revisits(point)
        cdef Py_ssize_t block
        for block in range(self.blocks):
            self.add_block_gradient(block, self.remembered(block, point, seen), gradient)

    def values(self, const double[:, ::1] points):
        """Points are interleaved, so that one load finds a row's effect in a vector of them."""
        cdef Py_ssize_t count = points.shape[0], size = points.shape[1], block, m
        cdef Py_ssize_t length = self.likelihood.predictors * BLOCK
        vectors = np.resize(points, ((count + LANES - 1) // LANES, LANES, size))
        cdef const double[:, :, ::1] interleaved = np.ascontiguousarray(vectors.mT)
        result = np.zeros(count)
        cdef double[::1] out = result, shifts = workspace(LANES * length)
        with nogil:
            for block in range(self.blocks):
                for m in range(count):
                    if m % LANES == 0:
                        gather_lanes(self, block, &interleaved[m // LANES, 0, 0], &shifts[0])
                    if m % BATCH == 0:
                        self.times_dense(block, &points[m, 0], size, min(BATCH, count - m))
                        self.add_offset(block, min(BATCH, count - m))
                    add_multiple(
                        &self.eta[m % BATCH * length], 1, &shifts[m % LANES * length], length
                    )
                    out[m] += self.block_total(block, self.view(block, &points[m, 0], m % BATCH))
        return result


cdef inline void gather_lanes(
    RowSum rows, Py_ssize_t block, const double* interleaved, double* shifts
) noexcept nogil:
    """Write what the slots add to a block's linear predictors, for LANES points in turn."""
    cdef double by_row[BLOCK * LANES]
    cdef const double* multiplier
    cdef const int* index
    cdef Py_ssize_t k, slot, i, m, predictors = rows.likelihood.predictors
    cdef vec effect
    for k in range(predictors):
        for i in range(BLOCK):
            store(by_row + i * LANES, splat(0))
        for slot in range(rows.slots):
            if rows.owners[slot] != k:
                continue
            index, multiplier = &rows.index[block, slot, 0], &rows.multipliers[block, slot, 0]
            for i in range(BLOCK):
                effect = multiplier[i] * load(interleaved + <Py_ssize_t> index[i] * LANES)
                store(by_row + i * LANES, effect + load(by_row + i * LANES))
        for i in range(BLOCK):
            for m in range(LANES):
                shifts[(m * predictors + k) * BLOCK + i] = by_row[i * LANES + m]
