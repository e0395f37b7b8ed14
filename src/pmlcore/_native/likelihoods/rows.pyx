"""The log likelihood as a sum over blocks of rows: the one loop behind every method."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy

from pmlcore._native.algebra.products cimport (
    add_by_index, add_combined, add_cross, add_gram, combine,
)
from pmlcore._native.simd cimport BLOCK, add_multiple, dot, total
from pmlcore._native.special cimport exp, log
from pmlcore._native.task cimport workspace


cdef class RowSum(Density):
    """Rows packed in blocks, with working space for one thread.

    A point starts with the dense coefficients, and has the family's parameters after all
    `coefficients`. Each row of `runs` is a `Run`, and the first ones are each linear predictor's
    in turn. `slots` are the arrays (index, multipliers, owners): slot s adds multipliers[s] *
    point[index[s]] to the linear predictor owners[s]. The columns of `offset` go to the first
    linear predictors. It, `weights` and `slots` may be None.
    """

    def __init__(
        self, Likelihood likelihood, count, x, runs, y, weights, offset, coefficients, slots
    ):
        self.likelihood, self.count, self.coefficients = likelihood, count, coefficients
        self.x, self.y, self.weights, self.offset = x, y, weights, offset
        self.blocks, self.columns = self.x.shape[0], self.x.shape[1]
        self.run_table, self.run_count = runs, len(runs)
        self.runs = <const Run*> &self.run_table[0, 0]
        self.dense = sum([self.runs[k].width for k in range(self.run_count)])
        if slots is not None:
            self.index, self.multipliers, self.owners = slots
            self.slots = self.owners.shape[0]
        self.eta = workspace(BATCH * likelihood.predictors * BLOCK)
        self.score = workspace((likelihood.predictors + likelihood.parameters) * BLOCK)
        self.curvature = workspace(BLOCK)

    cdef void times_dense(
        self, Py_ssize_t block, const double* points, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        """Fill `eta` with the dense columns times the coefficients of `count` points."""
        cdef Py_ssize_t k, predictors = self.likelihood.predictors
        cdef Run run
        for k in range(self.run_count):
            run = self.runs[k]
            (combine if k < predictors else add_combined)(
                &self.x[block, run.column, 0], run.width, points + run.coefficient, stride, count,
                &self.eta[run.predictor * BLOCK], predictors * BLOCK,
            )

    cdef void add_indexed(self, Py_ssize_t block, const double* point, double* eta) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.slots):
            gather(
                eta + self.owners[slot] * BLOCK, point, &self.index[block, slot, 0],
                &self.multipliers[block, slot, 0],
            )

    cdef void add_offset(self, Py_ssize_t block, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t m, length = self.likelihood.predictors * BLOCK
        for m in range(0 if self.offset is None else count):
            add_multiple(
                &self.eta[m * length], 1, &self.offset[block, 0, 0], self.offset.shape[1] * BLOCK
            )

    cdef void predict(
        self, Py_ssize_t block, const double* points, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        """Fill `eta` with the block's linear predictors at `count` points, `stride` apart."""
        cdef Py_ssize_t m, length = self.likelihood.predictors * BLOCK
        self.times_dense(block, points, stride, count)
        self.add_offset(block, count)
        for m in range(count if self.slots else 0):
            self.add_indexed(block, points + m * stride, &self.eta[m * length])

    cdef void add_transposed(
        self, Py_ssize_t block, const double* by_row, double* out
    ) noexcept nogil:
        """out += the design's transpose times a column of `by_row` for each linear predictor."""
        cdef Py_ssize_t k, count = min(<Py_ssize_t> BLOCK, self.count - block * BLOCK)
        cdef Run run
        for k in range(self.run_count):
            run = self.runs[k]
            add_cross(
                &self.x[block, run.column, 0], run.width, by_row + run.predictor * BLOCK, 1,
                out + run.coefficient, 0,
            )
        for k in range(self.slots):
            add_by_index(
                out, &self.index[block, k, 0], &self.multipliers[block, k, 0],
                by_row + self.owners[k] * BLOCK, count,
            )

    cdef RowBlock view(self, Py_ssize_t block, const double* point, Py_ssize_t slot) noexcept nogil:
        cdef RowBlock rows
        rows.count = min(<Py_ssize_t> BLOCK, self.count - block * BLOCK)
        rows.y = &self.y[block, 0, 0]
        rows.eta = &self.eta[slot * self.likelihood.predictors * BLOCK]
        rows.parameter = point + self.coefficients
        return rows

    cdef double block_total(self, Py_ssize_t block, RowBlock rows) noexcept nogil:
        cdef double value[BLOCK]
        if self.weights is None:
            return self.likelihood.total(rows)
        self.likelihood.values(rows, value)
        return dot(value, &self.weights[block, 0, 0], rows.count)

    cdef double score_rows(
        self, const double* point, const double* eta, double* score
    ) noexcept nogil:
        """The log likelihood at `eta` (block, predictor, row), with the rows' weighted scores."""
        cdef Py_ssize_t block, k, i, length = self.likelihood.predictors * BLOCK
        cdef double result = 0, weight
        cdef RowBlock rows
        for block in range(self.blocks):
            rows = self.view(block, point, 0)
            rows.eta = eta + block * length
            result += self.block_total(block, rows)
            self.likelihood.derivatives(rows, &self.score[0], &self.curvature[0])
            for k in range(self.likelihood.predictors):
                for i in range(rows.count):
                    weight = 1 if self.weights is None else self.weights[block, 0, i]
                    score[block * length + k * BLOCK + i] = weight * self.score[k * BLOCK + i]
        return result

    cdef void add_block_gradient(
        self, Py_ssize_t block, RowBlock rows, double* gradient
    ) noexcept nogil:
        """Add to the gradient, and leave the rows' weighted curvatures in `curvature`."""
        cdef Py_ssize_t k, predictors = self.likelihood.predictors
        cdef double* score = &self.score[0]
        self.likelihood.derivatives(rows, score, &self.curvature[0])
        if self.weights is not None:
            multiply(&self.curvature[0], &self.weights[block, 0, 0])
            for k in range(predictors + self.likelihood.parameters):
                multiply(score + k * BLOCK, &self.weights[block, 0, 0])
        self.add_transposed(block, score, gradient)
        for k in range(self.likelihood.parameters):
            gradient[self.coefficients + k] += total(score + (predictors + k) * BLOCK, rows.count)

    cdef double value(self, const double* point) noexcept nogil:
        cdef double result = 0
        cdef Py_ssize_t block
        for block in range(self.blocks):
            self.predict(block, point, 0, 1)
            result += self.block_total(block, self.view(block, point, 0))
        return result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(self.blocks):
            self.predict(block, point, 0, 1)
            self.add_block_gradient(block, self.view(block, point, 0), gradient)

    def values(self, const double[:, ::1] points):
        """The log likelihood at many points, with each block read from memory once."""
        result = np.zeros(points.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t block, m
        with nogil:
            for block in range(self.blocks):
                for m in range(points.shape[0]):
                    out[m] += self.block_total(block, visit(self, block, points, m))
        return result

    def gradients(self, const double[:, ::1] points):
        result = np.zeros((points.shape[0], points.shape[1]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t block, m
        with nogil:
            for block in range(self.blocks):
                for m in range(points.shape[0]):
                    self.add_block_gradient(block, visit(self, block, points, m), &out[m, 0])
        return result

    def expansion(self, const double[::1] point):
        """The value, the gradient, and the lower triangle of the curvature in the first run."""
        cdef Py_ssize_t width = self.runs[0].width
        gradient, curvature = np.zeros(point.shape[0]), np.zeros((width, width))
        cdef double[::1] slopes = gradient
        cdef double[:, ::1] gram = curvature
        cdef double value = 0
        cdef Py_ssize_t block
        with nogil:
            for block in range(self.blocks):
                self.predict(block, &point[0], 0, 1)
                value += self.block_total(block, self.view(block, &point[0], 0))
                self.add_block_gradient(block, self.view(block, &point[0], 0), &slopes[0])
                add_gram(&self.x[block, 0, 0], width, &self.curvature[0], &gram[0, 0])
        return value, gradient, curvature

    def derivatives(self, const double[::1] point, shift=0.0):
        """Each row's linear predictors, and its unweighted scores and first curvature.

        Those are taken with `shift` added to the linear predictors. The row is the last axis.
        """
        cdef Py_ssize_t block, k, predictors = self.likelihood.predictors
        cdef double[::1] shifts = np.zeros(predictors) + shift
        cdef Py_ssize_t scores = predictors + self.likelihood.parameters
        result = np.empty((predictors + scores + 1, self.blocks * BLOCK))
        cdef double[:, ::1] out = result
        with nogil:
            for block in range(self.blocks):
                self.predict(block, &point[0], 0, 1)
                for k in range(predictors):
                    copy_block(&out[k, block * BLOCK], &self.eta[k * BLOCK])
                for k in range(predictors * BLOCK):
                    self.eta[k] += shifts[k // BLOCK]
                self.likelihood.derivatives(
                    self.view(block, &point[0], 0), &self.score[0], &self.curvature[0]
                )
                for k in range(scores):
                    copy_block(&out[predictors + k, block * BLOCK], &self.score[k * BLOCK])
                copy_block(&out[predictors + scores, block * BLOCK], &self.curvature[0])
        result = result[:, :self.count]
        return result[:predictors], result[predictors:predictors + scores], result[len(result) - 1]

    def transposed_times(self, const double[:, :, ::1] by_row, Py_ssize_t size):
        """A vector like a point, from an array (block, linear predictor, row)."""
        result = np.zeros(size)
        cdef double[::1] out = result
        cdef Py_ssize_t block
        with nogil:
            for block in range(self.blocks):
                self.add_transposed(block, &by_row[block, 0, 0], &out[0])
        return result

    def pointwise(self, const double[:, ::1] points):
        """Each row's log likelihood, unweighted, as an array (point, row)."""
        result = np.empty((points.shape[0], self.count))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t block, m
        with nogil:
            for block in range(self.blocks):
                for m in range(points.shape[0]):
                    self.likelihood.values(visit(self, block, points, m), &out[m, block * BLOCK])
        return result

    def log_mean(self, const double[:, ::1] points):
        """The logarithm of each row's likelihood averaged over the points, as a running sum."""
        result = np.empty(self.blocks * BLOCK)
        cdef double[::1] out = result, value = workspace(BLOCK)
        cdef double largest[BLOCK]
        cdef double mass[BLOCK]
        cdef double ratio
        cdef Py_ssize_t block, m, i
        with nogil:
            for block in range(self.blocks):
                for i in range(BLOCK):
                    largest[i], mass[i] = -1e308, 0
                for m in range(points.shape[0]):
                    self.likelihood.values(visit(self, block, points, m), &value[0])
                    for i in range(BLOCK):
                        ratio = exp(-abs(value[i] - largest[i]))
                        mass[i] = mass[i] * ratio + 1 if value[i] > largest[i] else mass[i] + ratio
                        largest[i] = max(largest[i], value[i])
                for i in range(BLOCK):
                    ratio = mass[i] / points.shape[0]
                    out[block * BLOCK + i] = largest[i] + log(ratio) if ratio > 0 else -INFINITY
        return result[:self.count]


cdef inline RowBlock visit(
    RowSum rows, Py_ssize_t block, const double[:, ::1] points, Py_ssize_t m
) noexcept nogil:
    """The block at point m, where points are visited in order and predicted a batch at a time."""
    cdef Py_ssize_t left = points.shape[0] - m
    if m % BATCH == 0:
        rows.predict(block, &points[m, 0], points.shape[1], min(<Py_ssize_t> BATCH, left))
    return rows.view(block, &points[m, 0], m % BATCH)


cdef inline void multiply(double* values, const double* weights) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(BLOCK):
        values[i] *= weights[i]


cdef inline void copy_block(double* target, const double* source) noexcept nogil:
    memcpy(target, source, BLOCK * sizeof(double))


cdef inline void gather(
    double* eta, const double* point, const int* index, const double* multiplier
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(BLOCK):
        eta[i] += multiplier[i] * point[index[i]]
