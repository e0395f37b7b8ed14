"""Many piecewise cubics on the same knots."""

import numpy as np

from pmlcore._native.task cimport workspace

cdef enum:
    ROWS = 16  # that are evaluated before they are turned into columns


def evaluate(const double[::1] knots, const double[:, :, ::1] pieces, const double[:] x):
    """An array (row, function) in Fortran order.

    `pieces` is (piece, power, function). Piece k lies between knots k - 1 and k, and is in powers
    of the distance from the former. The first has no former, and so counts from the latter.
    """
    cdef Py_ssize_t count = x.shape[0], size = pieces.shape[2], tile, start, rows, i, j, k
    result = np.empty((size, count))
    cdef double[:, ::1] out = result
    cdef double[::1] by_row = workspace(ROWS * size)
    cdef const double* c
    cdef double* values
    cdef double t
    with nogil:
        for tile in range((count + ROWS - 1) // ROWS):
            start = tile * ROWS
            rows = min(<Py_ssize_t> ROWS, count - start)
            for i in range(rows):
                k = knots_below(&knots[0], knots.shape[0], x[start + i])
                t = x[start + i] - knots[max(k - 1, 0)]
                c, values = &pieces[k, 0, 0], &by_row[i * size]
                for j in range(size):
                    values[j] = c[j] + t * (
                        c[size + j] + t * (c[2 * size + j] + t * c[3 * size + j])
                    )
            for j in range(size):
                for i in range(rows):
                    out[j, start + i] = by_row[i * size + j]
    return result.T


cdef inline Py_ssize_t knots_below(const double* knots, Py_ssize_t count, double x) noexcept nogil:
    """How many are at most x, by a search without branches."""
    cdef Py_ssize_t first = 0, half
    while count > 1:
        half = count // 2
        first += half * (knots[first + half - 1] <= x)
        count -= half
    return first + (knots[first] <= x)
