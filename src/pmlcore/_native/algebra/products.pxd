# Products of panels. A panel is BLOCK rows of a matrix, stored column after column and padded
# with zeros. Tiles of the result stay in registers while the panel streams past them.

from pmlcore._native.simd cimport BLOCK, LANES, TILE, load, splat, store, sum_lanes, vec


cdef inline void combine_tile(
    const double* x, Py_ssize_t columns, const double* weights, Py_ssize_t stride, int width,
    double* out, Py_ssize_t out_stride, bint adding,
) noexcept nogil:
    cdef vec sums[4][4]
    cdef Py_ssize_t tile, row, j
    cdef int m, t
    for tile in range(BLOCK // (TILE * LANES)):
        row = tile * TILE * LANES
        for m in range(width):
            for t in range(TILE):
                sums[m][t] = load(out + m * out_stride + row + t * LANES) if adding else splat(0)
        for j in range(columns):
            for m in range(width):
                for t in range(TILE):
                    sums[m][t] += load(x + j * BLOCK + row + t * LANES) * weights[m * stride + j]
        for m in range(width):
            for t in range(TILE):
                store(out + m * out_stride + row + t * LANES, sums[m][t])


cdef inline void combine_into(
    const double* x, Py_ssize_t columns, const double* weights, Py_ssize_t stride,
    Py_ssize_t count, double* out, Py_ssize_t step, bint adding,
) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(0, count - 3, 4):
        combine_tile(x, columns, weights + m * stride, stride, 4, out + m * step, step, adding)
    for m in range(count - count % 4, count):
        combine_tile(x, columns, weights + m * stride, stride, 1, out + m * step, step, adding)


cdef inline void combine(
    const double* x, Py_ssize_t columns, const double* weights, Py_ssize_t stride,
    Py_ssize_t count, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """out[m] = x @ weights[m], for `count` vectors of weights that lie `stride` apart."""
    combine_into(x, columns, weights, stride, count, out, out_stride, False)


cdef inline void add_combined(
    const double* x, Py_ssize_t columns, const double* weights, Py_ssize_t stride,
    Py_ssize_t count, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """out[m] += x @ weights[m]."""
    combine_into(x, columns, weights, stride, count, out, out_stride, True)


cdef inline void add_cross_tile(
    const double* x, int height, const double* z, int width, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef vec sums[4][4]
    cdef Py_ssize_t i
    cdef int j, k
    for k in range(width):
        for j in range(height):
            sums[k][j] = splat(0)
    for i in range(BLOCK // LANES):
        for k in range(width):
            for j in range(height):
                sums[k][j] += load(x + j * BLOCK + i * LANES) * load(z + k * BLOCK + i * LANES)
    for k in range(width):
        for j in range(height):
            out[k * stride + j] += sum_lanes(sums[k][j])


cdef inline void add_cross(
    const double* x, Py_ssize_t columns, const double* z, int width, double* out, Py_ssize_t stride
) noexcept nogil:
    """out[k] += x.T @ z[k], for a constant `width` of at most four columns of z."""
    cdef Py_ssize_t j
    for j in range(0, columns - 3, 4):
        add_cross_tile(x + j * BLOCK, 4, z, width, out + j, stride)
    for j in range(columns - columns % 4, columns):
        add_cross_tile(x + j * BLOCK, 1, z, width, out + j, stride)


cdef inline void add_gram(
    const double* x, Py_ssize_t columns, const double* weight, double* out
) noexcept nogil:
    """out += x.T @ diag(weight) @ x. Only the lower triangle of `out` is meaningful."""
    cdef double weighted[4 * BLOCK]
    cdef Py_ssize_t k = 0, m, i, width
    while k < columns:
        width = TILE if k + TILE <= columns else 1
        for m in range(width):
            for i in range(BLOCK):
                weighted[m * BLOCK + i] = weight[i] * x[(k + m) * BLOCK + i]
        if width == 1:
            add_cross(x, k + 1, weighted, 1, out + k * columns, columns)
        else:
            add_cross(x, k + TILE, weighted, TILE, out + k * columns, columns)
        k += width


cdef inline void add_by_index(
    double* out, const int* index, const double* x, const double* y, Py_ssize_t count
) noexcept nogil:
    """out[index[i]] += x[i] y[i]. A run of one index is summed first, as sorted rows have many."""
    cdef Py_ssize_t i
    cdef int last = index[0]
    cdef double run = 0
    for i in range(count):
        if index[i] != last:
            out[last] += run
            last, run = index[i], 0
        run += x[i] * y[i]
    out[last] += run
