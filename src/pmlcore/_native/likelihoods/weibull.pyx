"""Weibull amounts. The kernel is given log y, and its density is that of y itself."""

from pmlcore._native.likelihoods.likelihood cimport RowBlock, scores_of
from pmlcore._native.likelihoods.noise cimport Noise, read_noise
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport complement, exp, log

cdef double[BLOCK] NO_SIDES
cdef double EARLY = -40  # Below this z, the lower tail is exp(z).


cdef class Weibull(Continuous):
    """With z = (log y - eta) / sigma, the cumulative hazard is exp(z)."""

    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        self.tails(rows, NO_SIDES, value)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        self.tail_derivatives(rows, NO_SIDES, score, curvature)

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Noise noise
        cdef double z, log_hazard, below
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            z = min(noise.z[i], 300.0)
            log_hazard = z - noise.log_sigma[i] - rows.y[i]
            value[i] = (log_hazard if side[i] == 0 else 0) - exp(z)
        for i in range(rows.count if any_below(side, rows.count) else 0):
            below = noise.z[i] if noise.z[i] < EARLY else log(complement(value[i]))
            value[i] = below if side[i] < 0 else value[i]

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        cdef Noise noise
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef double slope[BLOCK]  # in z
        cdef double bend[BLOCK]
        cdef double hazard, pull
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            bend[i] = exp(min(noise.z[i], 300.0))
            slope[i] = (1 - side[i] * side[i]) - bend[i]
        for i in range(rows.count if any_below(side, rows.count) else 0):
            hazard = bend[i]
            pull = 1 if noise.z[i] < EARLY else hazard * exp(-hazard) / complement(-hazard)
            slope[i] = pull if side[i] < 0 else slope[i]
            bend[i] = max(pull * (pull - 1 + hazard), 0.0) if side[i] < 0 else hazard
        for i in range(rows.count):
            score[i] = -slope[i] * noise.inverse[i]
            in_sigma[i] = -slope[i] * noise.z[i] - (1 - side[i] * side[i])
            curvature[i] = bend[i] * noise.inverse[i] * noise.inverse[i]


cdef inline bint any_below(const double* side, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, below = 0
    for i in range(count):
        below += side[i] < 0
    return below > 0
