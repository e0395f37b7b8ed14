"""aim ~ N(A beta, noise^2 I) with beta ~ N(0, S^2), at the cost of A's shorter side."""

import numpy as np

from libc.math cimport INFINITY, log, sqrt
from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dorm2r, dpotrf, dpttrf, dpttrs, dsytrd

from pmlcore._native.algebra.products cimport add_gram
from pmlcore._native.simd cimport BLOCK, add_multiple, dot
from pmlcore._native.task cimport workspace


def regression(columns, aim, local, shrunk):
    """`columns` is A'. The diagonal of S is `local`, times a global scale where `shrunk`."""
    return (Wide if len(aim) < len(columns) else Tall)(columns, aim, local, shrunk)


cdef class Regression:
    """With B = A S / noise, a subclass factors I + B'B or I + BB', whichever is smaller."""

    def __init__(self, columns, aim, local, shrunk):
        self.columns, self.aim, self.local, self.shrunk = columns, aim, local, shrunk
        self.size, self.rows = columns.shape
        self.wide, self.order = self.rows < self.size, min(columns.shape)
        self.gram, self.panel = np.zeros((self.order, self.order)), workspace(BLOCK * self.order)
        self.by_row, self.residual = workspace(self.rows), workspace(self.rows)
        self.norms = workspace(self.size)
        self.measure()

    cdef double sd(self, Py_ssize_t j) noexcept nogil:
        return self.local[j] * (self.scale if self.shrunk[j] else 1)

    cdef void multiply(self, const double* beta, double* out) noexcept nogil:
        """out = A beta."""
        cdef Py_ssize_t j
        for j in range(self.rows):
            out[j] = 0
        for j in range(self.size):
            add_multiple(out, beta[j], &self.columns[j, 0], self.rows)

    cdef double find_residual(self, const double* beta) noexcept nogil:
        """Set `residual` to aim - A beta, and return its sum of squares."""
        cdef double* residual = &self.residual[0]
        cdef Py_ssize_t i
        self.multiply(beta, residual)
        for i in range(self.rows):
            residual[i] = self.aim[i] - residual[i]
        return dot(residual, residual, self.rows)

    cdef void measure(self) noexcept nogil:
        """Take note of new `columns`."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.norms[j] = dot(&self.columns[j, 0], &self.columns[j, 0], self.rows) + 1e-300
        self.stale = True

    cdef void prepare(self, volatile bint* cancelled) noexcept nogil:
        """Form A'A, or if A is wide the shrunk columns' part of A diag(local^2) A'."""
        cdef double weight[BLOCK]
        cdef Py_ssize_t block, first, count, i, j, terms = max(self.size, self.rows)
        cdef Py_ssize_t along = self.rows if self.wide else 1
        cdef Py_ssize_t across = 1 if self.wide else self.rows
        cdef const double* a = &self.columns[0, 0]
        if not self.stale:
            return
        self.gram[:, :] = 0
        for block in range((terms + BLOCK - 1) // BLOCK):
            if cancelled[0]:
                return
            first = block * BLOCK
            count = min(<Py_ssize_t> BLOCK, terms - first)
            for i in range(BLOCK):
                weight[i] = i < count
            for i in range(count if self.wide else 0):
                weight[i] = self.shrunk[first + i] * self.local[first + i] ** 2
            for j in range(self.order):
                for i in range(count):
                    self.panel[j * BLOCK + i] = a[(first + i) * along + j * across]
            add_gram(&self.panel[0], self.order, weight, &self.gram[0, 0])
        self.reduce()
        self.stale = False

    cdef void reduce(self) noexcept nogil:
        """Do the work on a new `gram` that all scales share."""

    cdef double factor(self, double scale, double noise) noexcept nogil:
        """Move to these scales, and give log p(aim) + rows log(2 pi) / 2, with beta summed out."""
        return -INFINITY

    cdef void divide(self, double* x) noexcept nogil:
        """Apply the inverse of the factored matrix."""

    cdef void solve(
        self, const double* u, const double* e, double pull, double* out
    ) noexcept nogil:
        """out = V (u / S + A'(e + pull aim / noise) / noise), where V is the posterior covariance.

        NULL stands for zeros. If u and e are standard normal and `pull` is 1, it is a draw.
        """
        cdef double* work = &self.by_row[0]
        cdef Py_ssize_t i, j
        for i in range(self.rows):
            work[i] = pull * self.aim[i] / self.noise + (e[i] if e else 0)
        if self.wide:
            for j in range(self.size if u else 0):
                add_multiple(work, -u[j] * self.sd(j) / self.noise, &self.columns[j, 0], self.rows)
            self.divide(work)
        for j in range(self.size):
            out[j] = self.sd(j) / self.noise * dot(&self.columns[j, 0], work, self.rows)
            out[j] += u[j] if u else 0
        if not self.wide:
            self.divide(out)
        for j in range(self.size):
            out[j] *= self.sd(j)

    def log_marginal(self, double scale, double noise):
        """`factor`, for Python."""
        cdef bint cancelled = False
        self.prepare(&cancelled)
        return self.factor(scale, noise)

    def draw(self, const double[::1] u, const double[::1] e):
        """Turn standard normals into a posterior draw, at the scales of `log_marginal`."""
        result = np.empty(self.size)
        cdef double[::1] out = result
        self.solve(&u[0], &e[0], 1, &out[0])
        return result


cdef class Tall(Regression):
    """Cholesky's factor, which stays accurate however unequal the local scales are.

    To LAPACK, which reads by columns, our lower triangles are upper ones.
    """

    cdef double[:, ::1] root
    cdef double[::1] mean

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.root, self.mean = np.zeros_like(self.gram), workspace(self.size)

    cdef double factor(self, double scale, double noise) noexcept nogil:
        cdef double* work = &self.mean[0]
        cdef Py_ssize_t i, j
        cdef int failed
        self.scale, self.noise = scale, noise
        for j in range(self.size):
            work[j] = self.sd(j) / noise
            for i in range(j + 1):
                self.root[j, i] = work[j] * work[i] * self.gram[j, i]
            self.root[j, j] += 1
        dpotrf("U", &self.size, &self.root[0, 0], &self.size, &failed)
        if failed:
            return -INFINITY
        # A sum of squares at the mean, since a difference of two would cancel in a precise fit.
        self.solve(NULL, NULL, 1, work)
        cdef double result = -self.rows * log(noise) - self.find_residual(work) / noise**2 / 2
        for j in range(self.size):
            result -= log(self.root[j, j]) + (work[j] / self.sd(j)) ** 2 / 2
        return result

    cdef void divide(self, double* x) noexcept nogil:
        cdef int one = 1
        dtrsv("U", "T", "N", &self.size, &self.root[0, 0], &self.size, x, &one)
        dtrsv("U", "N", "N", &self.size, &self.root[0, 0], &self.size, x, &one)


cdef class Wide(Regression):
    """The draw of Bhattacharya, Chakraborty and Mallick (2016), through a rows x rows matrix.

    `gram` is rotated to a tridiagonal once, after which each new pair of scales costs O(rows).
    The few columns that are not shrunk are added by the Sherman-Morrison formula.
    """

    cdef const Py_ssize_t[::1] fixed
    cdef double[:, ::1] rotated  # the fixed columns, and then `aim`
    cdef double[:, ::1] updates  # w such that each fixed column takes w w' from the inverse
    cdef double[::1] diagonal, beside, reflections, pivots, multipliers

    def __init__(self, columns, aim, local, shrunk):
        super().__init__(columns, aim, local, shrunk)
        self.fixed = np.flatnonzero(shrunk == 0)
        self.rotated, self.updates = np.zeros((2, len(self.fixed) + 1, self.rows))
        self.diagonal, self.beside, self.reflections = np.zeros((3, self.rows))
        self.pivots, self.multipliers = np.zeros((2, self.rows))

    cdef void reduce(self) noexcept nogil:
        cdef int failed, room = self.panel.shape[0], count = self.fixed.shape[0]
        cdef Py_ssize_t i, k
        for k in range(self.rows):
            for i in range(k):
                self.gram[i, k] = self.gram[k, i]
        dsytrd(
            "L", &self.rows, &self.gram[0, 0], &self.rows, &self.diagonal[0], &self.beside[0],
            &self.reflections[0], &self.panel[0], &room, &failed,
        )
        for k in range(count + 1):
            for i in range(self.rows):
                self.rotated[k, i] = self.columns[self.fixed[k], i] if k < count else self.aim[i]
            self.rotate("T", &self.rotated[k, 0])

    cdef void rotate(self, char* transpose, double* x) noexcept nogil:
        """Apply Q or Q', where gram = Q tridiagonal Q'."""
        cdef int failed, one = 1, count = self.rows - 1
        cdef double unused
        if count:
            dorm2r(
                "L", transpose, &count, &one, &count, &self.gram[0, 1], &self.rows,
                &self.reflections[0], x + 1, &count, &unused, &failed,
            )

    cdef double factor(self, double scale, double noise) noexcept nogil:
        cdef double ratio = (scale / noise) ** 2, gain, log_determinant = 0
        cdef Py_ssize_t i, k
        cdef int failed
        self.scale, self.noise = scale, noise
        for i in range(self.rows):
            self.pivots[i] = 1 + ratio * self.diagonal[i]
            self.multipliers[i] = ratio * self.beside[i]
        dpttrf(&self.rows, &self.pivots[0], &self.multipliers[0], &failed)
        if failed:
            return -INFINITY
        for i in range(self.rows):
            log_determinant += log(self.pivots[i])
        for k in range(self.fixed.shape[0]):
            ratio = (self.local[self.fixed[k]] / noise) ** 2
            gain = 1 + ratio * self.quadratic(k)
            log_determinant += log(gain)
            for i in range(self.rows):
                self.updates[k, i] *= sqrt(ratio / gain)
        cdef double squares = self.quadratic(self.fixed.shape[0]) / noise**2
        return -self.rows * log(noise) - (log_determinant + squares) / 2

    cdef double quadratic(self, Py_ssize_t k) noexcept nogil:
        """Divide rotated[k] into updates[k], with the first k fixed columns, and multiply them."""
        cdef Py_ssize_t i
        for i in range(self.rows):
            self.updates[k, i] = self.rotated[k, i]
        self.divide_rotated(&self.updates[k, 0], k)
        return dot(&self.updates[k, 0], &self.rotated[k, 0], self.rows)

    cdef void divide_rotated(self, double* x, Py_ssize_t count) noexcept nogil:
        cdef int failed, one = 1
        cdef Py_ssize_t k
        for k in range(count):
            self.panel[k] = dot(&self.updates[k, 0], x, self.rows)
        dpttrs(&self.rows, &one, &self.pivots[0], &self.multipliers[0], x, &self.rows, &failed)
        for k in range(count):
            add_multiple(x, -self.panel[k], &self.updates[k, 0], self.rows)

    cdef void divide(self, double* x) noexcept nogil:
        self.rotate("T", x)
        self.divide_rotated(x, self.fixed.shape[0])
        self.rotate("N", x)
