"""Shares that follow Beta(a, b), where a / b = exp(eta) and a + b is the precision.

The distributional parameter is the logarithm of the precision.
"""

from libc.math cimport fabs, sqrt

from pmlcore._native.likelihoods.gamma cimport (
    SHIFT, Polygamma, Shape, climb, polygamma, read_shape, stirling,
)
from pmlcore._native.likelihoods.incomplete cimport lower_fraction, tail_from
from pmlcore._native.likelihoods.likelihood cimport Likelihood, RowBlock, repeat_first, scores_of
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log, log1p


cdef struct Shares:
    Shape precision
    double mean[BLOCK]
    double rest[BLOCK]  # 1 - mean


cdef inline void read_shares(Likelihood own, RowBlock rows, Shares* shares) noexcept nogil:
    cdef double odds, larger
    cdef Py_ssize_t i
    read_shape(own, rows, 0, &shares.precision)
    for i in range(rows.count):
        odds = exp(-fabs(rows.eta[i]))
        larger = 1 / (1 + odds)
        shares.mean[i] = larger if rows.eta[i] > 0 else odds * larger
        shares.rest[i] = odds * larger if rows.eta[i] > 0 else larger


cdef class Beta(Continuous):
    """y holds the share, and then log(y (1 - y)).

    The density is that of Beta(A, B) with A = a + SHIFT and B = b + SHIFT, times rational factors.
    By Stirling's series its large terms are A (log u - u + 1) and B (log v - v + 1), which do not
    cancel. u is y over the mean of Beta(A, B), and v is the same for 1 - y.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Shares shares
        cdef double scale[BLOCK]
        cdef double phi, a, b, larger, whole
        cdef Py_ssize_t i, distinct
        read_shares(self, rows, &shares)
        distinct = shares.precision.distinct
        for i in range(distinct):
            phi = shares.precision.values[i]
            whole, scale[i] = phi + 2 * SHIFT, 1 / climb(phi)
            value[i] = (
                shares.precision.logs[i] - log((phi + SHIFT) * climb(phi + SHIFT))
                + stirling(whole) + 0.5 * log(whole) - 0.9189385332046728
            )
        repeat_first(value, distinct, rows.count)
        repeat_first(scale, distinct, rows.count)
        for i in range(rows.count):  # mean * rest is larger^2 exp(-|eta|), which may underflow.
            phi, larger = shares.precision.values[i], max(shares.mean[i], shares.rest[i])
            a, b = phi * shares.mean[i], phi * shares.rest[i]
            value[i] += (
                log(climb(a) * scale[i] * climb(b) * larger * larger) - fabs(rows.eta[i])
                - (SHIFT + 0.5) * rows.y[BLOCK + i]
            )
        for i in range(rows.count):
            phi = shares.precision.values[i]
            value[i] += beta_side(phi * shares.mean[i] + SHIFT, (phi + 2 * SHIFT) * rows.y[i])
        for i in range(rows.count):
            phi = shares.precision.values[i]
            value[i] += beta_side(phi * shares.rest[i] + SHIFT, (phi + 2 * SHIFT) * (1 - rows.y[i]))

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Shares shares
        cdef Side first, second
        cdef double* in_precision = scores_of(self, score, 0)
        cdef double phi
        cdef Py_ssize_t i
        read_shares(self, rows, &shares)
        for i in range(shares.precision.distinct):
            phi = shares.precision.values[i]
            in_precision[i] = 1 + phi * (polygamma(phi).first - log1p(SHIFT / (phi + SHIFT)))
        repeat_first(in_precision, shares.precision.distinct, rows.count)
        for i in range(rows.count):
            phi = shares.precision.values[i]
            beta_scores(&first, i, phi * shares.mean[i], (phi + 2 * SHIFT) * rows.y[i])
        for i in range(rows.count):
            phi = shares.precision.values[i]
            beta_scores(&second, i, phi * shares.rest[i], (phi + 2 * SHIFT) * (1 - rows.y[i]))
        for i in range(rows.count):
            in_precision[i] += first.stretch[i] + second.stretch[i]
        through_logit(&shares, &first, &second, rows.count, score, curvature)

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Shares shares
        cdef Py_ssize_t i
        read_shares(self, rows, &shares)
        self.values(rows, value)
        for i in range(rows.count):
            if side[i] != 0:
                value[i] = beta_tail(rows, &shares, i, side[i], value[i] + rows.y[BLOCK + i])

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        """eta moves both shapes, so it too takes differences, over a small part of its noise."""
        cdef Shares shares
        cdef double eta[2 * BLOCK]
        cdef double step[BLOCK]
        cdef double logs[3][BLOCK]
        cdef Py_ssize_t i, k
        cdef RowBlock moved = rows
        read_shares(self, rows, &shares)
        self.derivatives(rows, score, curvature)
        self.difference(rows, side, 0, score)
        moved.eta = eta
        for i in range(rows.count):
            step[i] = 1e-3 / sqrt(1 + shares.precision.values[i] * shares.mean[i] * shares.rest[i])
            eta[BLOCK + i] = shares.precision.logs[i]
        for k in range(3):
            for i in range(rows.count):
                eta[i] = rows.eta[i] + (k - 1) * step[i]
            self.tails(moved, side, logs[k])
        for i in range(rows.count):
            if side[i] != 0:
                score[i] = (logs[2][i] - logs[0][i]) / (2 * step[i])
                curvature[i] = (2 * logs[1][i] - logs[0][i] - logs[2][i]) / (step[i] * step[i])

    cdef void lesser_sides(self, RowBlock rows, double* side) noexcept nogil:
        cdef Shares shares
        cdef Py_ssize_t i
        read_shares(self, rows, &shares)
        for i in range(rows.count):
            side[i] = 1 if rows.y[i] > shares.mean[i] else -1


cdef inline double beta_tail(
    RowBlock rows, const Shares* shares, Py_ssize_t i, double side, double log_density
) noexcept nogil:
    """The log tail, given the density of logit y. The upper one is the lower one of 1 - y.

    The fraction is that which is quicker, unless its shape is so small that the tail is all but 1.
    """
    cdef double phi = shares.precision.values[i], x = rows.y[i], eta = rows.eta[i]
    cdef double a = phi * shares.mean[i], b = phi * shares.rest[i]
    cdef bint is_high = x * (phi + 2) > a + 1
    if (b if is_high else a) < 1e-5:
        is_high = side > 0
    if is_high:
        a, b, x, eta = b, a, 1 - x, -eta
    cdef double log_a = log(phi * max(shares.mean[i], shares.rest[i])) + min(eta, 0.0)
    cdef double log_ratio = log(lower_fraction(a, b * x, x)) - log_a
    return min(tail_from(log_density, log_ratio, is_high == (side > 0)).log, 0.0)


cdef inline double beta_side(double shifted, double aim) noexcept nogil:
    """The terms in A and u, or in B and v. `aim` is their product."""
    cdef double u = aim * (1 / shifted), log_u = log(u)
    return shifted * (log_u - (u - 1)) - 0.5 * log_u - stirling(shifted)


# The log likelihood in a, or in b, is a smooth function plus `pole` times log a.
cdef struct Side:
    double pole[BLOCK]
    double slope[BLOCK]  # of the smooth function, less any part that both sides share
    double bend[BLOCK]  # minus its second derivative
    double stretch[BLOCK]  # this side's part of the score of the precision


cdef inline void beta_scores(Side* side, Py_ssize_t i, double a, double aim) noexcept nogil:
    cdef Polygamma psi = polygamma(a)
    cdef double u = aim * (1 / (a + SHIFT)), log_u = log(u)
    side.pole[i], side.slope[i], side.bend[i] = 1, log_u - psi.first, psi.second
    side.stretch[i] = a * (log_u - (u - 1) - psi.first) - SHIFT * (u - 1)


cdef inline void through_logit(
    const Shares* shares, const Side* first, const Side* second, Py_ssize_t count, double* score,
    double* curvature,
) noexcept nogil:
    """The chain rule, from a and b to eta."""
    cdef double mean, rest, rate, pull
    cdef Py_ssize_t i
    for i in range(count):
        mean, rest = shares.mean[i], shares.rest[i]
        rate = shares.precision.values[i] * mean * rest
        pull = rate * (first.slope[i] - second.slope[i])
        score[i] = pull + first.pole[i] * rest - second.pole[i] * mean
        curvature[i] = (
            (first.pole[i] + second.pole[i]) * mean * rest
            + rate * rate * (first.bend[i] + second.bend[i]) - (rest - mean) * pull
        )


cdef class BetaBinomial(Likelihood):
    """y holds the successes s, the failures f, and the logarithm of the binomial coefficient.

    The rest of the likelihood is (a)_s (b)_f / (a + b)_(s + f), in rising factorials. Each of
    those that is not empty is split as (a)_s = a (a + 1)_(s - 1), so that a may underflow.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Shares shares
        cdef const double* failures = rows.y + BLOCK
        cdef const double* phi = shares.precision.values
        cdef double s, f, eta, log_larger
        cdef Py_ssize_t i
        read_shares(self, rows, &shares)
        for i in range(rows.count):
            s, f, eta = min(rows.y[i], 1.0), min(failures[i], 1.0), rows.eta[i]
            log_larger = log(max(shares.mean[i], shares.rest[i]))
            value[i] = (
                rows.y[2 * BLOCK + i] + s * f * shares.precision.logs[i] + (s + f) * log_larger
                + (s * eta if eta < 0 else -f * eta)
            )
        for i in range(rows.count):
            value[i] += log_later_factors(rows.y[i], phi[i] * shares.mean[i])
        for i in range(rows.count):
            value[i] += log_later_factors(failures[i], phi[i] * shares.rest[i])
        for i in range(rows.count):
            value[i] -= log_later_factors(rows.y[i] + failures[i], phi[i])

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Shares shares
        cdef Side first, second, both
        cdef const double* failures = rows.y + BLOCK
        cdef const double* phi = shares.precision.values
        cdef double* in_precision = scores_of(self, score, 0)
        cdef Py_ssize_t i
        read_shares(self, rows, &shares)
        for i in range(rows.count):
            rising_scores(&first, i, rows.y[i], phi[i] * shares.mean[i])
        for i in range(rows.count):
            rising_scores(&second, i, failures[i], phi[i] * shares.rest[i])
        for i in range(rows.count):
            rising_scores(&both, i, rows.y[i] + failures[i], phi[i])
        for i in range(rows.count):
            in_precision[i] = first.stretch[i] + second.stretch[i] - both.stretch[i]
        through_logit(&shares, &first, &second, rows.count, score, curvature)


