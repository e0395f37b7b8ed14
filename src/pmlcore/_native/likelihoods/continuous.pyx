"""Noise of scale sigma around eta. The first distributional parameter is log sigma."""

from libc.math cimport M_PI, fabs, sqrt

from pmlcore._native.likelihoods.gamma cimport digamma_step, log_rising, moderate
from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood, log_product
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log, log1p, scaled_tail


cdef inline double inverse_scale(RowBlock rows) noexcept nogil:
    return exp(min(-rows.parameter[0], 700.0))


cdef inline double student_constant(RowBlock rows, double df) noexcept nogil:
    return log_rising(0.5, df / 2) - 0.5 * log(2 * M_PI) - rows.parameter[0]


cdef class Student(Likelihood):
    """(y - eta) / sigma ~ t(df), with log df as the second distributional parameter."""

    def __cinit__(self):
        self.parameters = 2

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double z, df = exp(moderate(rows.parameter[1])), scale = inverse_scale(rows) / sqrt(df)
        cdef double constant = student_constant(rows, df)
        cdef Py_ssize_t i
        for i in range(rows.count):
            z = (rows.y[i] - rows.eta[i]) * scale
            value[i] = constant - 0.5 * (df + 1) * log1p(z * z)

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double z, df = exp(moderate(rows.parameter[1])), scale = inverse_scale(rows) / sqrt(df)
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        if df > 100:  # It would magnify the rounding of 1 + z^2.
            return Likelihood.total(self, rows)
        for i in range(rows.count):
            z = (rows.y[i] - rows.eta[i]) * scale
            factor[i] = 1 + z * z
        return (
            rows.count * student_constant(rows, df)
            - 0.5 * (df + 1) * log_product(factor, rows.count)
        )

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double df = exp(moderate(rows.parameter[1])), scale = inverse_scale(rows) / sqrt(df)
        cdef double z, near, pull, constant = df * digamma_step(0.5, df / 2) - 1
        cdef Py_ssize_t i
        for i in range(rows.count):
            z = (rows.y[i] - rows.eta[i]) * scale
            near = 1 / (1 + z * z)
            pull = (df + 1) * near
            score[i] = pull * z * scale
            score[BLOCK + i] = pull * z * z - 1
            score[2 * BLOCK + i] = 0.5 * (constant - df * log1p(z * z) + pull * z * z)
            curvature[i] = pull * (2 * near - 1) * scale * scale


cdef class Tobit(Likelihood):
    """Censored Gaussian noise. y's second column is -1 at the lower limit and 1 at the upper one.

    A censored row's likelihood is Phi(t), in the margin t = side (eta - y) / sigma.
    """

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        censored_parts(rows, value, factor)
        for i in range(rows.count):
            value[i] += log(factor[i])

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        censored_parts(rows, exponent, factor)
        return add_all(exponent, rows.count) + log_product(factor, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double z, side, t, bell, hazard, pull, bend, scale = inverse_scale(rows)
        cdef double tail[BLOCK]
        cdef Py_ssize_t i
        for i in range(rows.count):
            tail[i] = scaled_tail(fabs(rows.y[i] - rows.eta[i]) * scale)
        for i in range(rows.count):
            z, side = (rows.y[i] - rows.eta[i]) * scale, rows.y[BLOCK + i]
            t = -side * z
            bell = 1 if t < 0 else exp(-0.5 * t * t)
            hazard = 0.3989422804014327 * bell / (tail[i] if t < 0 else 1 - bell * tail[i])
            pull = z if side == 0 else side * hazard
            bend = 1 if t < -1e4 else hazard * (hazard + t)
            score[i] = pull * scale
            score[BLOCK + i] = pull * z - (1 - side * side)
            curvature[i] = (1 if side == 0 else bend) * scale * scale


cdef inline void censored_parts(RowBlock rows, double* exponent, double* factor) noexcept nogil:
    """Each row's likelihood is factor * exp(exponent)."""
    cdef double z, side, part, scale = inverse_scale(rows)
    cdef double constant = -0.9189385332046728 - rows.parameter[0]
    cdef Py_ssize_t i
    for i in range(rows.count):
        factor[i] = scaled_tail(fabs(rows.y[i] - rows.eta[i]) * scale)
    for i in range(rows.count):
        z, side = (rows.y[i] - rows.eta[i]) * scale, rows.y[BLOCK + i]
        part = factor[i] if side * z > 0 else 1 - exp(-0.5 * z * z) * factor[i]
        factor[i] = 1 if side == 0 else part
        exponent[i] = (0 if side * z < 0 else -0.5 * z * z) + (1 - side * side) * constant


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
