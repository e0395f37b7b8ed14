"""The loops of the Poisson estimator: leverages, the expansion, and sampled rows' remainders."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_exponential

from pmlcore._native.algebra.products cimport combine
from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood
from pmlcore._native.likelihoods.rows cimport RowSum, Run
from pmlcore._native.simd cimport BLOCK, dot
from pmlcore._native.special cimport log1p
from pmlcore._native.task cimport bits_of, workspace
from pmlcore._native.variates.uniform cimport random_bits, uniform

cdef enum:
    QUEUE = 65536  # linear predictors that wait to be evaluated together

# The share of a step over which the scores are differenced.
cdef double NUDGE = 1e-3


def segments(const double[:, :, ::1] x, const double[::1] mean, const double[:, ::1] lower):
    """mean' row and the norm of lower @ row, for each row. `lower` is lower triangular."""
    result = np.zeros((2, x.shape[0] * BLOCK))
    cdef double[:, ::1] out = result
    cdef double[::1] parts = workspace(4 * BLOCK)
    cdef Py_ssize_t block, tile, count, m, i, columns = x.shape[1]
    cdef double* squares
    with nogil:
        for block in range(x.shape[0]):
            combine(&x[block, 0, 0], columns, &mean[0], 0, 1, &out[0, block * BLOCK], 0)
            squares = &out[1, block * BLOCK]
            for tile in range((columns + 3) // 4):
                count = min(4, columns - 4 * tile)
                combine(
                    &x[block, 0, 0], 4 * tile + count, &lower[4 * tile, 0], columns, count,
                    &parts[0], BLOCK,
                )
                for m in range(count):
                    for i in range(BLOCK):
                        squares[i] += parts[m * BLOCK + i] * parts[m * BLOCK + i]
            for i in range(BLOCK):
                squares[i] = sqrt(squares[i])
    return result


cdef class Quadratic(Density):
    """height + slope' step - step' curvature step / 2, where step = point - centre."""

    cdef double height
    cdef const double[::1] centre, slope
    cdef const double[:, ::1] curvature
    cdef double[::1] step

    def __init__(self, centre, height, slope, curvature):
        self.centre, self.height, self.slope, self.curvature = centre, height, slope, curvature
        self.step = workspace(len(centre))

    cdef double value(self, const double* point) noexcept nogil:
        cdef double result = 0
        cdef Py_ssize_t j
        self.move_to(point)
        for j in range(self.step.shape[0]):
            result += self.step[j] * (self.slope[j] - 0.5 * self.fall(j))
        return self.height + result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t j
        self.move_to(point)
        for j in range(self.step.shape[0]):
            gradient[j] += self.slope[j] - self.fall(j)

    cdef void move_to(self, const double* point) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.step.shape[0]):
            self.step[j] = point[j] - self.centre[j]

    cdef double fall(self, Py_ssize_t j) noexcept nogil:
        return dot(&self.curvature[j, 0], &self.step[0], self.step.shape[0])


cdef class Steps:
    """Steps away from a `centre`, as (step, position), and a table for drawing one by its size."""

    cdef const double[::1] centre, sizes, ends
    cdef const double[:, ::1] steps
    cdef const Py_ssize_t[::1] guide
    cdef double total

    def __init__(self, centre, steps, sizes):
        self.centre, self.steps, self.sizes = centre, steps, sizes
        ends = np.cumsum(sizes)
        self.total = ends[len(ends) - 1]
        self.ends = ends = ends / self.total
        self.guide = np.searchsorted(ends, np.arange(len(ends) + 1) / (len(ends) + 1.0))

    cdef Py_ssize_t draw(self, bitgen_t* rng) noexcept nogil:
        """By inversion with a guide table (Chen and Asau 1974)."""
        cdef double u = uniform(random_bits(rng))
        cdef Py_ssize_t j = self.guide[<Py_ssize_t> (u * self.guide.shape[0])]
        while self.ends[j] < u:
            j += 1
        return j