cdef inline double log_later_factors(double count, double a) noexcept nogil:
    """log (a + 1)_(count - 1), or 0 if there is no such factor."""
    cdef double steps = max(count - 1, 0.0), low = a + SHIFT, high = low + steps
    return (
        (low - 0.5) * log1p(steps * (1 / low)) + steps * (log(high) - 1)
        + (stirling(high) - stirling(low)) - log(climb(a + steps) / climb(a))
    )


cdef inline void rising_scores(Side* side, Py_ssize_t i, double count, double a) noexcept nogil:
    """The scores of log (a)_count. `stretch` leaves out the count, which the others cancel.

    That leaves minus the sum of j / (a + j) over j < count, which has a series where a is huge.
    """
    cdef double steps = max(count - 1, 0.0)
    cdef Polygamma low = polygamma(a), high = polygamma(a + steps)
    cdef double slope = log1p(steps * (1 / (a + SHIFT))) + (high.first - low.first)
    cdef double inverse = 1 / a, first = 0.5 * count * steps * inverse
    cdef double series = first * (inverse * ((2 * steps + 1) * (1 / 3.0) - first) - 1)
    side.pole[i], side.slope[i] = count - steps, slope
    side.bend[i] = steps / ((a + 0.5) * (a + steps + 0.5)) if a > 1e5 else low.second - high.second
    side.stretch[i] = series if count < 1e-4 * a else a * slope - steps
