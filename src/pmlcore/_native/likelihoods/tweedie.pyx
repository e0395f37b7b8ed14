"""A Poisson number of gamma amounts, added up. The columns of y are itself and its logarithm."""

from libc.math cimport fabs

from pmlcore._native.likelihoods.gamma cimport Shape, read_shape
from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, read_parameter, repeat_first, scores_of, varies,
)
from pmlcore._native.likelihoods.tweedie_series cimport Series, sum_series
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log1p

cdef enum:
    FARTHEST_LOG = 250  # of a dispersion
    LARGEST_LOG = 650  # of anything else that is exponentiated


# `count` is the expected number of amounts, and `size` is y over their scale. Where the mean is y
# these are m and alpha m, and the two excesses over those add up to half the scaled deviance.
cdef struct Deviance:
    double count[BLOCK]
    double size[BLOCK]
    double excess_count[BLOCK]
    double excess_size[BLOCK]


cdef class Tweedie(Likelihood):
    """Mean exp(eta) and variance dispersion * mean^p, given log(dispersion) and logit(p - 1).

    The log likelihood is S - log y less half the scaled deviance. `tweedie_series` defines S, and
    the letters a, b, alpha and m. At y = 0, only the deviance is left.
    """

    def __cinit__(self):
        self.parameters = 2

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Series series
        cdef Deviance parts
        cdef double rest
        cdef Py_ssize_t i
        prepare(self, rows, &series, &parts)
        sum_series(&series, rows.count, not varies(self, 1), False)
        for i in range(rows.count):
            rest = series.value[i] - rows.y[BLOCK + i]
            value[i] = (rest if rows.y[i] > 0 else 0) - parts.excess_count[i] - parts.excess_size[i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Series series
        cdef Deviance parts
        cdef double* in_dispersion = scores_of(self, score, 0)
        cdef double* in_power = scores_of(self, score, 1)
        cdef double a, b, log_y, in_peak, at_fixed_peak
        cdef Py_ssize_t i
        prepare(self, rows, &series, &parts)
        sum_series(&series, rows.count, not varies(self, 1), True)
        for i in range(rows.count):
            a, b = series.a[i], series.b[i]
            score[i] = a * parts.excess_size[i] - b * parts.excess_count[i]
            curvature[i] = a * a * parts.size[i] + b * b * parts.count[i]
        for i in range(rows.count):
            a, b, log_y = series.a[i], series.b[i], rows.y[BLOCK + i]
            in_peak = series.in_peak[i] if rows.y[i] > 0 else 0
            in_peak -= parts.excess_count[i] + parts.excess_size[i]
            at_fixed_peak = (
                (series.in_power[i] if rows.y[i] > 0 else 0) + parts.excess_size[i]
                + a * b * (rows.eta[i] - log_y) * (parts.count[i] + parts.size[i])
            )
            in_dispersion[i] = -in_peak
            in_power[i] = at_fixed_peak + a * (1 - b * log_y) * in_peak


cdef inline void prepare(
    Likelihood own, RowBlock rows, Series* series, Deviance* parts
) noexcept nogil:
    """Write the series' arguments and the deviance. A row whose y is zero has its peak at zero."""
    cdef double log_dispersion[BLOCK]
    cdef double log_b[BLOCK]
    cdef double alpha[BLOCK]
    cdef double log_ratio, log_peak, peak, size
    cdef Py_ssize_t i
    read_parameter(own, rows, 0, log_dispersion)
    read_power(own, rows, series, log_b, alpha)
    for i in range(rows.count):
        log_peak = series.b[i] * rows.y[BLOCK + i] - log_b[i]
        log_peak -= held(log_dispersion[i], FARTHEST_LOG)
        peak = exp(held(log_peak, LARGEST_LOG))
        series.log_peak[i], series.peak[i] = log_peak, peak if rows.y[i] > 0 else 0
    for i in range(rows.count):
        log_ratio = series.b[i] * (rows.eta[i] - rows.y[BLOCK + i])
        parts.count[i] = exp(held(series.log_peak[i] + log_ratio, LARGEST_LOG))
        parts.excess_count[i] = excess(parts.count[i], series.peak[i], log_ratio)
    for i in range(rows.count):
        log_ratio = series.a[i] * (rows.y[BLOCK + i] - rows.eta[i])
        size = exp(held(series.log_peak[i] + series.log_alpha[i] + log_ratio, LARGEST_LOG))
        parts.size[i] = size if rows.y[i] > 0 else 0
        parts.excess_size[i] = excess(parts.size[i], alpha[i] * series.peak[i], log_ratio)


cdef inline void read_power(
    Likelihood own, RowBlock rows, Series* series, double* log_b, double* alpha
) noexcept nogil:
    cdef Shape odds
    cdef Py_ssize_t i
    read_shape(own, rows, 1, &odds)
    for i in range(odds.distinct):
        log_b[i], alpha[i] = -log1p(odds.values[i]), 1 / odds.values[i]
        series.b[i] = 1 / (1 + odds.values[i])
    repeat_first(log_b, odds.distinct, rows.count)
    repeat_first(alpha, odds.distinct, rows.count)
    repeat_first(series.b, odds.distinct, rows.count)
    for i in range(rows.count):
        series.a[i], series.log_alpha[i] = odds.values[i] * series.b[i], -odds.logs[i]


cdef inline double held(double x, double bound) noexcept nogil:
    return min(max(x, -bound), bound)


cdef inline double excess(double x, double base, double log_ratio) noexcept nogil:
    """x - base, by the exponential series where that would cancel."""
    cdef double r = log_ratio
    cdef double rest = 1 / 120.0 + r * (1 / 720.0 + r * (1 / 5040.0))
    cdef double growth = r * (1 + r * (1 / 2.0 + r * (1 / 6.0 + r * (1 / 24.0 + r * rest))))
    return base * growth if (fabs(r) < 0.03) & (base > 0) else x - base
