"""What a mixture's search does many times over: k-means, and a short run of EM from its labels."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dsyev, dtrtri

from pmlcore._native.learning.mixture cimport Components
from pmlcore._native.simd cimport BLOCK, total
from pmlcore._native.task cimport workspace

cdef enum:
    PASSES = 5  # of Lloyd's algorithm

cdef double VESTIGE = 1e-10  # rows that an abandoned component keeps
cdef double RESOLVED = 4e-15  # the share of its trace below which an eigenvalue is lost in rounding


cdef class ShortRun:
    """Plain EM from a partition, with every covariance at least the identity.

    `log_likelihood` is that before the last step, which can only have raised it.
    """

    cdef Components parts
    cdef const double[:, :, ::1] x
    cdef double[:, :, ::1] moments, covariances
    cdef double[::1] work
    cdef Py_ssize_t rows
    cdef bint shared
    cdef double gain
    cdef readonly double log_likelihood

    def __init__(self, x, rows, const Py_ssize_t[::1] labels, count, diagonal, shared):
        d = x.shape[1]
        roots = np.zeros((count, d, d)) + np.eye(d)
        self.parts = Components(np.ones(count), np.zeros((count, d)), roots, diagonal)
        self.x, self.rows, self.shared = x, rows, shared
        self.moments, self.covariances = np.zeros((count, d + 1, d + 1)), np.zeros((count, d, d))
        self.work, self.log_likelihood, self.gain = workspace(5 * d), -INFINITY, INFINITY
        cdef Py_ssize_t block, i
        with nogil:
            for block in range(self.x.shape[0]):
                self.parts.shares[:] = 0
                for i in range(min(<Py_ssize_t> BLOCK, self.rows - block * BLOCK)):
                    self.parts.shares[labels[block * BLOCK + i] * BLOCK + i] = 1
                self.parts.add_moments(&self.x[block, 0, 0], &self.moments[0, 0, 0])
            self.maximize()

    def advance(self, int steps, double tolerance):
        """Take so many steps, or stop once a step has gained less than `tolerance` per row."""
        cdef double value
        cdef Py_ssize_t block
        with nogil:
            while steps > 0 and self.gain >= tolerance:
                self.moments[:, :, :] = 0
                value = 0
                for block in range(self.x.shape[0]):
                    self.parts.score(&self.x[block, 0, 0])
                    value += self.parts.share_out(self.rows - block * BLOCK)
                    self.parts.add_moments(&self.x[block, 0, 0], &self.moments[0, 0, 0])
                self.gain = (value - self.log_likelihood) / self.rows
                self.log_likelihood, steps = value, steps - 1
                self.maximize()

    def estimate(self):
        """The weights, means and covariances, as views that the next step changes."""
        return tuple(map(np.asarray, (self.parts.weights, self.parts.means, self.covariances)))

    cdef void maximize(self) noexcept nogil:
        cdef Py_ssize_t k, i, j, count = self.parts.count, d = self.parts.columns
        cdef size_t size = d * d * sizeof(double)
        cdef double rows, scatter
        cdef double* shift = &self.work[0]
        self.covariances[:, :, :] = 0
        for k in range(count):
            rows = self.moments[k, 0, 0] + VESTIGE
            self.parts.weights[k] = rows / self.rows
            for i in range(d):
                shift[i] = self.moments[k, i + 1, 0] / rows
                self.parts.means[k, i] += shift[i]
                for j in range(i if self.parts.diagonal else 0, i + 1):
                    scatter = self.moments[k, i + 1, j + 1] - rows * shift[i] * shift[j]
                    if self.shared:
                        self.covariances[0, i, j] += scatter / self.rows
                    else:
                        self.covariances[k, i, j] = scatter / rows
        for k in range(count):
            if self.shared and k:
                memcpy(&self.covariances[k, 0, 0], &self.covariances[0, 0, 0], size)
                memcpy(&self.parts.roots[k, 0, 0], &self.parts.roots[0, 0, 0], size)
            elif self.parts.diagonal:
                for i in range(d):
                    self.covariances[k, i, i] = max(self.covariances[k, i, i], 1.0)
                    self.parts.roots[k, i, i] = 1 / sqrt(self.covariances[k, i, i])
            else:
                self.floor_and_invert(&self.covariances[k, 0, 0], &self.parts.roots[k, 0, 0])
        self.parts.prepare()

    cdef void floor_and_invert(self, double* covariance, double* root) noexcept nogil:
        """Raise a lower triangle's eigenvalues to 1. LAPACK sees it as an upper one."""
        cdef int i, j, m, failed, d = self.parts.columns, room = 4 * d
        cdef double* variances = &self.work[0]
        cdef double least = 0
        for i in range(d):
            least += RESOLVED * covariance[i * d + i]
        least = max(least, 1.0)
        memcpy(root, covariance, d * d * sizeof(double))
        for i in range(d):
            root[i * d + i] -= least
        dpotrf("U", &d, root, &d, &failed)
        if failed:
            memcpy(root, covariance, d * d * sizeof(double))
            dsyev("V", "U", &d, root, &d, variances, variances + d, &room, &failed)
            for m in range(d):
                for i in range(d if variances[m] < least else 0):
                    for j in range(i + 1):
                        covariance[i * d + j] += (
                            (least - variances[m]) * root[m * d + i] * root[m * d + j]
                        )
        memcpy(root, covariance, d * d * sizeof(double))
        dpotrf("U", &d, root, &d, &failed)
        dtrtri("U", "N", &d, root, &d, &failed)
        for i in range(d):
            for j in range(i):
                covariance[j * d + i] = covariance[i * d + j]