cdef class Subsample:
    """Row i is drawn for step j a Poisson number of times, with the mean rates[i] * sizes[j].

    Its remainder is what the second-order expansion at the centre leaves of its weighted log
    likelihood. Each draw multiplies the step's estimate by 1 + remainder / mean.
    """

    cdef RowSum rows
    cdef Likelihood likelihood
    cdef Steps steps
    cdef const double[::1] rates
    cdef double[::1] logs
    cdef double largest
    # The queue: each entry's row and step, and its linear predictors' centres and then shifts.
    cdef Py_ssize_t waiting
    cdef Py_ssize_t[::1] row, step, order, starts
    cdef double[:, ::1] predicted
    # Working space: one row and its predictors at the centre, and a block of entries.
    cdef double[::1] x, start, y, centre, shift, eta, parameter, score

    def __init__(self, RowSum rows, rates, Steps steps):
        self.rows, self.likelihood, self.rates, self.steps = rows, rows.likelihood, rates, steps
        cdef Py_ssize_t predictors = self.likelihood.predictors, count = steps.steps.shape[0]
        room = BLOCK + min(QUEUE // predictors, int(1.1 * steps.total * np.sum(rates)))
        self.row, self.step, self.order = np.empty((3, room), dtype=np.intp)
        self.starts, self.logs = np.empty(count + 1, dtype=np.intp), np.zeros(count)
        self.predicted = np.empty((room, 2 * predictors))
        self.x, self.y = workspace(rows.columns), workspace(rows.y.shape[1] * BLOCK)
        self.start = workspace(predictors)
        self.centre, self.shift, self.eta = [workspace(predictors * BLOCK) for _ in range(3)]
        self.parameter = workspace(self.likelihood.parameters + 1)
        self.score = workspace((predictors + self.likelihood.parameters) * BLOCK)

    def estimate(self, generator):
        """The logarithm of each step's product, and the largest |remainder| / mean that was met."""
        cdef bitgen_t* rng = bits_of(generator)
        cdef double gap = random_standard_exponential(rng) / self.steps.total
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.rows.count):
                gap -= self.rates[i]
                if gap >= 0:
                    continue
                self.load(i)
                while gap < 0:
                    self.enqueue(i, self.steps.draw(rng))
                    gap += random_standard_exponential(rng) / self.steps.total
            self.flush()
        return np.asarray(self.logs), self.largest

    cdef void load(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.rows.columns):
            self.x[k] = self.rows.x[i // BLOCK, k, i % BLOCK]
        self.predict(&self.steps.centre[0], &self.start[0])
        for k in range(0 if self.rows.offset is None else self.rows.offset.shape[1]):
            self.start[k] += self.rows.offset[i // BLOCK, k, i % BLOCK]

    cdef void predict(self, const double* point, double* eta) noexcept nogil:
        """The loaded row times a point's coefficients."""
        cdef Py_ssize_t k
        cdef Run run
        for k in range(self.likelihood.predictors):
            eta[k] = 0
        for k in range(self.rows.run_count):
            run = self.rows.runs[k]
            eta[run.predictor] += dot(&self.x[run.column], point + run.coefficient, run.width)

    cdef void enqueue(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t k, predictors = self.likelihood.predictors
        cdef double* out = &self.predicted[self.waiting, 0]
        for k in range(predictors):
            out[k] = self.start[k]
        self.predict(&self.steps.steps[j, 0], out + predictors)
        self.row[self.waiting], self.step[self.waiting] = i, j
        self.waiting += 1
        if self.waiting == self.row.shape[0]:
            self.flush()

    cdef void flush(self) noexcept nogil:
        """Evaluate the queue in blocks, whose entries must share the family's parameters."""
        cdef bint by_step = self.likelihood.parameters > 0
        cdef Py_ssize_t h, first = 0
        if by_step:
            self.sort_by_step()
        else:
            for h in range(self.waiting):
                self.order[h] = h
        for h in range(1, self.waiting + 1):
            if (
                h == self.waiting or h == first + BLOCK
                or (by_step and self.step[self.order[h]] != self.step[self.order[first]])
            ):
                self.multiply(&self.order[first], h - first)
                first = h
        self.waiting = 0

    cdef void sort_by_step(self) noexcept nogil:
        cdef Py_ssize_t h, j
        self.starts[:] = 0
        for h in range(self.waiting):
            self.starts[self.step[h] + 1] += 1
        for j in range(1, self.starts.shape[0]):
            self.starts[j] += self.starts[j - 1]
        for h in range(self.waiting):
            self.order[self.starts[self.step[h]]] = h
            self.starts[self.step[h]] += 1

    cdef void multiply(self, const Py_ssize_t* entries, Py_ssize_t count) noexcept nogil:
        """Take a block of entries into their steps' products."""
        cdef double ratio[BLOCK]
        cdef Py_ssize_t h, i, k, predictors = self.likelihood.predictors
        for h in range(count):
            i = self.row[entries[h]]
            for k in range(self.rows.y.shape[1]):
                self.y[k * BLOCK + h] = self.rows.y[i // BLOCK, k, i % BLOCK]
            for k in range(predictors):
                self.centre[k * BLOCK + h] = self.predicted[entries[h], k]
                self.shift[k * BLOCK + h] = self.predicted[entries[h], predictors + k]
        self.remainders(self.step[entries[0]], count, ratio)
        for h in range(count):
            i = self.row[entries[h]]
            ratio[h] /= self.rates[i] * self.steps.sizes[self.step[entries[h]]]
            if self.rows.weights is not None:
                ratio[h] *= self.rows.weights[i // BLOCK, 0, i % BLOCK]
            if not fabs(ratio[h]) <= self.largest:
                self.largest = fabs(ratio[h]) if ratio[h] == ratio[h] else INFINITY
        for h in range(count):
            ratio[h] = log1p(ratio[h]) if fabs(ratio[h]) < 1 else 0  # `largest` tells of it.
        for h in range(count):
            self.logs[self.step[entries[h]]] += ratio[h]

    cdef void remainders(self, Py_ssize_t j, Py_ssize_t count, double* out) noexcept nogil:
        """The block's unweighted remainders, where the family's parameters take step j."""
        cdef double value[BLOCK]
        cdef double curvature[BLOCK]
        cdef Py_ssize_t h
        self.likelihood.values(self.along(j, count, 1), out)
        self.likelihood.values(self.along(j, count, 0), value)
        for h in range(count):
            out[h] -= value[h]
        self.subtract_slope(j, count, 0, 1, out, curvature)
        if self.likelihood.predictors + self.likelihood.parameters == 1:
            for h in range(count):
                out[h] += 0.5 * curvature[h] * self.shift[h] * self.shift[h]
        else:
            self.subtract_slope(j, count, NUDGE, 0.25 / NUDGE, out, curvature)
            self.subtract_slope(j, count, -NUDGE, -0.25 / NUDGE, out, curvature)

    cdef void subtract_slope(
        self, Py_ssize_t j, Py_ssize_t count, double t, double factor, double* out,
        double* curvature,
    ) noexcept nogil:
        """out -= factor * the derivative along the step, at the share t of it."""
        cdef Py_ssize_t h, k, predictors = self.likelihood.predictors
        cdef double change
        self.likelihood.derivatives(self.along(j, count, t), &self.score[0], curvature)
        for k in range(predictors):
            for h in range(count):
                out[h] -= factor * self.shift[k * BLOCK + h] * self.score[k * BLOCK + h]
        for k in range(self.likelihood.parameters):
            change = factor * self.steps.steps[j, self.rows.coefficients + k]
            for h in range(count):
                out[h] -= change * self.score[(predictors + k) * BLOCK + h]

    cdef RowBlock along(self, Py_ssize_t j, Py_ssize_t count, double t) noexcept nogil:
        """The block at the share t of its steps."""
        cdef RowBlock block
        cdef Py_ssize_t h, k, first = self.rows.coefficients
        for k in range(self.likelihood.predictors):
            for h in range(k * BLOCK, k * BLOCK + count):
                self.eta[h] = self.centre[h] + t * self.shift[h]
        for k in range(self.likelihood.parameters):
            self.parameter[k] = self.steps.centre[first + k] + t * self.steps.steps[j, first + k]
        block.count, block.y, block.eta = count, &self.y[0], &self.eta[0]
        block.parameter = &self.parameter[0]
        return block
