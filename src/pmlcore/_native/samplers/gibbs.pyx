"""Gibbs sweeps under a fixed Gaussian prior: root[j] * theta[j] ~ N(target[j], 1)."""

import numpy as np

from libc.math cimport exp, sqrt
from numpy.random.c_distributions cimport random_standard_normal
from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from pmlcore._native.densities.density cimport ScaleDensity
from pmlcore._native.algebra.products cimport add_cross, add_gram
from pmlcore._native.likelihoods.rows cimport RowSum
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.task cimport Chain, workspace


cdef class LinearGibbs(Chain):
    """theta | sigma and then sigma | theta, at a cost that does not depend on the rows.

    The state is theta and then log sigma. The coordinates make the data diagonal too: the residual
    sum of squares is squares - 2 slope'theta + sum(curvature theta^2).
    """

    cdef const double[::1] slope, curvature, root, target
    cdef double squares, count
    cdef bint noise_scaled
    cdef ScaleDensity scale_prior

    def __init__(
        self, start, generator, *, slope, curvature, squares, count, root, target, noise_scaled,
        scale_prior,
    ):
        super().__init__(start, generator)
        self.slope, self.curvature, self.squares = slope, curvature, squares
        self.root, self.target = root, target
        self.noise_scaled, self.scale_prior = noise_scaled, scale_prior
        self.count = count + (np.count_nonzero(root) if noise_scaled else 0)

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t j, size = self.root.shape[0]
        cdef double data_weight = exp(-2 * self.state[size])
        cdef double prior_weight = data_weight if self.noise_scaled else 1
        cdef double precision, pull, theta, squares = self.squares
        for j in range(size):
            precision = data_weight * self.curvature[j] + prior_weight * self.root[j] ** 2
            pull = data_weight * self.slope[j] + prior_weight * self.root[j] * self.target[j]
            theta = pull / precision + random_standard_normal(self.rng) / sqrt(precision)
            self.state[j] = theta
            squares += theta * (self.curvature[j] * theta - 2 * self.slope[j])
            if self.noise_scaled:
                squares += (self.root[j] * theta - self.target[j]) ** 2
        self.state[size] = self.scale_prior.update(
            self.rng, self.state[size], self.count, max(squares, 1e-16 * self.squares)
        )


cdef class LatentGibbs(Chain):
    """Data augmentation: the family draws its latent variables, and given them theta is Gaussian.

    The latent variables live for one block. Unit weights need one factorization for all sweeps.
    """

    cdef RowSum rows
    cdef const double[::1] root, target
    cdef double[::1] weight, shift, pull, factor
    cdef bint factored

    def __init__(self, start, generator, *, RowSum rows, root, target):
        super().__init__(start, generator)
        self.rows, self.root, self.target = rows, root, target
        self.weight, self.shift = workspace(BLOCK), workspace(BLOCK)
        self.pull, self.factor = workspace(rows.columns), workspace(rows.columns**2)

    cdef void step(self) noexcept nogil:
        cdef int size = self.rows.columns, one = 1, failed
        cdef double* theta = &self.state[0]
        cdef double* pull = &self.pull[0]
        cdef double* factor = &self.factor[0]
        cdef Py_ssize_t block, j
        for j in range(size):
            pull[j] = self.root[j] * self.target[j]
        if not self.factored:
            self.factor[:] = 0
            for j in range(size):
                factor[j * size + j] = self.root[j] ** 2

        for block in range(self.rows.blocks):
            if self.cancelled:
                return
            self.augment(block)

        # To LAPACK, which reads by columns, the lower triangle is an upper one: U'U = precision.
        if not self.factored:
            dpotrf("U", &size, factor, &size, &failed)
            self.factored = self.rows.likelihood.unit_latent_weights
        dtrsv("U", "T", "N", &size, factor, &size, pull, &one)
        for j in range(size):
            theta[j] = pull[j] + random_standard_normal(self.rng)
        dtrsv("U", "N", "N", &size, factor, &size, theta, &one)

    cdef void augment(self, Py_ssize_t block) noexcept nogil:
        """Draw one block's latent variables, and add what they say about theta."""
        cdef const double* x = &self.rows.x[block, 0, 0]
        cdef Py_ssize_t i
        self.rows.predict(block, &self.state[0], 0, 1)
        self.rows.likelihood.augment(
            self.rows.view(block, &self.state[0], 0), self.rng, &self.weight[0], &self.shift[0]
        )
        if self.rows.offset is not None:
            for i in range(BLOCK):
                self.shift[i] -= self.weight[i] * self.rows.offset[block, 0, i]
        add_cross(x, self.rows.columns, &self.shift[0], 1, &self.pull[0], 0)
        if not self.factored:
            add_gram(x, self.rows.columns, &self.weight[0], &self.factor[0])
