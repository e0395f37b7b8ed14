"""A slab: the factor 1 / (1 + sd^2 / width^2) on the prior of each slope's sd = scale * local.

Each local scale's prior is normalized again given the global scale, whose own prior so stays as it
was. As sd is still a product, the samplers' factorizations serve every value of the global scale.
"""

import numpy as np

from libc.math cimport M_PI, log, log1p, sqrt

from pmlcore._native.simd cimport dot, total
from pmlcore._native.special cimport exp

# Integrals over log(local) take the trapezoid rule, which is good to 1e-7 for a heavy tail.
cdef enum:
    NODES = 256
cdef double STEP = 0.25


cdef class Slab:
    def __init__(self, local_prior, width):
        logs = STEP * (np.arange(NODES) - NODES // 2)
        weights = STEP * np.exp(local_prior.values(logs[:, None]))
        self.width, self.weights, self.variances = width, weights, np.exp(2 * logs)
        self.sd_weights = weights * np.exp(-logs) / sqrt(2 * M_PI)
        self.precisions = np.exp(-2 * logs)

    cdef double log_factor(self, double sd) noexcept nogil:
        return -log1p((sd / self.width) ** 2)

    cdef double log_factors(
        self, double scale, const double[::1] local, const unsigned char[::1] shrunk
    ) noexcept nogil:
        """The sum of `log_factor` over the slopes, by one logarithm for many."""
        cdef double result = 0, product = 1, ratio = scale / self.width
        cdef Py_ssize_t j
        for j in range(local.shape[0]):
            product *= 1 + shrunk[j] * (ratio * local[j]) ** 2
            if product > 1e100:
                result, product = result - log(product), 1
        return result - log(product)

    cdef double log_mass(self, double scale) noexcept nogil:
        """The logarithm of the factor's mean over a local scale's prior."""
        cdef double factors[NODES]
        fill_factors(factors, &self.variances[0], scale / self.width)
        return log(dot(factors, &self.weights[0], NODES))

    def marginal(self, const double[::1] z, double scale):
        """The log density of each z = slope / scale, and its derivatives in z and in log(scale)."""
        cdef double factors[NODES]
        cdef double terms[NODES]
        cdef double mass, kept = 0, density, square
        cdef const double* precisions = &self.precisions[0]
        cdef const double* sd_weights = &self.sd_weights[0]
        cdef Py_ssize_t i, j
        result = np.empty((3, z.shape[0]))
        cdef double[:, ::1] out = result
        fill_factors(factors, &self.variances[0], scale / self.width)
        mass = dot(factors, &self.weights[0], NODES)
        for i in range(NODES):
            kept += self.weights[i] * factors[i] ** 2 / mass
        for j in range(z.shape[0]):
            square = z[j] * z[j] / 2
            for i in range(NODES):
                terms[i] = sd_weights[i] * factors[i] * exp(-square * precisions[i])
            density = total(terms, NODES)
            out[0, j] = log(density / mass)
            out[1, j] = -z[j] * dot(terms, precisions, NODES) / density
            # The derivative of a factor's logarithm in log(scale) is 2 (factor - 1).
            out[2, j] = 2 * (dot(terms, factors, NODES) / density - kept)
        return tuple(result)


cdef inline void fill_factors(double* out, const double* variances, double ratio) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(NODES):
        out[i] = 1 / (1 + ratio * ratio * variances[i])
