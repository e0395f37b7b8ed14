"""y ~ N(eta, sigma^2), with log sigma as the distributional parameter."""

from libc.math cimport fabs, sqrt
from numpy.random cimport bitgen_t

from pmlcore._native.likelihoods.likelihood cimport RowBlock, log_product, scores_of
from pmlcore._native.likelihoods.noise cimport Noise, read_noise
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport exp, log, scaled_tail


cdef class Gaussian(Continuous):
    def __cinit__(self):
        self.parameters = 1

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Noise noise
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            value[i] = -0.9189385332046728 - noise.log_sigma[i] - 0.5 * noise.z[i] * noise.z[i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Noise noise
        cdef double* in_sigma = scores_of(self, score, 0)
        cdef Py_ssize_t i
        read_noise(self, rows, &noise)
        for i in range(rows.count):
            score[i], in_sigma[i] = noise.z[i] * noise.inverse[i], noise.z[i] * noise.z[i] - 1
            curvature[i] = noise.inverse[i] * noise.inverse[i]

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Noise noise
        read_noise(self, rows, &noise)
        normal_tails(&noise, side, rows.count, value)

    cdef double tail_total(self, RowBlock rows, const double* side) noexcept nogil:
        cdef Noise noise
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        read_noise(self, rows, &noise)
        normal_parts(&noise, side, rows.count, exponent, factor)
        return add_all(exponent, rows.count) + log_product(factor, rows.count)

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        cdef Noise noise
        read_noise(self, rows, &noise)
        normal_scores(&noise, side, rows.count, score, scores_of(self, score, 0), curvature)


cdef class Lognormal(Gaussian):
    """It is given log y, and its density is that of y itself."""

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Py_ssize_t i
        Gaussian.values(self, rows, value)
        for i in range(rows.count):
            value[i] -= rows.y[i]

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Py_ssize_t i
        Gaussian.tails(self, rows, side, value)
        for i in range(rows.count):
            value[i] -= rows.y[i] if side[i] == 0 else 0

    cdef double tail_total(self, RowBlock rows, const double* side) noexcept nogil:
        cdef double logs[BLOCK]
        cdef Py_ssize_t i
        for i in range(rows.count):
            logs[i] = rows.y[i] * (1 - side[i] * side[i])
        return Gaussian.tail_total(self, rows, side) - add_all(logs, rows.count)


cdef class KnownSd(Continuous):
    """Each row has a sigma of its own. y is followed by its precision and the log constant."""

    def __cinit__(self):
        self.has_latent_form = True

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double residual
        cdef Py_ssize_t i
        for i in range(rows.count):
            residual = rows.y[i] - rows.eta[i]
            value[i] = rows.y[2 * BLOCK + i] - 0.5 * residual * residual * rows.y[BLOCK + i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(rows.count):
            score[i] = (rows.y[i] - rows.eta[i]) * rows.y[BLOCK + i]
            curvature[i] = rows.y[BLOCK + i]

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        cdef Noise noise
        read_known(rows, &noise)
        normal_tails(&noise, side, rows.count, value)

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        cdef Noise noise
        cdef double unused[BLOCK]
        read_known(rows, &noise)
        normal_scores(&noise, side, rows.count, score, unused, curvature)

    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil:
        """The likelihood is Gaussian as it stands."""
        cdef Py_ssize_t i
        for i in range(rows.count):
            weight[i] = rows.y[BLOCK + i]
            shift[i] = weight[i] * rows.y[i]


cdef inline void read_known(RowBlock rows, Noise* noise) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.count):
        noise.log_sigma[i] = -0.9189385332046728 - rows.y[2 * BLOCK + i]
        noise.inverse[i] = sqrt(rows.y[BLOCK + i])
        noise.z[i] = (rows.y[i] - rows.eta[i]) * noise.inverse[i]


cdef inline void normal_parts(
    const Noise* noise, const double* sides, Py_ssize_t count, double* exponent, double* factor
) noexcept nogil:
    """Each row's density or tail is factor * exp(exponent)."""
    cdef double z, side, part, constant
    cdef Py_ssize_t i
    for i in range(count):
        factor[i] = scaled_tail(fabs(noise.z[i]))
    for i in range(count):
        z, side, constant = noise.z[i], sides[i], -0.9189385332046728 - noise.log_sigma[i]
        part = factor[i] if side * z > 0 else 1 - exp(-0.5 * z * z) * factor[i]
        factor[i] = 1 if side == 0 else part
        exponent[i] = (0 if side * z < 0 else -0.5 * z * z) + (1 - side * side) * constant


cdef inline void normal_tails(
    const Noise* noise, const double* sides, Py_ssize_t count, double* value
) noexcept nogil:
    cdef double factor[BLOCK]
    cdef Py_ssize_t i
    normal_parts(noise, sides, count, value, factor)
    for i in range(count):
        value[i] += log(factor[i])


cdef inline void normal_scores(
    const Noise* noise, const double* sides, Py_ssize_t count, double* score, double* in_sigma,
    double* curvature,
) noexcept nogil:
    """A tail is Phi(t), in the margin t = -side z."""
    cdef double z, side, t, bell, hazard, pull, bend, scale
    cdef double tail[BLOCK]
    cdef Py_ssize_t i
    for i in range(count):
        tail[i] = scaled_tail(fabs(noise.z[i]))
    for i in range(count):
        z, scale, side = noise.z[i], noise.inverse[i], sides[i]
        t = -side * z
        bell = 1 if t < 0 else exp(-0.5 * t * t)
        hazard = 0.3989422804014327 * bell / (tail[i] if t < 0 else 1 - bell * tail[i])
        pull = z if side == 0 else side * hazard
        bend = 1 if t < -1e4 else hazard * (hazard + t)
        score[i], in_sigma[i] = pull * scale, pull * z - (1 - side * side)
        curvature[i] = (1 if side == 0 else bend) * scale * scale
