"""P(y = 1) = 1 / (1 + exp(-eta))."""

from libc.math cimport M_LN2, M_SQRT2, fabs
from numpy.random cimport bitgen_t

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood, log_product
from pmlcore._native.variates.polya_gamma cimport fill_polya_gamma
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log_ratio


cdef class Logit(Likelihood):
    """In the margin t = (2 y - 1) eta, the log likelihood is min(t, 0) - log(1 + exp(-|t|))."""

    def __cinit__(self):
        self.has_latent_form = True

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Py_ssize_t i
        cdef double t, odds
        cdef bint halved
        for i in range(rows.count):
            value[i] = exp(-fabs(rows.eta[i]))
        for i in range(rows.count):  # 1 + odds, or half of it, is (1 + s) / (1 - s) for a small s.
            t, odds = (2 * rows.y[i] - 1) * rows.eta[i], value[i]
            halved = odds > M_SQRT2 - 1
            value[i] = (t if t < 0 else 0) - (M_LN2 if halved else 0) - log_ratio(
                (odds - 1 if halved else odds) / (odds + (3.0 if halved else 2.0))
            )

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        cdef double t
        for i in range(rows.count):
            t = (2 * rows.y[i] - 1) * rows.eta[i]
            exponent[i] = t if t < 0 else 0
            factor[i] = 1 + exp(-fabs(t))
        return add_all(exponent, rows.count) - log_product(factor, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Py_ssize_t i
        cdef double sign, odds, larger
        for i in range(rows.count):
            sign = 2 * rows.y[i] - 1
            odds = exp(-fabs(rows.eta[i]))
            larger = 1 / (1 + odds)
            score[i] = sign * (larger if sign * rows.eta[i] < 0 else odds * larger)
            curvature[i] = odds * larger * larger

    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil:
        """omega ~ PG(1, eta) (Polson, Scott and Windle 2013)."""
        cdef Py_ssize_t i
        fill_polya_gamma(rng, rows.eta, weight, rows.count)
        for i in range(rows.count):
            shift[i] = rows.y[i] - 0.5
