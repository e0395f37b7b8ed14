"""P(y = 1) = 1 - exp(-m), with m = exp(eta)."""

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood
from pmlcore._native.special cimport exp, log1p


cdef inline double shortfall(double m) noexcept nogil:
    """(1 - exp(-m)) / m - 1 by its series, for m up to 0.1, where the difference would cancel."""
    cdef double rest = 0
    cdef int k
    for k in range(11, 1, -1):
        rest = -m * (1.0 / k) * (1 + rest)
    return rest


cdef class Cloglog(Likelihood):
    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double m, event
        cdef Py_ssize_t i
        for i in range(rows.count):
            m = exp(min(rows.eta[i], 600.0))
            event = log1p(shortfall(m) if m < 0.1 else -exp(-m)) + (rows.eta[i] if m < 0.1 else 0)
            value[i] = -m if rows.y[i] == 0 else event

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double m, none, pull
        cdef Py_ssize_t i
        for i in range(rows.count):
            m = exp(min(rows.eta[i], 600.0))
            none = exp(-m)
            pull = none * (1 if m < 0.1 else m) / (1 + (shortfall(m) if m < 0.1 else -none))
            score[i] = -m if rows.y[i] == 0 else pull
            curvature[i] = m if rows.y[i] == 0 else max(pull * (pull - 1 + m), 0.0)
