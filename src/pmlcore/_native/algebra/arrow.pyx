"""Symmetric matrices that are a forest bordered by dense rows and columns, and their factors."""

import numpy as np

from libc.math cimport NAN, sqrt
from scipy.linalg.cython_blas cimport dtrmv, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dpotri

from pmlcore._native.algebra.small cimport PAD, SMALL, cholesky, subtract_gram
from pmlcore._native.simd cimport add_multiple, dot, total
from pmlcore._native.special cimport log
from pmlcore._native.task cimport workspace


cdef class BlockArrow:
    """The nodes come first, each before its `parent` (-1 for a root), and then `dense` rows.

    A node couples only with its ancestors, of which it has `heights`. Nodes of one height lie
    together and form a layer, along which the loops vectorize. tree[k, j] couples node j with its
    k-th ancestor, and link[:, j] with the dense rows, whose own upper triangle is in `tail`. An
    array that would be empty has a length of 1.
    """

    def __init__(self, parent, heights, dense, arrays=None):
        self.parent, self.heights, self.nodes, self.dense = parent, heights, len(parent), dense
        shapes = _shapes(heights, max(self.nodes, 1), max(dense, 1))
        self.tree, self.link, self.tail = arrays or [np.zeros(shape) for shape in shapes]

    @property
    def arrays(self):
        return np.asarray(self.tree), np.asarray(self.link), np.asarray(self.tail)


def _shapes(heights, nodes, dense):
    return (heights[0] + 1 if len(heights) else 1, nodes), (dense, nodes), (dense, dense)


