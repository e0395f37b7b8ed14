"""Gaussian mixtures over panels of rows: densities, the E step, and Gibbs sweeps.

A component's root is the lower triangular W whose W'W is its precision. Its moments are the lower
triangle of the sum over rows of r (1, x - mean)' (1, x - mean), where r is its share of the row.
Taking them about the component's own mean keeps the digits of a narrow cluster far from the rest.
"""

import numpy as np

from libc.math cimport M_PI, sqrt
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_chisquare,
    random_standard_gamma,
    random_standard_normal,
)
from scipy.linalg.cython_blas cimport dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from pmlcore._native.algebra.products cimport add_gram, combine
from pmlcore._native.simd cimport BLOCK, dot, total
from pmlcore._native.special cimport exp, log
from pmlcore._native.task cimport Chain, workspace
from pmlcore._native.variates.uniform cimport random_bits, uniform


cdef class Components:
    """Weighted Gaussians, with the workspace of one thread. It refers to its arguments."""

    def __init__(self, weights, means, roots, diagonal):
        self.weights, self.means, self.roots, self.diagonal = weights, means, roots, diagonal
        self.count, self.columns = means.shape
        self.constants = workspace(self.count)
        self.shares = workspace(self.count * BLOCK)
        self.centred = workspace((self.columns + 1) * BLOCK)
        np.asarray(self.centred)[:BLOCK] = 1
        self.prepare()

    def log_joint(self, const double[:, :, ::1] x):
        """log(weight * density), as (component, row), the panels' padding included."""
        logs = np.empty((self.count, x.shape[0] * BLOCK))
        cdef double[:, ::1] out = logs
        cdef Py_ssize_t block, k
        with nogil:
            for block in range(x.shape[0]):
                self.score(&x[block, 0, 0])
                for k in range(self.count):
                    memcpy(&out[k, block * BLOCK], &self.shares[k * BLOCK], BLOCK * sizeof(double))
        return logs

    def expect(self, const double[:, :, ::1] x, Py_ssize_t rows):
        """The log likelihood of so many rows, and each component's moments."""
        moments = np.zeros((self.count, self.columns + 1, self.columns + 1))
        cdef double[:, :, ::1] out = moments
        cdef double log_likelihood = 0
        cdef Py_ssize_t block
        with nogil:
            for block in range(x.shape[0]):
                self.score(&x[block, 0, 0])
                log_likelihood += self.share_out(rows - block * BLOCK)
                self.add_moments(&x[block, 0, 0], &out[0, 0, 0])
        return log_likelihood, moments

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t k, j
        for k in range(self.count):
            self.constants[k] = log(self.weights[k]) - self.columns * log(2 * M_PI) / 2
            for j in range(self.columns):
                self.constants[k] += log(self.roots[k, j, j])

    cdef double* centre(self, const double* x, Py_ssize_t k) noexcept nogil:
        """Put x - mean after the column of ones."""
        cdef double* out = &self.centred[BLOCK]
        cdef double mean
        cdef Py_ssize_t i, j
        for j in range(self.columns):
            mean = self.means[k, j]
            for i in range(BLOCK):
                out[j * BLOCK + i] = x[j * BLOCK + i] - mean
        return out

    cdef void score(self, const double* x) noexcept nogil:
        """Fill `shares` with log(weight * density)."""
        cdef double z[4 * BLOCK]
        cdef double squares[BLOCK]
        cdef double* centred
        cdef double* out
        cdef double constant
        cdef Py_ssize_t k, j, m, i, width, first, d = self.columns
        for k in range(self.count):
            centred = self.centre(x, k)
            memset(squares, 0, sizeof(squares))
            j = 0
            while j < d:
                width = 1 if self.diagonal else min(4, d - j)
                first = j if self.diagonal else 0
                combine(
                    centred + first * BLOCK, j + width - first, &self.roots[k, j, first], d, width,
                    z, BLOCK,
                )
                for m in range(width):
                    for i in range(BLOCK):
                        squares[i] += z[m * BLOCK + i] * z[m * BLOCK + i]
                j += width
            out, constant = &self.shares[k * BLOCK], self.constants[k]
            for i in range(BLOCK):
                out[i] = constant - squares[i] / 2

    cdef double share_out(self, Py_ssize_t rows) noexcept nogil:
        """Turn the scores into shares of each row, and return the rows' log likelihood."""
        cdef double top[BLOCK]
        cdef double sums[BLOCK]
        cdef double* shares = &self.shares[0]
        cdef double gap
        cdef Py_ssize_t k, i
        memcpy(top, shares, sizeof(top))
        memset(sums, 0, sizeof(sums))
        for k in range(1, self.count):
            for i in range(BLOCK):
                top[i] = max(top[i], shares[k * BLOCK + i])
        for k in range(self.count):
            for i in range(BLOCK):
                # Tiny shares become zero, since their products would be slow subnormal numbers.
                gap = shares[k * BLOCK + i] - top[i]
                shares[k * BLOCK + i] = exp(max(gap, -300.0)) * (1.0 if gap > -300 else 0.0)
                sums[i] += shares[k * BLOCK + i]
        for i in range(BLOCK):
            top[i] += log(sums[i])
            sums[i] = 1 / sums[i]
        for i in range(rows, BLOCK):
            sums[i] = 0
        for k in range(self.count):
            for i in range(BLOCK):
                shares[k * BLOCK + i] *= sums[i]
        return total(top, min(rows, <Py_ssize_t> BLOCK))

    cdef void allocate(self, Py_ssize_t rows, bitgen_t* rng) noexcept nogil:
        """Give each row wholly to one component, drawn by its shares."""
        cdef double left[BLOCK]
        cdef double* shares = &self.shares[0]
        cdef double before
        cdef Py_ssize_t k, i
        for i in range(BLOCK):
            left[i] = uniform(random_bits(rng)) if i < rows else 0
        for k in range(self.count - 1):
            for i in range(BLOCK):
                before = left[i]
                left[i] -= shares[k * BLOCK + i]
                shares[k * BLOCK + i] = (1.0 if before > 0 else 0.0) - (1.0 if left[i] > 0 else 0.0)
        for i in range(BLOCK):
            shares[(self.count - 1) * BLOCK + i] = 1.0 if left[i] > 0 else 0.0

    cdef void add_moments(self, const double* x, double* moments) noexcept nogil:
        cdef double weighted[BLOCK]
        cdef double* centred = &self.centred[0]
        cdef double* shares
        cdef double* out
        cdef Py_ssize_t k, j, i, size = self.columns + 1
        for k in range(self.count):
            self.centre(x, k)
            shares, out = &self.shares[k * BLOCK], moments + k * size * size
            if not self.diagonal:
                add_gram(centred, size, shares, out)
                continue
            out[0] += total(shares, BLOCK)
            for j in range(1, size):
                for i in range(BLOCK):
                    weighted[i] = shares[i] * centred[j * BLOCK + i]
                out[j * size] += total(weighted, BLOCK)
                out[j * size + j] += dot(weighted, centred + j * BLOCK, BLOCK)


