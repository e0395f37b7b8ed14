"""Many piecewise cubics on the same knots."""

import numpy as np

from libc.string cimport memcpy

from pmlcore._native.simd cimport LANES, load, store, vec

cdef enum:
    ROWS = 8  # that are evaluated before they are turned into columns


def evaluate(const double[::1] knots, const double[:, :, ::1] pieces, const double[:] x):
    """An array (row, function), each of whose columns is contiguous.

    `pieces` is (piece, power, function). Piece k lies between knots k - 1 and k, and is in powers
    of the distance from the former. The first has no former, and so counts from the latter.
    """
    cdef Py_ssize_t count = x.shape[0], size = pieces.shape[2], tile, i, j, k
    cdef Py_ssize_t width = (size + LANES - 1) // LANES * LANES
    # There is room for a whole last tile, and no two columns lie a power of two apart.
    result = np.empty((width, (count // ROWS + 1 | 1) * ROWS))
    cdef double[:, ::1] out = result
    cdef double[:, :, ::1] padded = np.zeros((pieces.shape[0], 4, width))
    padded[:, :, :size] = pieces
    cdef double by_row[ROWS * LANES]
    cdef double column[ROWS]
    cdef double t[ROWS]
    cdef const double* own[ROWS]
    cdef const double* c
    cdef vec value
    with nogil:
        for tile in range((count + ROWS - 1) // ROWS):
            for i in range(ROWS):
                t[i] = x[min(tile * ROWS + i, count - 1)]
                k = knots_below(&knots[0], knots.shape[0], t[i])
                t[i], own[i] = t[i] - knots[max(k - 1, 0)], &padded[k, 0, 0]
            for k in range(width // LANES):
                for i in range(ROWS):
                    c = own[i] + k * LANES
                    value = load(c + 2 * width) + t[i] * load(c + 3 * width)
                    store(&by_row[i * LANES], load(c) + t[i] * (load(c + width) + t[i] * value))
                for j in range(LANES):
                    for i in range(ROWS):
                        column[i] = by_row[i * LANES + j]
                    memcpy(&out[k * LANES + j, tile * ROWS], column, sizeof(column))
    return result[:size, :count].T


def sums(const double[::1] knots, const double[:, :, ::1] pieces, const double[:] x):
    """The sums of the columns that `evaluate` gives, from the powers' sums in each piece."""
    moments = np.zeros((pieces.shape[0], 4))
    cdef double[:, ::1] out = moments
    cdef Py_ssize_t i, k
    cdef double t
    with nogil:
        for i in range(x.shape[0]):
            k = knots_below(&knots[0], knots.shape[0], x[i])
            t = x[i] - knots[max(k - 1, 0)]
            out[k, 0] += 1
            out[k, 1] += t
            out[k, 2] += t * t
            out[k, 3] += t * t * t
    return np.tensordot(moments, pieces, 2)


cdef inline Py_ssize_t knots_below(const double* knots, Py_ssize_t count, double x) noexcept nogil:
    """How many knots are at most x, by a search without branches."""
    cdef Py_ssize_t first = 0, half
    while count > 1:
        half = count // 2
        first += half * (knots[first + half - 1] <= x)
        count -= half
    return first + (knots[first] <= x)