cdef class BlockArrowCholesky(BlockArrow):
    """L, where L L' is a multiple of the `given` matrix, and whatever has been added to that.

    Children are eliminated first, so L has no entry that the matrix lacks. A layer is `aligned`
    with its k-th ancestors if those lie in the same order, one for each node.
    """

    def __init__(self, BlockArrow given):
        nodes, self.stride = padded(given.nodes), padded(given.dense)
        shapes = _shapes(given.heights, nodes, self.stride)
        arrays = [np.asarray(workspace(a * b)).reshape(a, b) for a, b in shapes]
        super().__init__(given.parent, given.heights, given.dense, arrays)
        self.given, self.logs = given, workspace(max(nodes, self.stride))
        self.depth = len(self.tree) if self.nodes else 0
        self.starts = np.searchsorted(np.negative(self.heights), np.arange(1 - self.depth, 2))
        cdef int[:, ::1] ancestors = np.empty(shapes[0], np.intc)
        cdef unsigned char[:, ::1] aligned = np.ones((len(self.tree), len(self.tree)), np.uint8)
        cdef Py_ssize_t j, k, layer
        for j in range(self.nodes):
            ancestors[0, j], layer = j, self.depth - 1 - self.heights[j]
            for k in range(1, self.heights[j] + 1):
                ancestors[k, j] = self.parent[ancestors[k - 1, j]]
                if ancestors[k, j] - self.starts[layer + k] != j - self.starts[layer]:
                    aligned[layer, k] = False
        self.ancestors, self.aligned = ancestors, aligned

    cdef void reset(self, double scale) noexcept nogil:
        """Start again from `scale` times the given matrix."""
        set_multiple(self.tree, scale, self.given.tree)
        set_multiple(self.link, scale, self.given.link)
        set_multiple(self.tail, scale, self.given.tail)

    cdef double factorize(self) noexcept nogil:
        """Return log det L, or NaN if the matrix is not positive definite.

        The forest's diagonal is left inverted.
        """
        cdef Py_ssize_t layer, j
        for layer in range(self.depth):
            eliminate(self, layer)
        cdef double result = -log_product(&self.tree[0, 0], self.nodes, &self.logs[0])
        if not factorize_tail(self):
            return NAN
        for j in range(self.dense):
            self.logs[j] = self.tail[j, j]
        return result + log_product(&self.logs[0], self.dense, &self.logs[0])

    cdef void multiply_transposed(self, double* x) noexcept nogil:
        """x = L' x."""
        cdef Py_ssize_t layer, j
        cdef int step = 1
        for layer in range(self.depth):
            for j in range(self.starts[layer], self.starts[layer + 1]):
                x[j] /= self.tree[0, j]
            add_ancestors(self, layer, 1, x)
        for j in range(self.dense):
            add_multiple(x, x[self.nodes + j], &self.link[j, 0], self.nodes)
        dtrmv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)

    cdef void solve(self, double* x) noexcept nogil:
        """x = L^-1 x."""
        cdef Py_ssize_t layer, j, k
        cdef int step = 1
        for layer in range(self.depth):
            scale_layer(self, layer, x)
            for k in range(1, self.depth - layer):
                subtract_upwards(self, layer, k, x, x)
        for j in range(self.dense):
            x[self.nodes + j] -= dot(&self.link[j, 0], x, self.nodes)
        dtrsv("L", "N", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)

    cdef void solve_transposed(self, double* x) noexcept nogil:
        """x = L^-T x."""
        cdef Py_ssize_t layer, j
        cdef int step = 1
        dtrsv("L", "T", "N", &self.dense, &self.tail[0, 0], &self.stride, x + self.nodes, &step)
        for j in range(self.dense):
            add_multiple(x, -x[self.nodes + j], &self.link[j, 0], self.nodes)
        for layer in range(self.depth - 1, -1, -1):
            add_ancestors(self, layer, -1, x)
            scale_layer(self, layer, x)

    def invert(self):
        """Those entries of (L L')^-1 that the matrix has (Takahashi, Fagan and Chen 1973)."""
        cdef BlockArrow inverse = BlockArrow(self.parent, self.heights, self.dense)
        cdef int i, j, failed, stride = inverse.tail.shape[1]
        _, link, tail = inverse.arrays
        tail[:] = self.tail[:stride, :stride]
        dpotri("L", &self.dense, &inverse.tail[0, 0], &stride, &failed)
        for i in range(stride):
            for j in range(i):
                inverse.tail[i, j] = inverse.tail[j, i]
        cdef double[:, ::1] own = np.ascontiguousarray(self.arrays[1][:stride, :link.shape[1]].T)
        cdef double[:, ::1] found = own @ tail
        with nogil:
            invert_forest(self, own, inverse, found)
        link[:] = found.T
        return inverse


cdef Py_ssize_t padded(Py_ssize_t size):
    return (max(size, 1) + PAD - 1) // PAD * PAD


cdef inline void eliminate(BlockArrowCholesky a, Py_ssize_t layer) noexcept nogil:
    cdef Py_ssize_t j, k, m, height = a.depth - 1 - layer
    cdef double* diagonal = &a.tree[0, 0]
    for j in range(a.starts[layer], a.starts[layer + 1]):
        diagonal[j] = 1 / sqrt(diagonal[j])
    for m in range(1, height + 1):
        scale_layer(a, layer, &a.tree[m, 0])
        for k in range(1, m + 1):
            subtract_upwards(a, layer, k, &a.tree[m, 0], &a.tree[m - k, 0])
    for m in range(a.dense):
        scale_layer(a, layer, &a.link[m, 0])
        for k in range(1, height + 1):
            subtract_upwards(a, layer, k, &a.link[m, 0], &a.link[m, 0])


cdef inline bint factorize_tail(BlockArrowCholesky a) noexcept nogil:
    """To LAPACK, which reads by columns, the upper triangle of `tail` is a lower one."""
    cdef int failed = 0
    cdef double* tail = &a.tail[0, 0]
    subtract_gram(&a.link[0, 0], a.dense, a.link.shape[1] if a.nodes else 0, tail, a.stride)
    if a.dense <= SMALL:
        cholesky(tail, a.dense, a.stride)
    else:
        dpotrf("L", &a.dense, tail, &a.stride, &failed)
    return not failed


