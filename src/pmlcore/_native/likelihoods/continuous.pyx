"""Noise of scale sigma around eta. The first distributional parameter is log sigma."""

from libc.math cimport fabs, sqrt

from pmlcore._native.likelihoods.gamma cimport Shape, digamma_step, log_rising, moderate, read_shape
from pmlcore._native.likelihoods.incomplete cimport Tail, lower_fraction, tail_from
from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, log_product, read_parameter, repeat_first, scores_of, varies,
)
from pmlcore._native.likelihoods.noise cimport Noise, read_noise
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log, log1p


cdef class Student(Continuous):
    """(y - eta) / sigma ~ t(df), with log df as the second distributional parameter."""

    def __cinit__(self):
        self.parameters = 2

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Noise noise
        cdef Degrees degrees
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_degrees(self, rows, False, &degrees)
        for i in range(rows.count):
            value[i] = (
                degrees.constant[i] - noise.log_sigma[i]
                - 0.5 * (degrees.df[i] + 1) * log1p(noise.z[i] * noise.z[i] * degrees.inverse[i])
            )

    cdef double total(self, RowBlock rows) noexcept nogil:
        if varies(self, 1):
            return Likelihood.total(self, rows)
        cdef double df = exp(moderate(rows.parameter[self.places[1] - self.predictors]))
        if df > 100:  # It would magnify the rounding of 1 + z^2.
            return Likelihood.total(self, rows)
        cdef Noise noise
        cdef double inverse = 1 / df
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            noise.z[i] = 1 + noise.z[i] * noise.z[i] * inverse
        return (
            rows.count * student_constant(df) - add_all(noise.log_sigma, rows.count)
            - 0.5 * (df + 1) * log_product(noise.z, rows.count)
        )

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Noise noise
        cdef Degrees degrees
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef double* in_df = scores_of(self, score, 1)
        cdef double square, near, pull, scale
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_degrees(self, rows, True, &degrees)
        for i in range(rows.count):
            square = noise.z[i] * noise.z[i] * degrees.inverse[i]
            near = 1 / (1 + square)
            pull = (degrees.df[i] + 1) * near
            scale = pull * noise.inverse[i] * degrees.inverse[i]
            score[i], in_sigma[i] = scale * noise.z[i], pull * square - 1
            in_df[i] = 0.5 * (degrees.constant[i] - degrees.df[i] * log1p(square) + pull * square)
            curvature[i] = scale * (2 * near - 1) * noise.inverse[i]

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Noise noise
        cdef Shape df
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_shape(self, rows, 1, &df)
        self.values(rows, value)
        for i in range(rows.count):
            if side[i] != 0:
                value[i] = student_tail(
                    side[i] * noise.z[i], df.values[i], value[i] + noise.log_sigma[i]
                ).log

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        cdef Noise noise
        cdef Shape df
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef double density[BLOCK]
        cdef double pull
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_shape(self, rows, 1, &df)
        self.values(rows, density)
        self.derivatives(rows, score, curvature)
        self.difference(rows, side, 1, score)
        for i in range(rows.count):
            if side[i] != 0:
                pull = side[i] * student_tail(
                    side[i] * noise.z[i], df.values[i], density[i] + noise.log_sigma[i]
                ).hazard
                in_sigma[i], pull = pull * noise.z[i], pull * noise.inverse[i]
                score[i], curvature[i] = pull, pull * (pull - score[i])


cdef inline Tail student_tail(double z, double df, double log_density) noexcept nogil:
    """The tail above z. Beyond |z| it is I_x(df / 2, 1 / 2) / 2, at x = df / (df + z^2)."""
    df = min(df, 1e8)  # More would round x, and hardly change a tail over its density.
    cdef double ratio, x = df / (df + z * z), rest = z * z / (df + z * z)
    if rest * (df + 5) > 3:
        ratio = fabs(z) * lower_fraction(df / 2, x / 2, x) / df
    else:
        ratio = 0.5 * exp(-log_density) - fabs(z) * lower_fraction(0.5, df / 2 * rest, rest)
    return tail_from(log_density, log(ratio), z > 0)


cdef struct Degrees:
    double df[BLOCK]
    double inverse[BLOCK]
    double constant[BLOCK]  # the part that df alone sets, in the log density or in its score


cdef inline double student_constant(double df) noexcept nogil:
    return log_rising(0.5, df / 2) - 0.9189385332046728


cdef inline void read_degrees(
    Likelihood own, RowBlock rows, bint slopes, Degrees* degrees
) noexcept nogil:
    cdef Py_ssize_t i, distinct = read_parameter(own, rows, 1, degrees.df)
    for i in range(distinct):
        degrees.df[i] = exp(moderate(degrees.df[i]))
        degrees.inverse[i] = 1 / degrees.df[i]
    for i in range(distinct if slopes else 0):
        degrees.constant[i] = degrees.df[i] * digamma_step(0.5, degrees.df[i] / 2) - 1
    for i in range(0 if slopes else distinct):
        degrees.constant[i] = student_constant(degrees.df[i])
    repeat_first(degrees.df, distinct, rows.count)
    repeat_first(degrees.inverse, distinct, rows.count)
    repeat_first(degrees.constant, distinct, rows.count)


cdef inline double inverse_scale(RowBlock rows) noexcept nogil:
    return exp(min(-rows.parameter[0], 700.0))


cdef class AsymmetricLaplace(Likelihood):
    """The density q (1 - q) / sigma exp(-(q - 1/2) z - |z| / 2) of z = gain (y - eta) / sigma.

    A `width` rounds |z| off to sqrt(z^2 + width^2). Without one, the curvature is the expected one.
    """

    cdef double q, width, gain

    def __init__(self, double q, double width, double gain):
        self.parameters, self.q, self.width, self.gain = 1, q, width, gain

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double z, tilt = self.q - 0.5, square = self.width**2
        cdef double scale = self.gain * inverse_scale(rows)
        cdef double constant = log(self.q * (1 - self.q)) - rows.parameter[0]
        cdef Py_ssize_t i
        if square == 0:
            for i in range(rows.count):
                z = (rows.y[i] - rows.eta[i]) * scale
                value[i] = constant - tilt * z - 0.5 * fabs(z)
        else:
            for i in range(rows.count):
                z = (rows.y[i] - rows.eta[i]) * scale
                value[i] = constant - tilt * z - 0.5 * sqrt(z * z + square)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double z, inverse, q = self.q, square = self.width**2
        cdef double scale = self.gain * inverse_scale(rows)
        cdef Py_ssize_t i
        if square == 0:
            for i in range(rows.count):
                score[i] = (q if rows.y[i] > rows.eta[i] else q - 1) * scale
                curvature[i] = q * (1 - q) * scale * scale
        else:
            for i in range(rows.count):
                z = (rows.y[i] - rows.eta[i]) * scale
                inverse = 1 / sqrt(z * z + square)
                score[i] = (q - 0.5 + 0.5 * z * inverse) * scale
                curvature[i] = 0.5 * square * inverse * inverse * inverse * scale * scale
        for i in range(rows.count):
            score[BLOCK + i] = score[i] * (rows.y[i] - rows.eta[i]) - 1
