"""Log likelihoods at linear predictors that are given, where no one matrix product yields them."""

import numpy as np

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.task cimport workspace


def log_likelihoods(
    Likelihood likelihood, const double[:, :, ::1] y, const double[:, ::1] eta,
    const double[:, ::1] parameters
):
    """An array (row, draw) like `eta`. `y` is in blocks, and `parameters` are logs, by draw."""
    result = np.empty((eta.shape[0], eta.shape[1]))
    cdef double[:, ::1] out = result
    cdef double[::1] column = workspace(BLOCK), value = workspace(BLOCK)
    cdef Py_ssize_t block, m, i
    cdef RowBlock rows
    rows.eta = &column[0]
    with nogil:
        for block in range(y.shape[0]):
            rows.count = min(<Py_ssize_t> BLOCK, eta.shape[0] - block * BLOCK)
            rows.y = &y[block, 0, 0]
            for m in range(eta.shape[1]):
                rows.parameter = &parameters[m, 0]
                for i in range(rows.count):
                    column[i] = eta[block * BLOCK + i, m]
                likelihood.values(rows, &value[0])
                for i in range(rows.count):
                    out[block * BLOCK + i, m] = value[i]
    return result