cdef class MixtureGibbs(Chain):
    """Allocations given parameters, then parameters given allocations (Diebolt and Robert 1994).

    The state is the weights, the means and the roots. The weights are Dirichlet(concentration), a
    covariance is inverse Wishart(df, scales[k]), a mean N(centres[k], covariance / strength).
    A diagonal covariance has that prior for each column by itself. A shared one takes scales[0].
    """

    cdef Components parts
    cdef const double[:, :, ::1] x, scales
    cdef const double[:, ::1] centres
    cdef double[:, :, ::1] moments, scatter
    cdef double[::1] noise
    cdef double concentration, df, strength
    cdef Py_ssize_t rows
    cdef bint shared

    def __init__(
        self, start, generator, *, x, rows, centres, scales, concentration, df, strength, diagonal,
        shared,
    ):
        super().__init__(start, generator)
        count, d = scales.shape[:2]
        weights, means, roots = np.split(np.asarray(self.state), [count, count * (d + 1)])
        self.parts = Components(
            weights, means.reshape(count, d), roots.reshape(count, d, d), diagonal
        )
        self.x, self.rows, self.shared = x, rows, shared
        self.centres, self.scales = centres, scales
        self.concentration, self.df, self.strength = concentration, df, strength
        self.moments, self.scatter = np.zeros((count, d + 1, d + 1)), np.zeros((count, d, d))
        self.noise = workspace(d)

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t block, k, count = self.parts.count, d = self.parts.columns
        cdef double* roots = &self.parts.roots[0, 0, 0]
        memset(&self.moments[0, 0, 0], 0, count * (d + 1) * (d + 1) * sizeof(double))
        for block in range(self.x.shape[0]):
            if self.cancelled:
                return
            self.parts.score(&self.x[block, 0, 0])
            self.parts.share_out(self.rows - block * BLOCK)
            self.parts.allocate(self.rows - block * BLOCK, self.rng)
            self.parts.add_moments(&self.x[block, 0, 0], &self.moments[0, 0, 0])

        memcpy(&self.scatter[0, 0, 0], &self.scales[0, 0, 0], count * d * d * sizeof(double))
        for k in range(count):
            self.condition(k, 0 if self.shared else k)
        for k in range(count):
            if self.shared and k:
                memcpy(roots + k * d * d, roots, d * d * sizeof(double))
            else:
                self.draw_root(k, self.df + (self.rows if self.shared else self.moments[k, 0, 0]))
            self.draw_mean(k)
        self.draw_weights()
        self.parts.prepare()

    cdef void condition(self, Py_ssize_t k, Py_ssize_t owner) noexcept nogil:
        """Move a mean to its posterior mean, and add its rows' scatter to the owner's."""
        cdef double* mean = &self.parts.means[k, 0]
        cdef const double* centre = &self.centres[k, 0]
        cdef double* shift = &self.noise[0]
        cdef double rows = self.moments[k, 0, 0] + self.strength
        cdef Py_ssize_t i, j
        for i in range(self.parts.columns):
            shift[i] = (self.moments[k, i + 1, 0] + self.strength * (centre[i] - mean[i])) / rows
            for j in range(i if self.parts.diagonal else 0, i + 1):
                self.scatter[owner, i, j] += (
                    self.moments[k, i + 1, j + 1]
                    + self.strength * (centre[i] - mean[i]) * (centre[j] - mean[j])
                    - rows * shift[i] * shift[j]
                )
        for i in range(self.parts.columns):
            mean[i] += shift[i]

    cdef void draw_root(self, Py_ssize_t k, double df) noexcept nogil:
        """W = A L^-1, where L L' is the scatter and A'A is Wishart, by Bartlett's decomposition."""
        cdef double* root = &self.parts.roots[k, 0, 0]
        cdef double* scatter = &self.scatter[k, 0, 0]
        cdef int i, j, info, d = self.parts.columns
        cdef double one = 1
        if self.parts.diagonal:
            for i in range(d):
                root[i * d + i] = sqrt(random_chisquare(self.rng, df) / scatter[i * d + i])
            return
        for i in range(d):
            for j in range(i):
                root[i * d + j] = random_standard_normal(self.rng)
            root[i * d + i] = sqrt(random_chisquare(self.rng, df - (d - 1 - i)))
        # LAPACK sees each lower triangle transposed.
        dpotrf("U", &d, scatter, &d, &info)
        dtrsm("L", "U", "N", "N", &d, &d, &one, scatter, &d, root, &d)

    cdef void draw_mean(self, Py_ssize_t k) noexcept nogil:
        cdef int j, d = self.parts.columns, one = 1
        for j in range(d):
            self.noise[j] = random_standard_normal(self.rng)
        dtrsv("U", "T", "N", &d, &self.parts.roots[k, 0, 0], &d, &self.noise[0], &one)
        for j in range(d):
            self.parts.means[k, j] += self.noise[j] / sqrt(self.moments[k, 0, 0] + self.strength)

    cdef void draw_weights(self) noexcept nogil:
        cdef double* weights = &self.parts.weights[0]
        cdef Py_ssize_t k
        for k in range(self.parts.count):
            weights[k] = random_standard_gamma(self.rng, self.concentration + self.moments[k, 0, 0])
        cdef double whole = total(weights, self.parts.count)
        for k in range(self.parts.count):
            weights[k] /= whole
