"""Symmetric matrices that are a forest bordered by dense rows and columns, and their factors."""

import numpy as np

from libc.math cimport NAN, log, sqrt
from scipy.linalg.cython_blas cimport dgemv, dsyrk, dtrmv, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dpotri

from pmlcore._native.simd cimport add_multiple, dot


cdef class BlockArrow:
    """The nodes come first, each before its `parent` (-1 for a root), and then `dense` rows.

    A node couples only with its ancestors, of which it has `heights`. tree[j, k] couples node j
    with its k-th ancestor, and link[j] with the dense rows, whose own upper triangle is in `tail`.
    An array that would be empty has a length of 1.
    """

    def __init__(self, parent, heights, dense, arrays=None):
        self.parent, self.heights, self.nodes, self.dense = parent, heights, len(parent), dense
        self.stride, rows, depth = max(dense, 1), max(self.nodes, 1), np.max(heights, initial=0) + 1
        shapes = (rows, depth), (rows, self.stride), (self.stride, self.stride)
        self.tree, self.link, self.tail = arrays or [np.zeros(shape) for shape in shapes]

    @property
    def arrays(self):
        return np.asarray(self.tree), np.asarray(self.link), np.asarray(self.tail)


cdef class BlockArrowCholesky(BlockArrow):
    """L, where L L' is a multiple of the `given` matrix, and whatever has been added to that.

    Children are eliminated first, so L has no entry that the matrix lacks.
    """

    def __init__(self, BlockArrow given):
        super().__init__(given.parent, given.heights, given.dense)
        self.given = given

    cdef void reset(self, double scale) noexcept nogil:
        """Start again from `scale` times the given matrix."""
        set_multiple(self.tree, scale, self.given.tree)
        set_multiple(self.link, scale, self.given.link)
        set_multiple(self.tail, scale, self.given.tail)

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
            "L", "N", &self.dense, &self.nodes, &minus_one, &self.link[0, 0], &self.stride, &one,
            &self.tail[0, 0], &self.stride,
        )
        dpotrf("L", &self.dense, &self.tail[0, 0], &self.stride, &failed)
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
        dtrmv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)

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
        dtrsv("L", "N", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)

    cdef void solve_transposed(self, double* x) noexcept nogil:
        """x = L^-T x."""
        cdef Py_ssize_t j, k, above
        cdef int step = 1
        dtrsv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)
        add_links(self, "T", -1, x + self.nodes, x)
        for j in range(self.nodes - 1, -1, -1):
            above, k = self.parent[j], 1
            while above >= 0:
                x[j] -= self.tree[j, k] * x[above]
                above, k = self.parent[above], k + 1
            x[j] *= self.tree[j, 0]

    def invert(self):
        """Those entries of (L L')^-1 that the matrix has (Takahashi, Fagan and Chen 1973)."""
        cdef BlockArrow inverse = BlockArrow(self.parent, self.heights, self.dense)
        cdef int failed
        _, link, tail = inverse.arrays
        tail[:] = self.tail
        dpotri("L", &self.dense, &inverse.tail[0, 0], &self.stride, &failed)
        tail[:] = np.triu(tail) + np.triu(tail, 1).T
        np.matmul(self.link, tail, out=link)
        with nogil:
            invert_forest(self, inverse)
        return inverse


cdef void invert_forest(BlockArrow factor, BlockArrow inverse) noexcept nogil:
    """Work from the roots down. inverse.link starts as factor.link @ inverse.tail."""
    cdef Py_ssize_t j, k, m, above, other, dense = factor.dense
    cdef double total, scale
    for j in range(factor.nodes - 1, -1, -1):
        above, scale = j, factor.tree[j, 0]
        for k in range(1, factor.heights[j] + 1):
            above, other = factor.parent[above], j
            total = dot(&factor.link[j, 0], &inverse.link[above, 0], dense)
            for m in range(1, factor.heights[j] + 1):
                other = factor.parent[other]
                total += factor.tree[j, m] * inverse.entry(above, other)[0]
            inverse.tree[j, k] = -scale * total
            add_multiple(&inverse.link[j, 0], factor.tree[j, k], &inverse.link[above, 0], dense)
        for k in range(dense):
            inverse.link[j, k] *= -scale
        total = dot(&factor.link[j, 0], &inverse.link[j, 0], dense)
        total += dot(&factor.tree[j, 0] + 1, &inverse.tree[j, 0] + 1, factor.heights[j])
        inverse.tree[j, 0] = scale * (scale - total)


cdef inline void add_links(
    BlockArrow a, char* turn, double sign, double* x, double* y
) noexcept nogil:
    cdef double one = 1
    cdef int step = 1
    dgemv(turn, &a.dense, &a.nodes, &sign, &a.link[0, 0], &a.stride, x, &step, &one, y, &step)


cdef inline void set_multiple(double[:, ::1] y, double a, const double[:, ::1] x) noexcept nogil:
    cdef double* target = &y[0, 0]
    cdef const double* source = &x[0, 0]
    cdef Py_ssize_t i
    for i in range(x.shape[0] * x.shape[1]):
        target[i] = a * source[i]
