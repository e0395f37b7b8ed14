"""Gamma amounts. The kernel is given log y, and its density is that of y itself."""

from libc.math cimport fabs

from pmlcore._native.likelihoods.gamma cimport SHIFT, Shape, climb, polygamma, read_shape, stirling
from pmlcore._native.likelihoods.incomplete cimport (
    Tail, lower_fraction, tail_from, upper_fraction, upper_series,
)
from pmlcore._native.likelihoods.likelihood cimport RowBlock, repeat_first, scores_of
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log, log1p


cdef class Gamma(Continuous):
    """Mean exp(eta) and variance mean^2 / k, with log k as the distributional parameter.

    With t = log y - eta, the log density is `gamma_constant(k)` - k (exp(t) - 1 - t) - log y.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Shape shape
        cdef double t
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        for i in range(shape.distinct):
            value[i] = gamma_constant(shape.values[i], shape.logs[i])
        repeat_first(value, shape.distinct, rows.count)
        for i in range(rows.count):
            t = min(rows.y[i] - rows.eta[i], 600.0)
            value[i] -= shape.values[i] * above_tangent(t, exp(t)) + rows.y[i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Shape shape
        cdef double* in_shape = scores_of(self, score, 0)
        cdef double k, t, ratio, excess
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        for i in range(shape.distinct):
            k = shape.values[i]
            in_shape[i] = 1 - k * (polygamma(k).first + log1p(SHIFT / k))
        repeat_first(in_shape, shape.distinct, rows.count)
        for i in range(rows.count):
            k, t = shape.values[i], min(rows.y[i] - rows.eta[i], 600.0)
            ratio = exp(t)
            excess = above_tangent(t, ratio)
            score[i], curvature[i] = k * (t + excess if t > -1 else ratio - 1), k * ratio
            in_shape[i] -= k * excess

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Shape shape
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        self.values(rows, value)
        for i in range(rows.count):
            if side[i] != 0:
                value[i] = gamma_tail(rows, i, side[i], shape.values[i], value[i]).log

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        cdef Shape shape
        cdef double density[BLOCK]
        cdef double pull
        cdef Py_ssize_t i
        read_shape(self, rows, 0, &shape)
        self.values(rows, density)
        self.derivatives(rows, score, curvature)
        self.difference(rows, side, 0, score)
        for i in range(rows.count):
            if side[i] != 0:
                pull = side[i] * gamma_tail(rows, i, side[i], shape.values[i], density[i]).hazard
                score[i], curvature[i] = pull, max(pull * (pull - score[i]), 0.0)


cdef inline Tail gamma_tail(
    RowBlock rows, Py_ssize_t i, double side, double k, double log_density
) noexcept nogil:
    """Row i's tail on one side, given the log density of y. The hazard is that of log y."""
    cdef double t = min(rows.y[i] - rows.eta[i], 600.0), x = k * exp(t)
    log_density += rows.y[i]
    if x > k + 1:
        return tail_from(log_density, log(upper_fraction(k, x)), side > 0)
    if k < 1e-3 and k * t > -1:
        return tail_from(log_density, log(upper_series(k, log(k) + t)), side > 0)
    return tail_from(log_density, log(lower_fraction(k, x, 0) / k), side < 0)


cdef inline double gamma_constant(double k, double log_k) noexcept nogil:
    """k log k - k - log Gamma(k), whose terms would cancel where k is huge."""
    return (
        log_k + log(climb(k)) - (SHIFT - 0.5) * log(k + SHIFT) - k * log1p(SHIFT / k)
        - stirling(k + SHIFT) + (SHIFT - 0.9189385332046728)
    )


cdef inline double above_tangent(double t, double exp_t) noexcept nogil:
    """exp(t) - 1 - t, by its series where the difference would cancel."""
    cdef double rest = 1 / 24.0 + t * (1 / 120.0 + t * (1 / 720.0))
    return t * t * (0.5 + t * (1 / 6.0 + t * rest)) if fabs(t) < 0.01 else exp_t - 1 - t
