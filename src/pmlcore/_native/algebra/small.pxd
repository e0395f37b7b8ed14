# The upper triangle of a symmetric matrix that is often too small to be worth a call of BLAS.
# Its rows are padded with zeros to a multiple of PAD, and are as many. The lower triangle is
# working space.

from libc.math cimport sqrt

from pmlcore._native.simd cimport (
    LANES,
    TILE,
    add_multiple,
    load,
    splat,
    store,
    sum_lanes,
    vec,
)

cdef enum:
    PAD = 16
    SMALL = 700  # the most rows for which `cholesky` beats LAPACK
    STRETCH = 512  # columns of eight rows that fit in the first-level cache


cdef inline void subtract_tile(
    const double* x, const double* z, Py_ssize_t stride, Py_ssize_t count, double* out,
    Py_ssize_t out_stride,
) noexcept nogil:
    cdef vec sums[4][4]
    cdef Py_ssize_t i
    cdef int a, b
    for a in range(4):
        for b in range(TILE):
            sums[a][b] = splat(0)
    for i in range(count // LANES):
        for a in range(4):
            for b in range(TILE):
                sums[a][b] += load(x + a * stride + i * LANES) * load(z + b * stride + i * LANES)
    for a in range(4):
        for b in range(TILE):
            out[a * out_stride + b] -= sum_lanes(sums[a][b])


cdef inline void subtract_gram(
    const double* x, Py_ssize_t rows, Py_ssize_t stride, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """out -= x x', for an x that is padded likewise."""
    cdef Py_ssize_t a, b, start = 0
    while start < stride:
        for a in range(0, rows, 4):
            b = a
            while b < rows:
                subtract_tile(
                    x + a * stride + start, x + b * stride + start, stride,
                    min(<Py_ssize_t> STRETCH, stride - start), out + a * out_stride + b, out_stride,
                )
                b += TILE
        start += STRETCH


cdef inline void subtract_rows_above(double* u, Py_ssize_t stride, Py_ssize_t first) noexcept nogil:
    """Take the part of all the earlier rows out of the four from `first`."""
    cdef vec sums[4][2]
    cdef Py_ssize_t k, column = first - first % (2 * LANES)
    cdef int a, b
    while column < stride:
        for a in range(4):
            for b in range(2):
                sums[a][b] = load(u + (first + a) * stride + column + b * LANES)
        for k in range(first):
            for a in range(4):
                for b in range(2):
                    sums[a][b] -= u[k * stride + first + a] * load(
                        u + k * stride + column + b * LANES
                    )
        for a in range(4):
            for b in range(2):
                store(u + (first + a) * stride + column + b * LANES, sums[a][b])
        column += 2 * LANES


cdef inline void cholesky(double* u, Py_ssize_t rows, Py_ssize_t stride) noexcept nogil:
    """Overwrite it with U, where it is U'U. If there is none, the diagonal gets a NaN."""
    cdef Py_ssize_t first, j, k, skip
    cdef double inverse
    cdef double* row
    for first in range(0, rows, 4):
        subtract_rows_above(u, stride, first)
        skip = first - first % LANES
        for j in range(first, min(first + 4, rows)):
            row = u + j * stride
            inverse = 1 / sqrt(row[j])
            for k in range(skip, stride):
                row[k] *= inverse
            for k in range(j + 1, min(first + 4, rows)):
                add_multiple(u + k * stride + skip, -row[k], row + skip, stride - skip)
