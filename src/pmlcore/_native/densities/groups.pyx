"""The terms that group effects add to a log posterior. Effects are found through index arrays."""

import numpy as np

from libc.math cimport INFINITY, M_PI, cosh, exp, lgamma, log, sqrt, tanh
from libc.string cimport memcmp, memcpy
from numpy.random cimport bitgen_t

from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.likelihoods.rows cimport BATCH, RowSum
from pmlcore._native.simd cimport BLOCK, LANES, add_multiple, load, store, vec
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.task cimport workspace


cdef class GroupedRows(RowSum):
    """Rows whose linear predictor also has, for each slot, value * point[index]."""

    def __init__(self, likelihood, count, x, y, weights, offset, index, values):
        super().__init__(likelihood, count, x, y, weights, offset)
        self.index, self.values_of_slots = index, values
        self.last_point, self.last_eta = np.full(index.max() + 1, np.nan), workspace(x[:, 0].size)

    cdef void predict(
        self, Py_ssize_t block, const double* points, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t m, slot
        RowSum.predict(self, block, points, stride, count)
        for m in range(count):
            for slot in range(self.index.shape[1]):
                gather(
                    &self.eta[m * BLOCK], points + m * stride, &self.index[block, slot, 0],
                    &self.values_of_slots[block, slot, 0],
                )

    cdef RowBlock remembered(self, Py_ssize_t block, const double* point, bint known) noexcept nogil:
        if not known:
            self.predict(block, point, 0, 1)
            memcpy(&self.last_eta[block * BLOCK], &self.eta[0], BLOCK * sizeof(double))
        cdef RowBlock rows = self.view(block, point, 0)
        rows.eta = &self.last_eta[block * BLOCK]
        return rows

    cdef bint revisits(self, const double* point) noexcept nogil:
        cdef size_t size = self.last_point.shape[0] * sizeof(double)
        cdef bint known = memcmp(&self.last_point[0], point, size) == 0
        memcpy(&self.last_point[0], point, size)
        return known

    cdef const double* predictors(self, const double* point) noexcept nogil:
        """Each row's linear predictor, which holds until another point is visited."""
        cdef bint known = self.revisits(point)
        cdef Py_ssize_t block
        for block in range(self.blocks):
            self.remembered(block, point, known)
        return &self.last_eta[0]

    cdef void add_by_level(
        self, const double* point, double sign, const int* codes, double* totals
    ) noexcept nogil:
        """Add each row's weighted log likelihood, times `sign`, to the total of its code."""
        cdef bint known = self.revisits(point)
        cdef double value[BLOCK]
        cdef Py_ssize_t block, i
        cdef RowBlock rows
        for block in range(self.blocks):
            rows = self.remembered(block, point, known)
            self.likelihood.values(rows, value)
            if self.weights is not None:
                for i in range(rows.count):
                    value[i] *= self.weights[block, 0, i]
            for i in range(rows.count):
                totals[codes[block * BLOCK + i]] += sign * value[i]

    cdef double value(self, const double* point) noexcept nogil:
        cdef bint known = self.revisits(point)
        cdef double result = 0
        cdef Py_ssize_t block
        for block in range(self.blocks):
            result += self.block_total(block, self.remembered(block, point, known))
        return result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef bint known = self.revisits(point)
        cdef Py_ssize_t block
        for block in range(self.blocks):
            self.add_block_gradient(block, self.remembered(block, point, known), gradient)

    cdef void add_block_gradient(
        self, Py_ssize_t block, RowBlock rows, double* gradient
    ) noexcept nogil:
        cdef const double* score = &self.score[0]
        cdef const double* value
        cdef const int* index
        cdef Py_ssize_t slot, i
        RowSum.add_block_gradient(self, block, rows, gradient)
        for slot in range(self.index.shape[1]):
            index, value = &self.index[block, slot, 0], &self.values_of_slots[block, slot, 0]
            for i in range(rows.count):
                gradient[index[i]] += value[i] * score[i]

    def values(self, const double[:, ::1] points):
        """Points are interleaved, so that one load finds a row's effect in a vector of them."""
        cdef Py_ssize_t count = points.shape[0], size = points.shape[1], block, m
        vectors = np.resize(points, ((count + LANES - 1) // LANES, LANES, size))
        cdef const double[:, :, ::1] interleaved = np.ascontiguousarray(vectors.mT)
        result = np.zeros(count)
        cdef double[::1] out = result, shifts = workspace(LANES * BLOCK)
        with nogil:
            for block in range(self.blocks):
                for m in range(count):
                    if m % LANES == 0:
                        gather_lanes(self, block, &interleaved[m // LANES, 0, 0], &shifts[0])
                    if m % BATCH == 0:
                        RowSum.predict(self, block, &points[m, 0], size, min(BATCH, count - m))
                    add_multiple(&self.eta[m % BATCH * BLOCK], 1, &shifts[m % LANES * BLOCK], BLOCK)
                    out[m] += self.block_total(block, self.view(block, &points[m, 0], m % BATCH))
        return result

    def row_scores(self, const double[::1] point, double shift=0):
        """Each row's linear predictor, and its unweighted score at `shift` from there."""
        result = np.empty((2, self.blocks * BLOCK))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t block, i
        with nogil:
            for block in range(self.blocks):
                self.predict(block, &point[0], 0, 1)
                for i in range(BLOCK):
                    out[0, block * BLOCK + i] = self.eta[i]
                    self.eta[i] += shift
                self.likelihood.derivatives(
                    self.view(block, &point[0], 0), &self.score[0], &self.curvature[0]
                )
                for i in range(BLOCK):
                    out[1, block * BLOCK + i] = self.score[i]
        return result[:, :self.count]


cdef inline void gather(
    double* eta, const double* point, const int* index, const double* value
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(BLOCK):
        eta[i] += value[i] * point[index[i]]


cdef inline void gather_lanes(
    GroupedRows rows, Py_ssize_t block, const double* interleaved, double* shifts
) noexcept nogil:
    """Write what the effects add to a block's predictors, for LANES points in turn."""
    cdef double by_row[BLOCK * LANES]
    cdef const double* value
    cdef const int* index
    cdef Py_ssize_t slot, i, m
    cdef vec effect
    for slot in range(rows.index.shape[1]):
        index, value = &rows.index[block, slot, 0], &rows.values_of_slots[block, slot, 0]
        for i in range(BLOCK):
            effect = value[i] * load(interleaved + <Py_ssize_t> index[i] * LANES)
            store(by_row + i * LANES, effect + load(by_row + i * LANES) if slot else effect)
    for i in range(BLOCK):
        for m in range(LANES):
            shifts[m * BLOCK + i] = by_row[i * LANES + m]


cdef class Effects(Density):
    """`levels` vectors of `width` effects from point[start], each N(0, Sigma), and Sigma's prior.

    Sigma is set from point[hyper] on: the log sds, and then row by row the inverse tanh of the
    partial correlations, under which every correlation matrix is equally likely (Lewandowski,
    Kurowicka and Joe 2009). The gradient is in the effects only.
    """

    def __init__(self, start, levels, width, hyper, Density sd_prior):
        self.start, self.levels, self.width, self.hyper = start, levels, width, hyper
        self.factor, self.precision, self.scatter = np.zeros((3, width, width))
        self.sd_prior, self.constant = sd_prior, -levels * width * log(2 * M_PI) / 2
        for j in range(width):  # A partial correlation in column j is Beta(a, a) on (-1, 1).
            a = (width - j) / 2.0
            self.constant -= (width - 1 - j) * (lgamma(0.5) + lgamma(a) - lgamma(a + 0.5))

    cdef double prepare(self, const double* point) noexcept nogil:
        """Find `precision`, and return all of the log density but the effects' quadratic form."""
        cdef const double* partial = point + self.hyper + self.width
        cdef double left, entry, narrowing, result = self.constant + self.sd_prior.value(point)
        cdef Py_ssize_t i, j, k
        for i in range(self.width):
            # Row i of Sigma's Cholesky factor, made into row i of its inverse as it goes.
            left = exp(point[self.hyper + i])
            for j in range(i):
                self.factor[i, j] = 0
                entry, narrowing = left * tanh(partial[0]), cosh(partial[0])
                for k in range(j + 1):
                    self.factor[i, k] -= entry * self.factor[j, k]
                result -= (self.width - j) * log(narrowing)
                left, partial = left / narrowing, partial + 1
            self.factor[i, i] = 1
            for k in range(i + 1):
                self.factor[i, k] /= left
            result -= self.levels * log(left)
        for i in range(self.width):
            for j in range(self.width):
                self.precision[i, j] = 0
                for k in range(max(i, j), self.width):
                    self.precision[i, j] += self.factor[k, i] * self.factor[k, j]
        return result

    cdef void find_scatter(self, const double* point) noexcept nogil:
        cdef const double* u = point + self.start
        cdef Py_ssize_t i, j, level
        cdef double total
        for i in range(self.width):
            for j in range(i + 1):
                total = 0
                for level in range(self.levels):
                    total += u[level * self.width + i] * u[level * self.width + j]
                self.scatter[i, j] = self.scatter[j, i] = total

    cdef double given_scatter(self, const double* point) noexcept nogil:
        cdef double result = self.prepare(point)
        cdef Py_ssize_t i, j
        for i in range(self.width):
            for j in range(self.width):
                result -= 0.5 * self.precision[i, j] * self.scatter[i, j]
        return result

    cdef double value(self, const double* point) noexcept nogil:
        self.find_scatter(point)
        return self.given_scatter(point)

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t i, j, level, first
        self.prepare(point)
        for i in range(self.width):
            for j in range(self.width):
                for level in range(self.levels):
                    first = self.start + level * self.width
                    gradient[first + i] -= self.precision[i, j] * point[first + j]

    cdef double update_centred(self, bitgen_t* rng, double* point) noexcept nogil:
        """Update Sigma given the effects, which needs no rows. Return the log density's gain."""
        cdef double before = self.value(point), current = before
        self.point = point
        for self.moving in range(self.hyper, self.hyper + self.width * (self.width + 1) // 2):
            slice_step(
                rng, centred_height, <void*> self, point[self.moving], &current,
                3 / sqrt(self.levels),
            )
        return current - before


cdef double centred_height(void* effects, double x) noexcept nogil:
    (<Effects> effects).point[(<Effects> effects).moving] = x
    return (<Effects> effects).given_scatter((<Effects> effects).point)


cdef class Nearest(Density):
    """0 where point[positions] is nearer to centres[own] than to the others, and elsewhere -inf."""

    cdef const Py_ssize_t[::1] positions
    cdef const double[:, ::1] centres
    cdef Py_ssize_t own

    def __init__(self, positions, centres, own):
        self.positions, self.centres, self.own = positions, centres, own

    cdef double value(self, const double* point) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef double x, lead
        for k in range(self.centres.shape[0]):
            lead = 0
            for j in range(self.positions.shape[0]):
                x = point[self.positions[j]]
                lead += (x - self.centres[k, j]) ** 2 - (x - self.centres[self.own, j]) ** 2
            if lead < 0:
                return -INFINITY
        return 0
