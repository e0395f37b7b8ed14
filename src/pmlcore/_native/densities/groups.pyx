"""The prior of a group term, and regions of its sds."""

import numpy as np

from libc.math cimport INFINITY, M_PI, cosh, exp, lgamma, log, sqrt, tanh

from pmlcore._native.algebra.arrow cimport BlockArrow
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.terms cimport TermPrior


cdef class Correlated(TermPrior):
    """`levels` vectors of so many `components` from point[start], each N(0, Sigma).

    Sigma's scales are the log sds, and then row by row the inverse tanh of the partial
    correlations. Given a `hyperprior` for the sds, every correlation matrix is equally likely
    (Lewandowski, Kurowicka and Joe 2009). With None, Sigma has no prior.
    """

    def __init__(self, start, levels, components, scales, hyperprior):
        super().__init__(scales, hyperprior or Density(), 1 / sqrt(levels))
        self.start, self.levels, self.components, self.hyper = start, levels, components, scales[0]
        self.factor, self.precision, self.scatter = np.zeros((3, components, components))
        self.constant = -levels * components * log(2 * M_PI) / 2
        self.uniform = hyperprior is not None
        for j in range(components * self.uniform):  # Column j's are Beta(a, a) on (-1, 1).
            a = (components - j) / 2.0
            self.constant -= (components - 1 - j) * (lgamma(0.5) + lgamma(a) - lgamma(a + 0.5))

    cdef double prepare(self, const double* point) noexcept nogil:
        cdef const double* partial = point + self.hyper + self.components
        cdef double left, entry, narrowing, result = self.constant + self.hyperprior.value(point)
        cdef Py_ssize_t i, j, k
        for i in range(self.components):
            # Row i of Sigma's Cholesky factor, made into row i of its inverse as it goes.
            left = exp(point[self.hyper + i])
            for j in range(i):
                self.factor[i, j] = 0
                entry, narrowing = left * tanh(partial[0]), cosh(partial[0])
                for k in range(j + 1):
                    self.factor[i, k] -= entry * self.factor[j, k]
                result -= self.uniform * (self.components - j) * log(narrowing)
                left, partial = left / narrowing, partial + 1
            self.factor[i, i] = 1
            for k in range(i + 1):
                self.factor[i, k] /= left
            result -= self.levels * log(left)
        for i in range(self.components):
            for j in range(self.components):
                self.precision[i, j] = 0
                for k in range(max(i, j), self.components):
                    self.precision[i, j] += self.factor[k, i] * self.factor[k, j]
        return result

    cdef void find_scatter(self, const double* point) noexcept nogil:
        cdef const double* u = point + self.start
        cdef Py_ssize_t i, j, level, width = self.components
        cdef double total
        for i in range(self.components):
            for j in range(i + 1):
                total = 0
                for level in range(self.levels):
                    total += u[level * width + i] * u[level * width + j]
                self.scatter[i, j] = self.scatter[j, i] = total

    cdef double given_coefficients(self, const double* point) noexcept nogil:
        cdef double result = self.prepare(point)
        cdef Py_ssize_t i, j
        for i in range(self.components):
            for j in range(self.components):
                result -= 0.5 * self.precision[i, j] * self.scatter[i, j]
        return result

    cdef double value(self, const double* point) noexcept nogil:
        self.find_scatter(point)
        return self.given_coefficients(point)

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t i, j, level, first
        self.prepare(point)
        for i in range(self.components):
            for j in range(self.components):
                for level in range(self.levels):
                    first = self.start + level * self.components
                    gradient[first + i] -= self.precision[i, j] * point[first + j]

    cdef double add_precision(
        self, BlockArrow matrix, const Py_ssize_t* places, double* shift
    ) noexcept nogil:
        cdef Py_ssize_t level, i, j, first
        for i in range(self.components):
            for j in range(i, self.components):
                for level in range(self.levels):
                    first = places[self.start] + level * self.components
                    matrix.entry(first + i, first + j)[0] += self.precision[i, j]
        return 0

    cdef double trace(self, BlockArrow covariance, const Py_ssize_t* places) noexcept nogil:
        cdef double result = 0
        cdef Py_ssize_t level, i, j, first
        for i in range(self.components):
            for j in range(self.components):
                for level in range(self.levels):
                    first = places[self.start] + level * self.components
                    result += covariance.entry(first + i, first + j)[0] * self.precision[i, j]
        return result


cdef class Nearest(Density):
    """0 where point[positions] is nearer to centres[own] than to the others, and elsewhere -inf."""

    cdef const Py_ssize_t[::1] positions
    cdef const double[:, ::1] centres
    cdef Py_ssize_t own

    def __init__(self, positions, centres, own):
        self.positions, self.centres, self.own = positions, centres, own

    cdef double value(self, const double* point) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef double x, lead
        for k in range(self.centres.shape[0]):
            lead = 0
            for j in range(self.positions.shape[0]):
                x = point[self.positions[j]]
                lead += (x - self.centres[k, j]) ** 2 - (x - self.centres[self.own, j]) ** 2
            if lead < 0:
                return -INFINITY
        return 0
