"""P(y = 1) = Phi(eta)."""

from libc.math cimport fabs
from numpy.random cimport bitgen_t

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood, log_product
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log1p, log, scaled_tail
from pmlcore._native.variates.truncated cimport fill_positive_normal


cdef class Probit(Likelihood):
    """Every formula is in the margin t = (2 y - 1) eta, whose likelihood is Phi(t)."""

    def __cinit__(self):
        self.has_latent_form = self.unit_latent_weights = True

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Py_ssize_t i
        cdef double t, tail
        for i in range(rows.count):
            t = (2 * rows.y[i] - 1) * rows.eta[i]
            tail = scaled_tail(fabs(t))
            value[i] = log(tail) - 0.5 * t * t if t < 0 else log1p(-exp(-0.5 * t * t) * tail)

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        cdef double t
        for i in range(rows.count):
            factor[i] = scaled_tail(fabs(rows.eta[i]))
        for i in range(rows.count):
            t = (2 * rows.y[i] - 1) * rows.eta[i]
            exponent[i] = -0.5 * t * t if t < 0 else 0
            factor[i] = factor[i] if t < 0 else 1 - exp(-0.5 * t * t) * factor[i]
        return add_all(exponent, rows.count) + log_product(factor, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double tail[BLOCK]
        cdef Py_ssize_t i
        cdef double sign, t, bell, hazard
        for i in range(rows.count):
            tail[i] = scaled_tail(fabs(rows.eta[i]))
        for i in range(rows.count):
            sign = 2 * rows.y[i] - 1
            t = sign * rows.eta[i]
            bell = 1 if t < 0 else exp(-0.5 * t * t)
            hazard = 0.3989422804014327 * bell / (tail[i] if t < 0 else 1 - bell * tail[i])
            score[i] = sign * hazard
            curvature[i] = 1 if t < -1e4 else hazard * (hazard + t)  # The sum cancels out there.

    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil:
        """z ~ N(eta, 1), on the side of zero that y shows (Albert and Chib 1993)."""
        cdef Py_ssize_t i
        for i in range(rows.count):
            shift[i] = (2 * rows.y[i] - 1) * rows.eta[i]
        fill_positive_normal(rng, shift, shift, rows.count)
        for i in range(rows.count):
            shift[i] *= 2 * rows.y[i] - 1
            weight[i] = 1
