"""Wrappers that give another likelihood zeros of their own, with the chance logistic(z).

z is the last of the parameters. y has the other likelihood's columns, and then a 1 for each zero.
"""

from libc.math cimport fabs

from pmlcore._native.likelihoods.factored cimport Factored
from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, read_parameter, repeat_first, scores_of,
)
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp


cdef struct Chance:
    double z[BLOCK]
    double odds[BLOCK]  # of the less likely side: exp(-|z|)


cdef class WithZeros(Factored):
    cdef Likelihood inner
    cdef Py_ssize_t last, flags

    def __init__(self, Likelihood inner, Py_ssize_t columns):
        self.inner, self.last, self.flags = inner, inner.parameters, columns * BLOCK
        self.parameters = inner.parameters + 1

    cdef void follow(self, Likelihood outer):
        Likelihood.follow(self, outer)
        self.inner.follow(outer)

    cdef void read(self, RowBlock rows, Chance* chance) noexcept nogil:
        cdef Py_ssize_t i, distinct = read_parameter(self, rows, self.last, chance.z)
        for i in range(distinct):
            chance.odds[i] = exp(-fabs(chance.z[i]))
        repeat_first(chance.odds, distinct, rows.count)

    cdef double* inner_scores(self, double* score, Py_ssize_t k) noexcept nogil:
        """The column for eta, and then for each of the other likelihood's parameters."""
        return scores_of(self, score, k - 1) if k else score


cdef inline double logistic(double z, double odds) noexcept nogil:
    """1 / (1 + exp(-z)), given that `odds` is exp(-|z|)."""
    return (1 if z > 0 else odds) / (1 + odds)


cdef class ZeroInflated(WithZeros):
    """A structural zero, or else a count that may be 0 too (Lambert 1992)."""

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        cdef Chance chance
        cdef const double* is_zero = rows.y + self.flags
        cdef double z, f
        cdef Py_ssize_t i
        self.read(rows, &chance)
        self.inner.values(rows, exponent)
        for i in range(rows.count):
            z, f = chance.z[i], exponent[i]
            factor[i] = (1 + is_zero[i] * exp(-fabs(z - f))) / (1 + chance.odds[i])
            exponent[i] = (z if is_zero[i] * (z - f) > 0 else f) - max(z, 0.0)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Chance chance
        cdef const double* is_zero = rows.y + self.flags
        cdef double* column = scores_of(self, score, self.last)
        cdef double counted[BLOCK]  # the chance that the row is no structural zero
        cdef double gap, odds, structural
        cdef Py_ssize_t i, k
        self.read(rows, &chance)
        self.inner.values(rows, counted)
        self.inner.derivatives(rows, score, curvature)
        for i in range(rows.count):
            gap = chance.z[i] - counted[i]
            odds = exp(-fabs(gap))
            structural = is_zero[i] * logistic(gap, odds)
            counted[i] = logistic(-gap, odds) if is_zero[i] != 0 else 1
            column[i] = structural - logistic(chance.z[i], chance.odds[i])
            curvature[i] = counted[i] * curvature[i] - counted[i] * score[i] * score[i] * structural
        for k in range(1 + self.last):
            column = self.inner_scores(score, k)
            for i in range(rows.count):
                column[i] *= counted[i]


cdef class Hurdle(WithZeros):
    """A zero, or else a value from a likelihood that has none (Cragg 1971)."""

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        cdef Chance chance
        cdef const double* is_zero = rows.y + self.flags
        cdef Py_ssize_t i
        self.read(rows, &chance)
        self.inner.values(rows, exponent)
        for i in range(rows.count):
            factor[i] = 1 / (1 + chance.odds[i])
            exponent[i] = (chance.z[i] if is_zero[i] != 0 else exponent[i]) - max(chance.z[i], 0.0)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Chance chance
        cdef const double* is_zero = rows.y + self.flags
        cdef double* column = scores_of(self, score, self.last)
        cdef double side
        cdef Py_ssize_t i, k
        self.read(rows, &chance)
        self.inner.derivatives(rows, score, curvature)
        for i in range(rows.count):
            side = 2 * is_zero[i] - 1
            column[i] = side * logistic(-side * chance.z[i], chance.odds[i])
            curvature[i] = 0 if is_zero[i] != 0 else curvature[i]
        for k in range(1 + self.last):
            column = self.inner_scores(score, k)
            for i in range(rows.count):
                column[i] = 0 if is_zero[i] != 0 else column[i]
