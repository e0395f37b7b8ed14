"""Log likelihoods at linear predictors that are given, where no one matrix product yields them."""

import numpy as np

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.task cimport workspace

cdef enum:
    LINE = 8  # draws that are moved together, since they share a cache line


def log_likelihoods(
    Likelihood likelihood, const double[:, :, ::1] y, eta, const double[:, ::1] parameters
):
    """An array (row, draw), from `eta` (row, draw) or (linear predictor, row, draw).

    `y` is in blocks, and `parameters` are logs, by draw.
    """
    cdef const double[:, :, ::1] given = eta if eta.ndim == 3 else np.expand_dims(eta, 0)
    cdef Py_ssize_t block, line, m, k, count, draws = given.shape[2], across = len(given) * BLOCK
    result = np.empty((given.shape[1], draws))
    cdef double[:, ::1] out = result
    cdef double[::1] columns = workspace(LINE * across), values = workspace(LINE * BLOCK)
    cdef RowBlock rows
    with nogil:
        for block in range(y.shape[0] if given.shape[1] else 0):
            rows.count = min(<Py_ssize_t> BLOCK, given.shape[1] - block * BLOCK)
            rows.y = &y[block, 0, 0]
            for line in range((draws + LINE - 1) // LINE):
                count = min(<Py_ssize_t> LINE, draws - line * LINE)
                for k in range(given.shape[0]):
                    transpose(
                        &given[k, block * BLOCK, line * LINE], rows.count, count, draws,
                        &columns[k * BLOCK], across,
                    )
                for m in range(count):
                    rows.eta, rows.parameter = &columns[m * across], &parameters[line * LINE + m, 0]
                    likelihood.values(rows, &values[m * BLOCK])
                transpose(
                    &values[0], count, rows.count, BLOCK, &out[block * BLOCK, line * LINE], draws
                )
    return result


cdef inline void transpose(
    const double* x, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t stride, double* out,
    Py_ssize_t out_stride,
) noexcept nogil:
    """The short side, which is usually a whole LINE, is the inner loop."""
    cdef Py_ssize_t i, j
    if columns == LINE:
        for i in range(rows):
            for j in range(LINE):
                out[j * out_stride + i] = x[i * stride + j]
    elif rows == LINE:
        for j in range(columns):
            for i in range(LINE):
                out[j * out_stride + i] = x[i * stride + j]
    else:
        for i in range(rows):
            for j in range(columns):
                out[j * out_stride + i] = x[i * stride + j]
