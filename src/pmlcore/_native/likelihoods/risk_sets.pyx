"""Cox's (1972) partial likelihood, with Efron's (1977) rule for ties.

A walk goes back in time, and each step adds a row's risk exp(eta) to a running sum, or takes it out
again where the row entered. Each event has a denominator, read from that sum.

With N the events' sum of eta and L that of their log denominators, the partial log likelihood is
N - L. It ignores a constant in eta. So that the intercept is determined, D (exp(m) - 1 - m) is
taken off, where D counts the events and the `level` m is (L - L at eta = 0) / D. A flat intercept
then integrates out exactly, and each row's score is that of a Poisson count.
"""

import numpy as np

from libc.math cimport NAN, expm1

from pmlcore._native.algebra.products cimport add_gram
from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport Likelihood, RowBlock
from pmlcore._native.likelihoods.rows cimport BATCH, RowSum
from pmlcore._native.simd cimport BLOCK, dot
from pmlcore._native.special cimport exp, log
from pmlcore._native.task cimport workspace

cdef double BOUND = 150  # A linear predictor is held within this, so that no sum overflows.
FAR = BOUND


cdef class Partial(Likelihood):
    """One linear predictor, and no likelihood for a row by itself."""

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(rows.count):
            value[i] = NAN


cdef class Walk:
    """Step i multiplies the sum by keeps[i], and adds the risk of rows[i] times signs[i].

    `weights` and `events` are those of the steps' rows, and all five fill whole blocks. Denominator
    t counts shares[t] times, and is the sum `after` its time's events, less fractions[t] of what
    they added since `before`. The `reference` is L at eta = 0.
    """

    cdef const int[::1] rows, after, before
    cdef const double[::1] keeps, signs, weights, events, fractions, shares
    cdef double total, reference
    cdef bint removes

    def __init__(self, *, rows, keeps, signs, weights, events, after, before, fractions, shares):
        self.rows, self.keeps, self.signs, self.weights = rows, keeps, signs, signs * weights
        self.events, self.after, self.before = events, after, before
        self.fractions, self.shares = fractions, shares
        self.total, self.removes = shares.sum(), signs.min() < 0
        cdef double[::1] ones = np.ones(rows.max() + 1), sums = np.empty(len(rows))
        cdef double[::1] denominators = np.empty(len(shares))
        self.reference = self.forward(&ones[0], &sums[0], &denominators[0])

    cdef double forward(self, const double* risk, double* sums, double* found) noexcept nogil:
        """L, from the rows' risks. It leaves the steps' `sums`, and the denominators in `found`."""
        cdef Py_ssize_t i, t, count = self.shares.shape[0]
        cdef double result = 0
        for i in range(self.rows.shape[0]):
            sums[i] = self.weights[i] * risk[self.rows[i]]
        if self.removes:
            accumulate(sums, &self.keeps[0], self.rows.shape[0], True)
        else:
            accumulate(sums, &self.keeps[0], self.rows.shape[0], False)
        for t in range(count):
            found[t] = denominator(sums[self.after[t]], sums[self.before[t]], self.fractions[t])
        for t in range((count + BLOCK - 1) // BLOCK):
            i = t * BLOCK
            result += log_total(found + i, &self.shares[i], min(<Py_ssize_t> BLOCK, count - i))
        return result

    cdef void backward(self, const double* found, double* sums, double* hazard) noexcept nogil:
        """Add to each row the baseline hazard of its time at risk. `sums` is working space."""
        cdef Py_ssize_t i, t
        cdef double rise, running = 0
        for i in range(self.rows.shape[0]):
            sums[i] = 0
        for t in range(self.shares.shape[0]):
            rise = self.shares[t] / found[t]
            sums[self.after[t]] += (1 - self.fractions[t]) * rise
            sums[self.before[t]] += self.fractions[t] * rise
        for i in range(self.rows.shape[0] - 1, -1, -1):
            running += sums[i]
            hazard[self.rows[i]] += self.signs[i] * running
            running *= self.keeps[i]

    cdef double level(self, double logs) noexcept nogil:
        return (logs - self.reference) / self.total

    cdef double value(self, double numerator, double logs) noexcept nogil:
        return numerator - self.reference - self.total * expm1(self.level(logs))

    def running_sums(self, double[:, ::1] steps, bint backwards):
        """Replace an array (step, column) by its running sums, or by the transpose of that map."""
        cdef Py_ssize_t i, j, here, last, count = steps.shape[0]
        with nogil:
            for i in range(1, count):
                here = count - 1 - i if backwards else i
                last = here + 1 if backwards else here - 1
                for j in range(steps.shape[1] if self.keeps[max(here, last)] else 0):
                    steps[here, j] += steps[last, j]

    def values(self, RowSum ordered, const double[:, ::1] points):
        """The log likelihood at many points. `ordered` has a row for each step."""
        totals = np.zeros((2, points.shape[0]))
        cdef double[:, ::1] out = totals
        scan(self, ordered, points, None, None, out)
        return np.array([self.value(out[0, m], out[1, m]) for m in range(points.shape[0])])

    def hazards(self, RowSum ordered, const double[:, ::1] points, pieces, shares):
        """The sums of `shares` over denominators within their `pieces`, as (point, piece)."""
        totals = np.zeros((points.shape[0], pieces.max() + 1))
        scan(self, ordered, points, pieces, shares, totals)
        return totals


cdef inline double advance(double running, double keep, double risk, bint removes) noexcept nogil:
    """Rounding must not take the sum below zero."""
    return max(running * keep + risk, 0.0) if removes else running * keep + risk


cdef inline void accumulate(
    double* sums, const double* keeps, Py_ssize_t count, bint removes
) noexcept nogil:
    cdef double running = 0
    cdef Py_ssize_t i
    for i in range(count):
        running = sums[i] = advance(running, keeps[i], sums[i], removes)


cdef inline double denominator(double after, double before, double fraction) noexcept nogil:
    return after - fraction * (after - before) + 1e-300


cdef inline double held(double eta) noexcept nogil:
    return min(max(eta, -BOUND), BOUND)


cdef inline double log_total(const double* x, const double* shares, Py_ssize_t n) noexcept nogil:
    cdef double logs[BLOCK]
    cdef Py_ssize_t t
    for t in range(n):
        logs[t] = log(x[t])
    return dot(logs, shares, n)


# The running sums of some points over a block of steps, after one from an earlier block.
ctypedef double[BATCH][1 + BLOCK] Sums


cdef inline void add_steps(
    Walk walk, Py_ssize_t start, const double* risk, double* running, Sums sums, bint removes
) noexcept nogil:
    cdef double own[BATCH]
    cdef const double* keeps = &walk.keeps[start]
    cdef Py_ssize_t i, m
    for m in range(BATCH):
        own[m] = running[m]
    for i in range(BLOCK):
        for m in range(BATCH):
            own[m] = advance(own[m], keeps[i], risk[m * BLOCK + i], removes)
            sums[m][1 + i] = own[m]
    for m in range(BATCH):
        running[m] = own[m]


cdef inline void read_denominators(
    Walk walk, Py_ssize_t start, Py_ssize_t first, Py_ssize_t count, const double* sums, double* out
) noexcept nogil:
    cdef const int* after = &walk.after[first]
    cdef const int* before = &walk.before[first]
    cdef const double* fractions = &walk.fractions[first]
    cdef int skipped = start - 1
    cdef Py_ssize_t t
    for t in range(count):
        out[t] = denominator(
            sums[after[t] - skipped], sums[max(before[t] - skipped, 0)], fractions[t]
        )


cdef scan(
    Walk walk, RowSum rows, const double[:, ::1] points, const int[::1] pieces,
    const double[::1] shares, double[:, ::1] out,
):
    """Walk with many points, so that each block is read from memory once.

    Without `pieces`, the two rows of `out` get N and L.
    """
    cdef Py_ssize_t block, batch, m, i, t, at, start, first, count, last = 0
    cdef Py_ssize_t total = points.shape[0], batches = (total + BATCH - 1) // BATCH
    cdef double[::1] running = workspace(batches * BATCH), earlier = workspace(batches * BATCH)
    cdef double risk[BATCH * BLOCK]
    cdef double found[BLOCK]
    cdef double* eta = &rows.eta[0]
    cdef Sums sums
    with nogil:
        for block in range(rows.blocks):
            start, first = block * BLOCK, last
            while last < walk.after.shape[0] and walk.after[last] < start + BLOCK:
                last += 1
            for batch in range(batches):
                at = batch * BATCH
                rows.predict(block, &points[at, 0], points.shape[1], min(BATCH, total - at))
                for m in range(BATCH):
                    for i in range(BLOCK):
                        eta[m * BLOCK + i] = held(eta[m * BLOCK + i])
                        risk[m * BLOCK + i] = walk.weights[start + i] * exp(eta[m * BLOCK + i])
                if walk.removes:
                    add_steps(walk, start, risk, &running[at], sums, True)
                else:
                    add_steps(walk, start, risk, &running[at], sums, False)
                for m in range(min(BATCH, total - at)):
                    sums[m][0], t = earlier[at + m], first
                    if pieces is None:
                        out[0, at + m] += dot(eta + m * BLOCK, &walk.events[start], BLOCK)
                    while t < last:
                        count = min(<Py_ssize_t> BLOCK, last - t)
                        read_denominators(walk, start, t, count, sums[m], found)
                        if pieces is None:
                            out[1, at + m] += log_total(found, &walk.shares[t], count)
                        else:
                            add_rises(&out[at + m, 0], &pieces[t], &shares[t], found, count)
                        t += count
                    if last < walk.before.shape[0] and start <= walk.before[last] < start + BLOCK:
                        earlier[at + m] = sums[m][1 + walk.before[last] - start]


cdef inline void add_rises(
    double* out, const int* pieces, const double* shares, double* found, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        found[t] = 1 / found[t]
    if pieces[0] == pieces[count - 1]:
        out[pieces[0]] += dot(shares, found, count)
    else:
        for t in range(count):
            out[pieces[t]] += shares[t] * found[t]


cdef class RiskSum(RowSum):
    """The partial likelihood of rows in their own order. The first column of y marks the events."""

    cdef Walk walk
    cdef double[::1] every_eta, risk, expected, sums, found
    cdef double level

    def __init__(self, Walk walk, *rows):
        super().__init__(*rows)
        self.walk = walk
        self.every_eta, self.risk, self.expected = np.empty((3, self.blocks * BLOCK))
        self.sums, self.found = np.empty(walk.rows.shape[0]), np.empty(walk.shares.shape[0])

    cdef const double* load(self, const double* point, double shift) noexcept nogil:
        cdef Py_ssize_t block, i
        for block in range(self.blocks):
            self.predict(block, point, 0, 1)
            for i in range(BLOCK):
                self.every_eta[block * BLOCK + i] = self.eta[i] + shift
        return &self.every_eta[0]

    cdef double forward(self, const double* eta) noexcept nogil:
        cdef double own[BLOCK]
        cdef double numerator = 0
        cdef Py_ssize_t block, i
        for block in range(self.blocks):
            for i in range(BLOCK):
                own[i] = held(eta[block * BLOCK + i])
                self.risk[block * BLOCK + i] = exp(own[i])
            self.weigh(block, own)
            numerator += dot(own, &self.y[block, 0, 0], BLOCK)
        cdef double logs = self.walk.forward(&self.risk[0], &self.sums[0], &self.found[0])
        self.level = self.walk.level(logs)
        return self.walk.value(numerator, logs)

    cdef void backward(self) noexcept nogil:
        """Find the events that are `expected` of each row, at the eta of the last `forward`."""
        cdef double scale = exp(held(self.level))
        cdef Py_ssize_t i
        for i in range(self.expected.shape[0]):
            self.expected[i] = 0
        self.walk.backward(&self.found[0], &self.sums[0], &self.expected[0])
        for i in range(self.expected.shape[0]):
            self.expected[i] = scale * self.risk[i] * max(self.expected[i], 0.0)

    cdef void weigh(self, Py_ssize_t block, double* by_row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(0 if self.weights is None else BLOCK):
            by_row[i] *= self.weights[block, 0, i]

    cdef void block_scores(self, Py_ssize_t block, double* score) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(BLOCK):
            score[i] = self.y[block, 0, i] - self.expected[block * BLOCK + i]
        self.weigh(block, score)

    cdef double score_rows(
        self, const double* point, const double* eta, double* score
    ) noexcept nogil:
        cdef double result = self.forward(eta)
        cdef Py_ssize_t block
        self.backward()
        for block in range(self.blocks):
            self.block_scores(block, score + block * BLOCK)
        return result

    cdef double value(self, const double* point) noexcept nogil:
        return self.forward(self.load(point, 0))

    cdef double expand(self, const double* point, double* gradient) noexcept nogil:
        cdef double result = self.value(point)
        cdef Py_ssize_t block
        self.backward()
        for block in range(self.blocks):
            self.block_scores(block, &self.score[0])
            self.add_transposed(block, &self.score[0], gradient)
        return result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        self.expand(point, gradient)

    def values(self, points):
        return Density.values(self, points)

    def gradients(self, points):
        return Density.gradients(self, points)

    def expansion(self, const double[::1] point):
        """As in `RowSum`, with the curvature that a known baseline hazard would give."""
        gradient, curvature = np.zeros(point.shape[0]), np.zeros((self.columns, self.columns))
        cdef double[::1] slopes = gradient
        cdef double[:, ::1] gram = curvature
        cdef double value
        cdef Py_ssize_t block
        with nogil:
            value = self.expand(&point[0], &slopes[0])
            for block in range(self.blocks):
                self.weigh(block, &self.expected[block * BLOCK])
                add_gram(
                    &self.x[block, 0, 0], self.columns, &self.expected[block * BLOCK], &gram[0, 0]
                )
        return value, gradient, curvature

    def derivatives(self, const double[::1] point, shift=0.0):
        cdef double moved = np.sum(shift)
        with nogil:
            self.forward(self.load(&point[0], moved))
            self.backward()
        eta, expected = np.array([self.every_eta, self.expected])[:, :self.count]
        scores = np.asarray(self.y)[:, 0].ravel()[:self.count] - expected
        return eta[None] - moved, scores[None], expected

    def risks(self, const double[::1] point):
        """The rows' unweighted risks, the denominators and the level."""
        with nogil:
            self.value(&point[0])
        return np.array(self.risk[:self.count]), np.array(self.found), self.level
