"""The prior of a group term, and regions of its sds."""

import numpy as np

from libc.math cimport INFINITY, M_PI, cosh, exp, lgamma, log, sqrt, tanh

from pmlcore._native.algebra.arrow cimport BlockArrow
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.terms cimport TermPrior


cdef class Correlated(TermPrior):
    """`levels` vectors of so many `components` from point[start], each N(0, Sigma).

    So many `copies` in a row belong to one level of the term.

    Sigma's scales are the log sds, and then row by row the inverse tanh of the partial
    correlations. Given a `hyperprior` for the sds, every correlation matrix is equally likely
    (Lewandowski, Kurowicka and Joe 2009). With None, Sigma has no prior.
    """

    def __init__(self, start, levels, components, copies, scales, hyperprior):
        super().__init__(scales, hyperprior or Density(), 1 / sqrt(levels))
        self.start, self.levels, self.components, self.hyper = start, levels, components, scales[0]
        self.factor, self.precision, self.scatter = np.zeros((3, components, components))
        self.constant = -levels * components * log(2 * M_PI) / 2
        self.copies, self.uniform = copies, hyperprior is not None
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
        cdef Py_ssize_t i, j
        for i in range(self.components):
            for j in range(i + 1):
                self.scatter[i, j] = self.scatter[j, i] = strided_dot(
                    u + i, u + j, self.levels, self.components
                )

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
        cdef Py_ssize_t i, j, level, width = self.components
        cdef const double* u = point + self.start
        cdef double* out = gradient + self.start
        cdef double precision
        self.prepare(point)
        for i in range(width):
            for j in range(width):
                precision = self.precision[i, j]
                for level in range(self.levels):
                    out[level * width + i] -= precision * u[level * width + j]

    cdef double add_precision(
        self, BlockArrow matrix, const Py_ssize_t* places, double* shift
    ) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.components
        cdef const Py_ssize_t* own = places + self.start
        cdef Py_ssize_t size = self.copies * width
        for i in range(size):
            for j in range(i, (i // width + 1) * width):
                matrix.add_along(
                    own[i], own[j], self.levels // self.copies, size,
                    self.precision[i % width, j % width],
                )
        return 0

    cdef double trace(self, BlockArrow covariance, const Py_ssize_t* places) noexcept nogil:
        cdef double result = 0
        cdef Py_ssize_t level, i, j
        cdef const Py_ssize_t* own
        for i in range(self.components):
            for j in range(self.components):
                for level in range(self.levels):
                    own = places + self.start + level * self.components
                    result += covariance.entry(own[i], own[j])[0] * self.precision[i, j]
        return result


cdef inline double strided_dot(
    const double* x, const double* y, Py_ssize_t count, Py_ssize_t stride
) noexcept nogil:
    """A dot product in four sums, so that no addition waits for the last."""
    cdef double sums[4]
    cdef Py_ssize_t i, k
    sums[:] = [0, 0, 0, 0]
    for i in range(0, count - 3, 4):
        for k in range(4):
            sums[k] += x[(i + k) * stride] * y[(i + k) * stride]
    for i in range(count - count % 4, count):
        sums[0] += x[i * stride] * y[i * stride]
    return sums[0] + sums[1] + sums[2] + sums[3]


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
