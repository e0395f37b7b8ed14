"""Counts. The last column of y holds the part of the log likelihood that no parameter changes."""

from libc.math cimport fabs

from pmlcore._native.likelihoods.gamma cimport Shape, digamma_step, log_rising, read_shape
from pmlcore._native.likelihoods.likelihood cimport MOST_DECLARED, RowBlock, Likelihood, scores_of
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport complement, exp, log, log1p


cdef class Count(Likelihood):
    """A count's likelihood, which finds each row's log chance of a 0 along with its value."""

    cdef void values_and_zero(self, RowBlock rows, double* value, double* zero) noexcept nogil:
        pass

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double zero[BLOCK]
        self.values_and_zero(rows, value, zero)


cdef class Poisson(Count):
    """y ~ Poisson(exp(eta))."""

    cdef void values_and_zero(self, RowBlock rows, double* value, double* zero) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(rows.count):
            zero[i] = -exp(min(rows.eta[i], 600.0))
            value[i] = rows.y[i] * rows.eta[i] + zero[i] + rows.y[BLOCK + i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double mean
        cdef Py_ssize_t i
        for i in range(rows.count):
            mean = exp(min(rows.eta[i], 600.0))
            score[i], curvature[i] = rows.y[i] - mean, mean


cdef class NegativeBinomial(Count):
    """Mean exp(eta) and variance mean + mean^2 / r, with log r as the distributional parameter.

    Every formula is in the log odds t = eta - log r.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values_and_zero(self, RowBlock rows, double* value, double* zero) noexcept nogil:
        cdef Shape shape
        cdef double y, t, log_r, rest
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        gamma_terms(rows, &shape, False, value)
        for i in range(rows.count):
            y, log_r = rows.y[i], shape.logs[i]
            t = rows.eta[i] - log_r
            rest = log1p(exp(-fabs(t)))
            zero[i] = -shape.values[i] * (max(t, 0.0) + rest)
            value[i] += rows.y[BLOCK + i] + y * (min(log_r, rows.eta[i]) - rest) + zero[i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Shape shape
        cdef double* in_shape = scores_of(self, score, 0)
        cdef double r, t, odds, larger, pull
        cdef double step[BLOCK]
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        gamma_terms(rows, &shape, True, step)
        for i in range(rows.count):
            r, t = shape.values[i], rows.eta[i] - shape.logs[i]
            odds = exp(-fabs(t))
            larger = 1 / (1 + odds)
            pull = larger * (rows.y[i] * odds - r if t > 0 else rows.y[i] - r * odds)
            score[i] = pull
            in_shape[i] = r * (step[i] - (t if t > 0 else 0) - log1p(odds)) - pull
            curvature[i] = (rows.y[i] + r) * odds * larger * larger


cdef void gamma_terms(RowBlock rows, const Shape* shape, bint slopes, double* out) noexcept nogil:
    """`log_rising` of each count, or `digamma_step`. With one shape, small counts share a table."""
    cdef int place[BLOCK]
    cdef double table[BLOCK]
    cdef int i, largest = 0, count = rows.count
    for i in range(count):
        place[i] = <int> min(rows.y[i], <double> BLOCK)
        largest = max(largest, place[i])
    cdef bint small = shape.distinct == 1 and (largest | 7) < count
    if small:
        count = (largest | 7) + 1  # whole vectors
    for i in range(count):
        table[i] = i if small else rows.y[i]
    if slopes:
        for i in range(count):
            table[i] = digamma_step(table[i], shape.values[i])
    else:
        for i in range(count):
            table[i] = log_rising(table[i], shape.values[i])
    if small:
        table[0] = 0
        for i in range(rows.count):
            out[i] = table[place[i]]
    else:
        for i in range(rows.count):
            out[i] = table[i] if place[i] else 0


cdef class Truncated(Likelihood):
    """A count, given that it is not 0."""

    cdef Count count
    cdef double zeros[2 * BLOCK]  # a block of them, as a count's columns

    def __init__(self, Count count):
        self.count, self.parameters = count, count.parameters

    cdef void follow(self, Likelihood outer):
        Likelihood.follow(self, outer)
        self.count.follow(outer)

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double log_zero[BLOCK]
        cdef Py_ssize_t i
        self.count.values_and_zero(rows, value, log_zero)
        for i in range(rows.count):
            value[i] -= log(complement(log_zero[i]))

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double odds[BLOCK]  # of a zero
        cdef double zero_score[(1 + MOST_DECLARED) * BLOCK]
        cdef double zero_curvature[BLOCK]
        cdef double pull
        cdef Py_ssize_t i, k, start
        self.count.derivatives(rows, score, curvature)
        self.count.derivatives(showing(rows, self.zeros), zero_score, zero_curvature)
        self.count.values(showing(rows, self.zeros), odds)
        for i in range(rows.count):
            odds[i] = exp(odds[i]) / complement(odds[i])
            pull = odds[i] * zero_score[i]
            curvature[i] += odds[i] * zero_curvature[i] - pull * (zero_score[i] + pull)
        for k in range(1 + self.count.parameters):
            start = BLOCK * self.places[k - 1] if k else 0
            for i in range(start, start + rows.count):
                score[i] += odds[i - start] * zero_score[i]


cdef class Binomial(Likelihood):
    """Any binary likelihood over several trials. y holds the successes, and then the failures."""

    cdef Likelihood trial
    cdef double ones[BLOCK]
    cdef double zeros[BLOCK]

    def __init__(self, Likelihood trial):
        self.trial = trial
        for i in range(BLOCK):
            self.ones[i], self.zeros[i] = 1, 0

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double failure[BLOCK]
        cdef Py_ssize_t i
        self.trial.values(showing(rows, self.ones), value)
        self.trial.values(showing(rows, self.zeros), failure)
        add_up(rows, value, failure)
        for i in range(rows.count):
            value[i] += rows.y[2 * BLOCK + i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double failure_score[BLOCK]
        cdef double failure_curvature[BLOCK]
        self.trial.derivatives(showing(rows, self.ones), score, curvature)
        self.trial.derivatives(showing(rows, self.zeros), failure_score, failure_curvature)
        add_up(rows, score, failure_score)
        add_up(rows, curvature, failure_curvature)


cdef inline RowBlock showing(RowBlock rows, const double* y) noexcept nogil:
    rows.y = y
    return rows


cdef inline void add_up(RowBlock rows, double* success, const double* failure) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.count):
        success[i] = rows.y[i] * success[i] + rows.y[BLOCK + i] * failure[i]
