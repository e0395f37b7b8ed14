"""Noise of scale sigma around eta. The first distributional parameter is log sigma."""

from libc.math cimport fabs, sqrt

from pmlcore._native.likelihoods.gamma cimport digamma_step, log_rising, moderate
from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, log_product, read_parameter, repeat_first, scores_of, varies,
)
from pmlcore._native.likelihoods.noise cimport Noise, read_noise
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log, log1p, scaled_tail


cdef class Student(Likelihood):
    """(y - eta) / sigma ~ t(df), with log df as the second distributional parameter."""

    def __cinit__(self):
        self.parameters = 2

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Noise noise
        cdef Tails tails
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_tails(self, rows, False, &tails)
        for i in range(rows.count):
            value[i] = (
                tails.constant[i] - noise.log_sigma[i]
                - 0.5 * (tails.df[i] + 1) * log1p(noise.z[i] * noise.z[i] * tails.inverse[i])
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
        cdef Tails tails
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef double* in_df = scores_of(self, score, 1)
        cdef double square, near, pull, scale
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        read_tails(self, rows, True, &tails)
        for i in range(rows.count):
            square = noise.z[i] * noise.z[i] * tails.inverse[i]
            near = 1 / (1 + square)
            pull = (tails.df[i] + 1) * near
            scale = pull * noise.inverse[i] * tails.inverse[i]
            score[i], in_sigma[i] = scale * noise.z[i], pull * square - 1
            in_df[i] = 0.5 * (tails.constant[i] - tails.df[i] * log1p(square) + pull * square)
            curvature[i] = scale * (2 * near - 1) * noise.inverse[i]


cdef struct Tails:
    double df[BLOCK]
    double inverse[BLOCK]
    double constant[BLOCK]  # the part that df alone sets, in the log density or in its score


cdef inline double student_constant(double df) noexcept nogil:
    return log_rising(0.5, df / 2) - 0.9189385332046728


cdef inline void read_tails(
    Likelihood own, RowBlock rows, bint slopes, Tails* tails
) noexcept nogil:
    cdef Py_ssize_t i, distinct = read_parameter(own, rows, 1, tails.df)
    for i in range(distinct):
        tails.df[i] = exp(moderate(tails.df[i]))
        tails.inverse[i] = 1 / tails.df[i]
    for i in range(distinct if slopes else 0):
        tails.constant[i] = tails.df[i] * digamma_step(0.5, tails.df[i] / 2) - 1
    for i in range(0 if slopes else distinct):
        tails.constant[i] = student_constant(tails.df[i])
    repeat_first(tails.df, distinct, rows.count)
    repeat_first(tails.inverse, distinct, rows.count)
    repeat_first(tails.constant, distinct, rows.count)


cdef class Tobit(Likelihood):
    """Censored Gaussian noise. y's second column is -1 at the lower limit and 1 at the upper one.

    A censored row's likelihood is Phi(t), in the margin t = side (eta - y) / sigma.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        censored_parts(self, rows, value, factor)
        for i in range(rows.count):
            value[i] += log(factor[i])

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        censored_parts(self, rows, exponent, factor)
        return add_all(exponent, rows.count) + log_product(factor, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Noise noise
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef double z, side, t, bell, hazard, pull, bend, scale
        cdef double tail[BLOCK]
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            tail[i] = scaled_tail(fabs(noise.z[i]))
        for i in range(rows.count):
            z, scale, side = noise.z[i], noise.inverse[i], rows.y[BLOCK + i]
            t = -side * z
            bell = 1 if t < 0 else exp(-0.5 * t * t)
            hazard = 0.3989422804014327 * bell / (tail[i] if t < 0 else 1 - bell * tail[i])
            pull = z if side == 0 else side * hazard
            bend = 1 if t < -1e4 else hazard * (hazard + t)
            score[i], in_sigma[i] = pull * scale, pull * z - (1 - side * side)
            curvature[i] = (1 if side == 0 else bend) * scale * scale


cdef inline void censored_parts(
    Likelihood own, RowBlock rows, double* exponent, double* factor
) noexcept nogil:
    """Each row's likelihood is factor * exp(exponent)."""
    cdef Noise noise
    cdef double z, side, part, constant
    cdef Py_ssize_t i
    read_noise(own, rows, &noise)
    for i in range(rows.count):
        factor[i] = scaled_tail(fabs(noise.z[i]))
    for i in range(rows.count):
        z, side, constant = noise.z[i], rows.y[BLOCK + i], -0.9189385332046728 - noise.log_sigma[i]
        part = factor[i] if side * z > 0 else 1 - exp(-0.5 * z * z) * factor[i]
        factor[i] = 1 if side == 0 else part
        exponent[i] = (0 if side * z < 0 else -0.5 * z * z) + (1 - side * side) * constant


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
