"""Rows' linear predictors at every draw, made a few rows at a time and summarized in cache."""

import numpy as np

from libc.math cimport NAN, isfinite
from libc.string cimport memcpy

from pmlcore._native.algebra.products cimport combine
from pmlcore._native.prediction.means cimport DrawBlock, Mean
from pmlcore._native.prediction.summaries cimport Ranks, Spread, is_within, mean_of, spread_of
from pmlcore._native.simd cimport BLOCK, add_multiple
from pmlcore._native.task cimport workspace

from pmlcore._native.prediction.means import Identity

cdef enum:
    HEIGHT = 8  # rows in one product


cdef class Lookup:
    """A sparse `matrix` times a `table` (entry, draw), plus the `next` such product, if any.

    Each in a range of linear `predictors` reads the table `step` entries after the one before. A
    table with one column serves every draw.
    """

    def __init__(self, matrix, table, predictors, Py_ssize_t step, Lookup next):
        self.first, self.count = predictors.start, len(predictors)
        self.values, self.table, self.step, self.next = matrix.data, table, step, next
        self.starts, self.places = matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp)

    cdef void add(
        self, Py_ssize_t row, Py_ssize_t predictor, double* eta, Py_ssize_t draws
    ) noexcept nogil:
        cdef const double* entry
        cdef Py_ssize_t i, k, own = predictor - self.first
        for k in range(self.starts[row], self.starts[row + 1] if 0 <= own < self.count else 0):
            entry = &self.table[self.places[k] + own * self.step, 0]
            if self.table.shape[1] == draws:
                add_multiple(eta, self.values[k], entry, draws)
            else:
                for i in range(draws):
                    eta[i] += self.values[k] * entry[0]
        if self.next is not None:
            self.next.add(row, predictor, eta, draws)


cdef class Predictors:
    """eta = X @ coefficients + lookup, with working space for one thread.

    The coefficients are (block, linear predictor, column, draw within the block).
    """

    def __init__(self, X, coefficients, Py_ssize_t draws, Lookup lookup):
        self.X, self.coefficients, self.draws, self.lookup = X, coefficients, draws, lookup
        self.rows, self.predictors = self.X.shape[0], self.coefficients.shape[1]
        self.stride = BLOCK * self.coefficients.shape[0]
        self.tile = workspace(HEIGHT * self.predictors * self.stride)

    cdef double* at(self, Py_ssize_t row) noexcept nogil:
        """The row's linear predictors, `stride` apart. Rows must be visited in order."""
        cdef Py_ssize_t k, block, columns = self.X.shape[1], across = self.predictors * self.stride
        cdef double* eta = &self.tile[row % HEIGHT * across]
        for k in range(0 if row % HEIGHT else self.predictors):
            for block in range(self.coefficients.shape[0]):
                combine(
                    &self.coefficients[block, k, 0, 0], columns, &self.X[row, 0], columns,
                    min(<Py_ssize_t> HEIGHT, self.rows - row),
                    eta + k * self.stride + block * BLOCK, across,
                )
        for k in range(0 if self.lookup is None else self.predictors):
            self.lookup.add(row, k, eta + k * self.stride, self.draws)
        return eta

    def values(self):
        """An array (linear predictor, row, draw)."""
        result = np.empty((self.predictors, self.rows, self.draws))
        cdef double[:, :, ::1] out = result
        cdef const double* eta
        cdef Py_ssize_t row, k
        with nogil:
            for row in range(self.rows):
                eta = self.at(row)
                for k in range(self.predictors):
                    memcpy(&out[k, row, 0], eta + k * self.stride, self.draws * sizeof(double))
        return result

    def summarize(
        self, Mean mean, const double[:, ::1] parameters, const Py_ssize_t[::1] ranks, double reach
    ):
        """An array (row, output, column): the mean over the draws, the sd, and values at `ranks`.

        Unless they are the linear predictors, only the largest output gets more than its mean, and
        none without `ranks`. Nor does one that is not finite, or that fails `is_within` a `reach`.
        """
        result = np.full((self.rows, mean.outputs, 2 + len(ranks)), NAN)
        cdef double[:, :, ::1] out = result
        cdef double[::1] work = workspace(mean.outputs * self.stride)
        cdef bint plain = isinstance(mean, Identity)
        cdef Ranks order = Ranks(ranks, self.draws)
        cdef Py_ssize_t row, k, best
        cdef const double* x
        cdef Spread spread
        cdef DrawBlock draws
        draws.count, draws.stride, draws.length = self.draws, self.stride, parameters.shape[1]
        draws.parameters, draws.out = &parameters[0, 0], &work[0]
        with nogil:
            for row in range(self.rows):
                x = draws.eta = self.at(row)
                if not plain:
                    mean.fill(draws)
                    x = draws.out
                best = 0
                for k in range(mean.outputs):
                    out[row, k, 0] = mean_of(x + k * self.stride, self.draws)
                    best = k if out[row, k, 0] > out[row, best, 0] else best
                for k in range(mean.outputs if plain or ranks.shape[0] else 0):
                    if not ((plain or k == best) and isfinite(out[row, k, 0])):
                        continue
                    spread = spread_of(x + k * self.stride, self.draws, out[row, k, 0])
                    if reach == 0 or is_within(x + k * self.stride, self.draws, spread, reach):
                        out[row, k, 1] = spread.sd
                        order.find(x + k * self.stride, spread, &out[row, k, 0] + 2)
        return result
