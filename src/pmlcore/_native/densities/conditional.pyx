"""p(x | h, y): a block x of coefficients given the scales h, under a quadratic log likelihood.

It is Gaussian, so x = L(h)^-T (shift(h) + z) for standard normal z, and x can be integrated out.
"""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport exp, tanh
from libc.string cimport memcpy

from pmlcore._native.algebra.arrow cimport BlockArrowCholesky
from pmlcore._native.densities.terms cimport TermPrior
from pmlcore._native.simd cimport dot
from pmlcore._native.task cimport workspace

MAX_TERMS = MOST_TERMS


cdef class Conditional:
    """It works on `point` in place. `quadratic` is a `BlockQuadratic`, and `terms` its priors.

    `height` and `log_determinant` are those of the last `marginal`.
    """

    def __init__(self, point, quadratic, terms, noise_prior):
        self.point, self.noise_prior = point, noise_prior
        self.owners, self.term_count = tuple(terms), len(terms)
        for k, term in enumerate(terms):
            self.terms[k] = <PyObject*> term
        block = quadratic.block
        self.members, self.places, self.others = block.members, block.places, block.others
        self.scales, self.noise = block.scales, -1 if block.noise is None else block.noise
        self.matrix = BlockArrowCholesky(block.matrix(quadratic.curvature))
        self.centre, self.gradient = quadratic.centre, quadratic.gradient
        self.linear, self.squares, self.count = quadratic.linear, quadratic.squares, quadratic.count
        self.tilt, size = quadratic.tilt, len(block.members)
        self.shift, self.work, self.pull = workspace(size), workspace(size), workspace(size)
        self.starts, self.columns, self.entries = quadratic.coupling
        self.coupling = workspace(len(point))
        self.condition()

    cdef void condition(self) noexcept nogil:
        """Take in how far the other blocks' coefficients now lie from the centre."""
        cdef Py_ssize_t k, j
        cdef double* coupling = &self.coupling[0]
        self.coupling[:] = 0
        for k in range(self.others.shape[0]):
            j = self.others[k]
            add_sparse(
                coupling, self.point[j] - self.centre[j], &self.entries[0] + self.starts[k],
                &self.columns[0] + self.starts[k], self.starts[k + 1] - self.starts[k],
            )
        cdef double squares = self.squares
        for k in range(self.others.shape[0]):
            j = self.others[k]
            squares += (self.point[j] - self.centre[j]) * (coupling[j] / 2 - self.gradient[j])
        for k in range(self.members.shape[0]):
            j = self.members[k]
            self.pull[k] = self.linear[k] - coupling[j]
            squares -= self.centre[j] * coupling[j]
        self.block_squares = squares

    cdef void begin(self, double* z) noexcept nogil:
        """Condition on the other blocks, factorize, and find the point's z."""
        cdef Py_ssize_t k
        self.condition()
        self.marginal()
        for k in range(self.members.shape[0]):
            z[k] = self.point[self.members[k]]
        self.matrix.multiply_transposed(z)
        for k in range(self.members.shape[0]):
            z[k] -= self.shift[k]

    cdef double marginal(self) noexcept nogil:
        """Factorize at the point's scales, and return their log density, up to a constant."""
        cdef double away, result = 0, weight = 1
        cdef Py_ssize_t j, k, size = self.members.shape[0]
        if self.noise >= 0:
            weight = exp(2 * (self.centre[self.noise] - self.point[self.noise]))
            result = self.noise_prior.value(&self.point[0])
            result -= self.count * self.point[self.noise] + weight * self.block_squares
        self.matrix.reset(weight)
        for k in range(size):
            self.shift[k] = weight * self.pull[k]
        for k in range(self.term_count):
            result += (<TermPrior> self.terms[k]).prepare(&self.point[0])
            result += (<TermPrior> self.terms[k]).add_precision(
                self.matrix, &self.places[0], &self.shift[0]
            )
        self.log_determinant = self.matrix.factorize()
        self.matrix.solve(&self.shift[0])
        for k in range(self.scales.shape[0]):
            j = self.scales[k]
            away = tanh(self.point[j] - self.centre[j])
            result += away * (self.tilt[0, k] + self.tilt[1, k] * away / 2)
        self.height = result + dot(&self.shift[0], &self.shift[0], size) / 2 - self.log_determinant
        return self.height

    cdef const double* place(self, const double* z) noexcept nogil:
        """Move the block's part of the point to z."""
        cdef Py_ssize_t k
        for k in range(self.members.shape[0]):
            self.work[k] = self.shift[k] + z[k]
        self.matrix.solve_transposed(&self.work[0])
        for k in range(self.members.shape[0]):
            self.point[self.members[k]] = self.work[k]
        return &self.point[0]

    def marginals(self, const double[:, ::1] scales):
        """The log marginal density of each row of scales. The point keeps the last."""
        result = np.empty(scales.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t m
        with nogil:
            for m in range(scales.shape[0]):
                set_scales(self, scales, m)
                out[m] = self.marginal()
        return result

    def carry(self, const double[:, ::1] scales, const double[:, ::1] z):
        """The states that have these scales and these z, and log det L at each."""
        states, log_determinants = np.empty((len(z), len(self.point))), np.empty(len(z))
        cdef double[:, ::1] out = states
        cdef double[::1] logs = log_determinants
        cdef Py_ssize_t m
        with nogil:
            for m in range(z.shape[0]):
                if set_scales(self, scales, m) or m == 0:
                    self.marginal()
                memcpy(&out[m, 0], self.place(&z[m, 0]), out.shape[1] * sizeof(double))
                logs[m] = self.log_determinant
        return states, log_determinants

    def whiten(self, const double[:, ::1] states):
        """The inverse of `carry`: each state's z, and log det L there."""
        z, log_determinants = np.empty((len(states), len(self.members))), np.empty(len(states))
        cdef double[:, ::1] out = z
        cdef double[::1] logs = log_determinants
        cdef Py_ssize_t m
        with nogil:
            for m in range(states.shape[0]):
                memcpy(&self.point[0], &states[m, 0], states.shape[1] * sizeof(double))
                self.begin(&out[m, 0])
                logs[m] = self.log_determinant
        return z, log_determinants

    def divide(self, vectors, bint twice):
        """L^-1 times each row, at the last scales. With `twice`, the covariance times each."""
        result = np.array(vectors, order="C")
        cdef double[:, ::1] out = result
        cdef Py_ssize_t m
        with nogil:
            for m in range(out.shape[0]):
                self.matrix.solve(&out[m, 0])
                if twice:
                    self.matrix.solve_transposed(&out[m, 0])
        return result


cdef inline void add_sparse(
    double* out, double factor, const double* entries, const int* columns, Py_ssize_t count
) noexcept nogil:
    """The columns differ, so four sums can be loaded before any is stored."""
    cdef double sums[4]
    cdef Py_ssize_t i, k
    for i in range(0, count - 3, 4):
        for k in range(4):
            sums[k] = out[columns[i + k]] + factor * entries[i + k]
        for k in range(4):
            out[columns[i + k]] = sums[k]
    for i in range(count - count % 4, count):
        out[columns[i]] += factor * entries[i]


cdef inline bint set_scales(
    Conditional gaussian, const double[:, ::1] scales, Py_ssize_t m
) noexcept nogil:
    """Return whether any has changed."""
    cdef bint changed = False
    cdef Py_ssize_t k
    for k in range(gaussian.scales.shape[0]):
        changed |= gaussian.point[gaussian.scales[k]] != scales[m, k]
        gaussian.point[gaussian.scales[k]] = scales[m, k]
    return changed
