"""Survival curves exp(-H exp(eta)) whose baseline H is a step function, and differs by draw.

eta is (row, draw).
"""

import numpy as np

from libc.math cimport INFINITY, M_LN2

from pmlcore._native.special cimport exp


def areas(const double[::1] widths, const double[:, ::1] hazards, const double[:, ::1] eta):
    """Those under the curves, where H is hazards[k] (draw) for a time of widths[k]."""
    result = np.zeros((eta.shape[0], eta.shape[1]))
    cdef double[:, ::1] out = result
    cdef double[::1] risks = np.empty(eta.shape[1])
    cdef Py_ssize_t i, k, s
    with nogil:
        for i in range(eta.shape[0]):
            for s in range(eta.shape[1]):
                risks[s] = exp(min(eta[i, s], 300.0))
            for k in range(widths.shape[0]):
                add_panel(&out[i, 0], widths[k], &hazards[k, 0], &risks[0], eta.shape[1])
    return result


cdef inline void add_panel(
    double* out, double width, const double* hazards, const double* risks, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(count):
        out[s] += width * exp(-hazards[s] * risks[s])


def medians(
    const double[::1] times, const double[::1] estimate, const double[::1] knots,
    const double[:, ::1] hazards, const double[:, ::1] eta,
):
    """The first of the `times` at which each curve is down to a half, or infinity.

    `hazards` (draw, knot) has H where the `estimate` of H equals the `knots`, the first of which
    is 0. Between those, H is linear in the estimate.
    """
    result = np.full((eta.shape[0], eta.shape[1]), INFINITY)
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, s, j, last = times.shape[0] - 1
    cdef double aim, share
    with nogil:
        for s in range(eta.shape[1]):
            for i in range(eta.shape[0]):
                aim = M_LN2 * exp(min(max(-eta[i, s], -300.0), 300.0))
                j = first_at_least(&hazards[s, 0], knots.shape[0], aim)
                if j < knots.shape[0]:
                    share = (aim - hazards[s, j - 1]) / (hazards[s, j] - hazards[s, j - 1])
                    aim = knots[j - 1] + share * (knots[j] - knots[j - 1])
                    out[i, s] = times[min(first_at_least(&estimate[0], last + 1, aim), last)]
    return result


cdef inline Py_ssize_t first_at_least(const double* x, Py_ssize_t count, double aim) noexcept nogil:
    """A binary search without branches."""
    cdef Py_ssize_t half, start = 0
    while count > 1:
        half = count // 2
        start += half * (x[start + half - 1] < aim)
        count -= half
    return start + (x[start] < aim)
