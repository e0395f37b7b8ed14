"""Passes over a design matrix, in any memory order: factor it, repack it, check a solution."""

import numpy as np

from libc.math cimport copysign, fma, sqrt
from libc.string cimport memset

from pmlcore._native.algebra.products cimport add_gram, combine
from pmlcore._native.simd cimport BLOCK, add_multiple, dot
from pmlcore._native.task cimport workspace

BLOCK_ROWS = BLOCK


cdef void gather(const double[:, :] x, Py_ssize_t start, double* panel) noexcept nogil:
    cdef Py_ssize_t i, j, count = min(<Py_ssize_t> BLOCK, x.shape[0] - start)
    if count < BLOCK:
        memset(panel, 0, x.shape[1] * BLOCK * sizeof(double))
    for j in range(x.shape[1]):
        for i in range(count):
            panel[j * BLOCK + i] = x[start + i, j]


cdef void absorb(double* triangle, double* panel, Py_ssize_t size) noexcept nogil:
    """Reflect the panel's rows into an upper triangle, one Householder step per column."""
    cdef Py_ssize_t j, k
    cdef double below, pivot, norm, head, factor
    cdef double* column
    cdef double* row
    for j in range(size):
        column, row = panel + j * BLOCK, triangle + j * size
        below = dot(column, column, BLOCK)
        if below < 1e-290:  # Nothing is left of this column but the underflow of rounding errors.
            continue
        pivot = row[j]
        norm = copysign(sqrt(pivot * pivot + below), pivot)
        head = pivot + norm
        row[j] = -norm
        for k in range(j + 1, size):
            factor = -(head * row[k] + dot(column, panel + k * BLOCK, BLOCK)) / (norm * head)
            row[k] += factor * head
            add_multiple(panel + k * BLOCK, factor, column, BLOCK)


def absorb_rows(double[:, ::1] r, const double[:, :] x, const double[:, :] beside):
    """Update R of a QR factorization with more rows: those of `x` and `beside`, side by side."""
    cdef Py_ssize_t block, size = x.shape[1] + beside.shape[1]
    cdef double[::1] panel = workspace(size * BLOCK + 1)
    with nogil:
        for block in range((x.shape[0] + BLOCK - 1) // BLOCK):
            gather(x, block * BLOCK, &panel[0])
            gather(beside, block * BLOCK, &panel[x.shape[1] * BLOCK])
            absorb(&r[0, 0], &panel[0], size)


def pack(const double[:, :] x, const double[:, ::1] directions, double[:, :, ::1] out):
    """Write x @ directions.T into `out`, as panels."""
    cdef Py_ssize_t block, columns = x.shape[1]
    cdef double[::1] panel = workspace(columns * BLOCK)
    with nogil:
        for block in range(out.shape[0]):
            gather(x, block * BLOCK, &panel[0])
            combine(
                &panel[0], columns, &directions[0, 0], columns, directions.shape[0],
                &out[block, 0, 0], BLOCK,
            )


cdef inline void add_product(double* high, double* low, double a, double b) noexcept nogil:
    """(high, low) += a * b, keeping the rounding errors of the product and of the sum."""
    cdef double product = fma(a, b, 0)  # As a plain product, it could be fused into the sums below.
    cdef double total = high[0] + product
    cdef double absorbed = total - high[0]
    low[0] += (high[0] - (total - absorbed)) + (product - absorbed) + fma(a, b, -product)
    high[0] = total


def normal_residual(const double[:, :] x, const double[:] y, const double[::1] beta):
    """Return x.T @ r and r @ r for r = y - x @ beta, as if in twice the precision.

    Each element of x.T @ r comes as a row of parts, to be added up exactly.
    The sums are those of Ogita, Rump and Oishi (2005), "Accurate sum and dot product".
    """
    cdef Py_ssize_t block, start, i, j, k, columns = x.shape[1]
    cdef double[::1] panel = workspace(columns * BLOCK)
    cdef double[::1] high = workspace(columns * BLOCK), low = workspace(columns * BLOCK)
    cdef double r[BLOCK]
    cdef double r_low[BLOCK]
    cdef double rounded, squares = 0
    with nogil:
        for block in range((x.shape[0] + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            gather(x, start, &panel[0])
            for i in range(BLOCK):
                r[i], r_low[i] = y[start + i] if start + i < x.shape[0] else 0, 0
            for j in range(columns):
                for i in range(BLOCK):
                    add_product(r + i, r_low + i, panel[j * BLOCK + i], -beta[j])
            for i in range(BLOCK):
                rounded = r[i] + r_low[i]
                r[i], r_low[i] = rounded, r_low[i] - (rounded - r[i])
            squares += dot(r, r, BLOCK)
            for j in range(columns):
                for i in range(BLOCK):
                    k = j * BLOCK + i
                    add_product(&high[k], &low[k], panel[k], r[i])
                    low[k] += panel[k] * r_low[i]
    parts = np.hstack([np.reshape(high, (columns, -1)), np.reshape(low, (columns, -1))])
    return parts, squares


def gram(const double[:, :, ::1] panels, const double[:, :, ::1] weights):
    """Return x.T @ diag(weights) @ x, of which only the lower triangle is meaningful."""
    result = np.zeros((panels.shape[1], panels.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t block
    with nogil:
        for block in range(panels.shape[0]):
            add_gram(&panels[block, 0, 0], panels.shape[1], &weights[block, 0, 0], &out[0, 0])
    return result


def level_sums(
    const double[:, :, ::1] panels, const double[::1] factors, const Py_ssize_t[::1] codes,
    Py_ssize_t levels,
):
    """Return the sums of x's rows times their `factors`, as (level, column)."""
    result = np.zeros((levels, panels.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t block, start, i, j, columns = panels.shape[1]
    cdef double[:, ::1] rows = np.empty((BLOCK, columns))
    with nogil:
        for block in range(panels.shape[0]):
            for j in range(columns):
                for i in range(BLOCK):
                    rows[i, j] = panels[block, j, i]
            start = block * BLOCK
            for i in range(min(<Py_ssize_t> BLOCK, codes.shape[0] - start)):
                add_multiple(&out[codes[start + i], 0], factors[start + i], &rows[i, 0], columns)
    return result


def row_squares(const double[:, :, ::1] panels, const double[::1] scales):
    """Return x ** 2 @ scales, with the last panel's padding."""
    result = np.zeros(panels.shape[0] * BLOCK)
    cdef double[::1] out = result
    cdef Py_ssize_t block, i, j
    with nogil:
        for block in range(panels.shape[0]):
            for j in range(panels.shape[1]):
                for i in range(BLOCK):
                    out[block * BLOCK + i] += scales[j] * panels[block, j, i] * panels[block, j, i]
    return result
