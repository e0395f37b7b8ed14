"""y ~ N(eta, sigma^2), with log sigma as the distributional parameter."""

from numpy.random cimport bitgen_t

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood, scores_of
from pmlcore._native.likelihoods.noise cimport Noise, read_noise
from pmlcore._native.simd cimport BLOCK


cdef class Gaussian(Likelihood):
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


cdef class Lognormal(Gaussian):
    """It is given log y, and its density is that of y itself."""

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Py_ssize_t i
        Gaussian.values(self, rows, value)
        for i in range(rows.count):
            value[i] -= rows.y[i]


cdef class KnownSd(Likelihood):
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

    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil:
        """The likelihood is Gaussian as it stands."""
        cdef Py_ssize_t i
        for i in range(rows.count):
            weight[i] = rows.y[BLOCK + i]
            shift[i] = weight[i] * rows.y[i]
