"""A' W A, where A is the design and W holds each row's curvature in its linear predictors.

`places` gives each position of a state its row in a block-arrow matrix, or -1. The slots'
positions must come before the dense coefficients and the family's parameters.
"""

import numpy as np

from pmlcore._native.algebra.arrow cimport BlockArrow
from pmlcore._native.likelihoods.rows cimport RowSum, Run
from pmlcore._native.simd cimport BLOCK, dot


cdef class Curvature:
    """`weights` is (block, linear predictor, linear predictor or parameter of the family, row).

    `own` is the curvature among those parameters. It may be empty, and then they are left out.
    """

    cdef RowSum rows
    cdef const double[:, :, :, ::1] weights
    cdef const double[:, ::1] own

    def __init__(self, RowSum rows, weights, own):
        self.rows, self.weights, self.own = rows, weights, own

    cdef void add_product(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t block, k, m, i, predictors = self.weights.shape[1]
        cdef const double* parameter = vector + self.rows.coefficients
        cdef const double* weight
        cdef double* eta = &self.rows.eta[0]
        cdef double* by_row
        for block in range(self.rows.blocks):
            self.rows.times_dense(block, vector, 0, 1)
            self.rows.add_indexed(block, vector, eta)
            for k in range(predictors):
                by_row = &self.rows.score[k * BLOCK]
                for i in range(BLOCK):
                    by_row[i] = 0
                for m in range(predictors):
                    weight = &self.weights[block, k, m, 0]
                    for i in range(BLOCK):
                        by_row[i] += weight[i] * eta[m * BLOCK + i]
                for m in range(self.own.shape[0]):
                    weight = &self.weights[block, k, predictors + m, 0]
                    for i in range(BLOCK):
                        by_row[i] += weight[i] * parameter[m]
                    out[self.rows.coefficients + m] += dot(weight, eta + k * BLOCK, BLOCK)
            self.rows.add_transposed(block, &self.rows.score[0], out)
        for m in range(self.own.shape[0]):
            out[self.rows.coefficients + m] += dot(&self.own[m, 0], parameter, self.own.shape[0])

    def times(self, const double[::1] vector):
        result = np.zeros(vector.shape[0])
        cdef double[::1] out = result
        with nogil:
            self.add_product(&vector[0], &out[0])
        return result

    def add_slots(self, BlockArrow matrix, const Py_ssize_t[::1] places):
        """Add the entries in the slots' rows."""
        cdef Py_ssize_t block, slot
        with nogil:
            for block in range(self.rows.blocks):
                for slot in range(self.rows.slots):
                    if places[self.rows.index[block, slot, 0]] >= 0:
                        add_slot(self, matrix, &places[0], block, slot)


cdef void add_slot(
    Curvature curvature, BlockArrow matrix, const Py_ssize_t* places, Py_ssize_t block,
    Py_ssize_t slot,
) noexcept nogil:
    cdef Py_ssize_t predictors = curvature.weights.shape[1]
    cdef Py_ssize_t i, j, k, row, column, owner = curvature.rows.owners[slot]
    cdef const int* index = &curvature.rows.index[block, 0, 0]
    cdef const double* multipliers = &curvature.rows.multipliers[block, 0, 0]
    cdef const double* weights = &curvature.weights[block, owner, 0, 0]
    cdef const double* x = &curvature.rows.x[block, 0, 0]
    cdef double own, weight
    cdef Run run
    for i in range(min(<Py_ssize_t> BLOCK, curvature.rows.count - block * BLOCK)):
        row, own = places[index[slot * BLOCK + i]], multipliers[slot * BLOCK + i]
        for k in range(slot + 1):
            column = places[index[k * BLOCK + i]]
            if column >= 0:
                matrix.entry(row, column)[0] += (
                    own * weights[curvature.rows.owners[k] * BLOCK + i] * multipliers[k * BLOCK + i]
                )
        for k in range(curvature.rows.run_count):
            run = curvature.rows.runs[k]
            weight = own * weights[run.predictor * BLOCK + i]
            for j in range(run.width):
                column = places[run.coefficient + j]
                if column >= 0:
                    matrix.entry(row, column)[0] += weight * x[(run.column + j) * BLOCK + i]
        for k in range(curvature.own.shape[0]):
            column = places[curvature.rows.coefficients + k]
            if column >= 0:
                matrix.entry(row, column)[0] += own * weights[(predictors + k) * BLOCK + i]


def slot_covariances(RowSum rows, BlockArrow covariance, const Py_ssize_t[::1] places):
    """The slots' part in each row's A covariance A', as (block, predictor, predictor, row)."""
    cdef Py_ssize_t block, slot, predictors = rows.likelihood.predictors
    result = np.zeros((rows.blocks, predictors, predictors, BLOCK))
    cdef double[:, :, :, ::1] out = result
    with nogil:
        for block in range(rows.blocks):
            for slot in range(rows.slots):
                if places[rows.index[block, slot, 0]] >= 0:
                    add_covariances(
                        rows, covariance, &places[0], block, slot,
                        &out[block, rows.owners[slot], 0, 0],
                    )
    return result + result.swapaxes(1, 2)


cdef void add_covariances(
    RowSum rows, BlockArrow covariance, const Py_ssize_t* places, Py_ssize_t block,
    Py_ssize_t slot, double* out,
) noexcept nogil:
    """Each pair counts once, and a slot with itself by half, since the transpose is added."""
    cdef Py_ssize_t i, j, k, row, column
    cdef const int* index = &rows.index[block, 0, 0]
    cdef const double* multipliers = &rows.multipliers[block, 0, 0]
    cdef double own
    cdef Run run
    for i in range(min(<Py_ssize_t> BLOCK, rows.count - block * BLOCK)):
        row, own = places[index[slot * BLOCK + i]], multipliers[slot * BLOCK + i]
        for k in range(slot + 1):
            column = places[index[k * BLOCK + i]]
            if column >= 0:
                out[rows.owners[k] * BLOCK + i] += (
                    own * covariance.entry(row, column)[0] * multipliers[k * BLOCK + i]
                    * (0.5 if k == slot else 1)
                )
        for k in range(rows.run_count):
            run = rows.runs[k]
            for j in range(run.width):
                column = places[run.coefficient + j]
                if column >= 0:
                    out[run.predictor * BLOCK + i] += (
                        own * covariance.entry(row, column)[0] * rows.x[block, run.column + j, i]
                    )