def k_means(
    const double[:, :, ::1] x, Py_ssize_t rows, Py_ssize_t count, const double[:, ::1] uniforms
):
    """Labels after greedy k-means++ seeding (Arthur and Vassilvitskii 2007) and a few passes.

    Each centre is the best of as many rows as `uniforms` has columns.
    """
    result = np.zeros(x.shape[0] * BLOCK, np.intp)
    cdef Py_ssize_t[::1] labels = result
    cdef double[:, ::1] centres = np.zeros((count, x.shape[1] + 1))  # each ends in its rows
    cdef double[::1] nearest = np.ones(len(result)), tried = workspace(len(result))
    cdef double[::1] best = workspace(len(result)), point = workspace(x.shape[1])
    cdef double whole = rows, least, left, outcome
    cdef Py_ssize_t k, attempt, i, j, d = x.shape[1]
    cdef int _pass
    with nogil:
        for k in range(count):
            least = INFINITY
            for attempt in range(uniforms.shape[1] if k else 1):
                left, i = whole * uniforms[k, attempt] - nearest[0], 0
                while left >= 0 and i < rows - 1:
                    i += 1
                    left -= nearest[i]
                for j in range(d):
                    point[j] = x[i // BLOCK, j, i % BLOCK]
                find_distances(x, &point[0], &tried[0])
                for i in range(rows if k else 0):
                    tried[i] = min(tried[i], nearest[i])
                outcome = total(&tried[0], rows)
                if outcome < least:
                    least = outcome
                    memcpy(&best[0], &tried[0], rows * sizeof(double))
                    memcpy(&centres[k, 0], &point[0], d * sizeof(double))
            memcpy(&nearest[0], &best[0], rows * sizeof(double))
            whole = least
        for _pass in range(PASSES):
            nearest[:] = INFINITY
            for k in range(count):
                find_distances(x, &centres[k, 0], &tried[0])
                for i in range(rows):
                    labels[i] = k if tried[i] < nearest[i] else labels[i]
                    nearest[i] = min(tried[i], nearest[i])
            centres[:, :] = 0
            for i in range(rows):
                centres[labels[i], d] += 1
                for j in range(d):
                    centres[labels[i], j] += x[i // BLOCK, j, i % BLOCK]
            for k in range(count):
                for j in range(d):
                    centres[k, j] /= max(centres[k, d], 1.0)
    return result[:rows]


cdef void find_distances(
    const double[:, :, ::1] x, const double* point, double* out
) noexcept nogil:
    """Each row's squared distance from the point."""
    cdef double squares[BLOCK]
    cdef const double* column
    cdef Py_ssize_t block, i, j
    for block in range(x.shape[0]):
        memset(squares, 0, sizeof(squares))
        for j in range(x.shape[1]):
            column = &x[block, j, 0]
            for i in range(BLOCK):
                squares[i] += (column[i] - point[j]) * (column[i] - point[j])
        memcpy(out + block * BLOCK, squares, sizeof(squares))