cdef inline void scale_layer(BlockArrowCholesky a, Py_ssize_t layer, double* x) noexcept nogil:
    cdef const double* inverse = &a.tree[0, 0]
    cdef Py_ssize_t j
    for j in range(a.starts[layer], a.starts[layer + 1]):
        x[j] *= inverse[j]


cdef inline void subtract_upwards(
    BlockArrowCholesky a, Py_ssize_t layer, Py_ssize_t k, const double* x, double* out
) noexcept nogil:
    """out[the k-th ancestor of j] -= tree[k, j] x[j], for each node j of a layer."""
    cdef Py_ssize_t j, first = a.starts[layer], stop = a.starts[layer + 1]
    cdef const double* weight = &a.tree[k, 0]
    cdef const int* above = &a.ancestors[k, 0]
    if a.aligned[layer, k]:
        out += a.starts[layer + k] - first
        for j in range(first, stop):
            out[j] -= weight[j] * x[j]
    else:
        for j in range(first, stop):
            out[above[j]] -= weight[j] * x[j]


cdef inline void add_ancestors(
    BlockArrowCholesky a, Py_ssize_t layer, double sign, double* x
) noexcept nogil:
    """x[j] += sign tree[k, j] x[the k-th ancestor of j], for each node j of a layer and each k."""
    cdef Py_ssize_t j, k, gap, first = a.starts[layer], stop = a.starts[layer + 1]
    cdef const double* weight
    cdef const int* above
    for k in range(1, a.depth - layer):
        weight, above, gap = &a.tree[k, 0], &a.ancestors[k, 0], a.starts[layer + k] - first
        if a.aligned[layer, k]:
            for j in range(first, stop):
                x[j] += sign * weight[j] * x[j + gap]
        else:
            for j in range(first, stop):
                x[j] += sign * weight[j] * x[above[j]]


cdef inline double log_product(const double* x, Py_ssize_t count, double* work) noexcept nogil:
    """The sum of the logarithms, or NaN unless every x is positive and finite."""
    cdef Py_ssize_t j
    for j in range(count):
        work[j] = log(x[j]) if (x[j] > 0) & (x[j] < 1e300) else NAN
    return total(work, count)


cdef void invert_forest(
    BlockArrow factor, double[:, ::1] own, BlockArrow inverse, double[:, ::1] found
) noexcept nogil:
    """Work from the roots down. `own` is the factor's link as (node, dense row).

    `found` starts as own @ inverse.tail, and ends as the inverse's link.
    """
    cdef Py_ssize_t j, k, m, above, other, dense = factor.dense
    cdef double inner, scale, sideways
    for j in range(factor.nodes - 1, -1, -1):
        above, scale, sideways = j, factor.tree[0, j], 0
        for k in range(1, factor.heights[j] + 1):
            above, other = factor.parent[above], j
            inner = dot(&own[j, 0], &found[above, 0], dense)
            for m in range(1, factor.heights[j] + 1):
                other = factor.parent[other]
                inner += factor.tree[m, j] * inverse.entry(above, other)[0]
            inverse.tree[k, j] = -scale * inner
            sideways += factor.tree[k, j] * inverse.tree[k, j]
            add_multiple(&found[j, 0], factor.tree[k, j], &found[above, 0], dense)
        for k in range(dense):
            found[j, k] *= -scale
        inverse.tree[0, j] = scale * (scale - sideways - dot(&own[j, 0], &found[j, 0], dense))


cdef inline void set_multiple(double[:, ::1] y, double a, const double[:, ::1] x) noexcept nogil:
    cdef double* target
    cdef const double* source
    cdef Py_ssize_t i, j
    for i in range(x.shape[0]):
        target, source = &y[i, 0], &x[i, 0]
        for j in range(x.shape[1]):
            target[j] = a * source[j]
