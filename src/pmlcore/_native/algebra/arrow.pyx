"""The Cholesky factor L of a matrix that is a forest bordered by a few dense rows and columns."""

import numpy as np

from libc.math cimport NAN, log, sqrt
from scipy.linalg.cython_blas cimport dgemv, dsyrk, dtrmv, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from pmlcore._native.simd cimport add_multiple


cdef class Arrow:
    """Nested effects couple only with their ancestors, so eliminating children first fills nothing.

    The nodes come first, each before its `parent` (-1 for a root), and then the dense part.
    tree[j, k] couples node j with its k-th ancestor, link[j] with the dense part, and `tail` is the
    dense part's own block.
    """

    def __init__(self, parent, tree, link, tail):
        self.parent, self.given_tree, self.given_link, self.given_tail = parent, tree, link, tail
        self.tree, self.link, self.tail = np.array(tree), np.array(link), np.array(tail)
        self.nodes, self.dense = link.shape

    cdef void reset(self, double scale) noexcept nogil:
        """Start again from `scale` times the given matrix."""
        set_multiple(self.tree, scale, self.given_tree)
        set_multiple(self.link, scale, self.given_link)
        set_multiple(self.tail, scale, self.given_tail)

    cdef void add(self, Py_ssize_t row, Py_ssize_t ahead, double value) noexcept nogil:
        """Add to the entry (row, row + ahead). In the forest, those two must be in one line."""
        if row < self.nodes:
            self.tree[row, ahead] += value
        else:
            self.tail[row - self.nodes, row - self.nodes + ahead] += value

    cdef double factorize(self) noexcept nogil:
        """Return log det L, or NaN if the matrix is not positive definite.

        The forest's diagonal is left inverted.
        """
        cdef Py_ssize_t j, k, above, depth = self.tree.shape[1]
        cdef double inverse, product = 1, result = 0, one = 1, minus_one = -1
        cdef double* row
        cdef double* link
        cdef int failed
        for j in range(self.nodes):
            row, link = &self.tree[j, 0], &self.link[j, 0]
            inverse = row[0] = 1 / sqrt(row[0])
            product *= inverse
            if not 1e-100 < product < 1e100:
                result, product = result - log(product), 1
            for k in range(1, depth):
                row[k] *= inverse
            for k in range(self.dense):
                link[k] *= inverse
            above, k = self.parent[j], 1
            while above >= 0:
                add_multiple(&self.tree[above, 0], -row[k], row + k, depth - k)
                add_multiple(&self.link[above, 0], -row[k], link, self.dense)
                above, k = self.parent[above], k + 1
        # To LAPACK, which reads by columns, the upper triangle of `tail` is a lower one.
        dsyrk(
            "L", "N", &self.dense, &self.nodes, &minus_one, &self.link[0, 0], &self.dense, &one,
            &self.tail[0, 0], &self.dense,
        )
        dpotrf("L", &self.dense, &self.tail[0, 0], &self.dense, &failed)
        for j in range(self.dense):
            result += log(self.tail[j, j])
        return NAN if failed else result - log(product)

    cdef void multiply_transposed(self, double* x) noexcept nogil:
        """x = L' x."""
        cdef Py_ssize_t j, k, above
        cdef int step = 1
        for j in range(self.nodes):
            x[j] /= self.tree[j, 0]
            above, k = self.parent[j], 1
            while above >= 0:
                x[j] += self.tree[j, k] * x[above]
                above, k = self.parent[above], k + 1
        add_links(self, "T", 1, x + self.nodes, x)
        dtrmv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.dense, x + self.nodes, &step)

    cdef void solve(self, double* x) noexcept nogil:
        """x = L^-1 x."""
        cdef Py_ssize_t j, k, above
        cdef int step = 1
        for j in range(self.nodes):
            x[j] *= self.tree[j, 0]
            above, k = self.parent[j], 1
            while above >= 0:
                x[above] -= self.tree[j, k] * x[j]
                above, k = self.parent[above], k + 1
        add_links(self, "N", -1, x, x + self.nodes)
        dtrsv("L", "N", "N", &self.dense, &self.tail[0, 0], &self.dense, x + self.nodes, &step)

    cdef void solve_transposed(self, double* x) noexcept nogil:
        """x = L^-T x."""
        cdef Py_ssize_t j, k, above
        cdef int step = 1
        dtrsv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.dense, x + self.nodes, &step)
        add_links(self, "T", -1, x + self.nodes, x)
        for j in range(self.nodes - 1, -1, -1):
            above, k = self.parent[j], 1
            while above >= 0:
                x[j] -= self.tree[j, k] * x[above]
                above, k = self.parent[above], k + 1
            x[j] *= self.tree[j, 0]


cdef inline void add_links(Arrow a, char* turn, double sign, double* x, double* y) noexcept nogil:
    cdef double one = 1
    cdef int step = 1
    dgemv(turn, &a.dense, &a.nodes, &sign, &a.link[0, 0], &a.dense, x, &step, &one, y, &step)


cdef inline void set_multiple(double[:, ::1] y, double a, const double[:, ::1] x) noexcept nogil:
    cdef double* target = &y[0, 0]
    cdef const double* source = &x[0, 0]
    cdef Py_ssize_t i
    for i in range(x.shape[0] * x.shape[1]):
        target[i] = a * source[i]
