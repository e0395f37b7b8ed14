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
    is 0. Between those, H is linear in the estimate. One draw of H may serve all.
    """
    result = np.empty((eta.shape[0], eta.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, s, j, rows = eta.shape[0], count = knots.shape[0], last = times.shape[0] - 1
    cdef double[::1] aims = np.empty(rows + 1)
    cdef Py_ssize_t[::1] places = np.empty(rows + 1, np.intp)
    cdef const double* own
    cdef double share
    with nogil:
        for s in range(eta.shape[1]):
            own = &hazards[min(s, hazards.shape[0] - 1), 0]
            for i in range(rows):
                aims[i] = M_LN2 * exp(min(max(-eta[i, s], -300.0), 300.0))
            search(own, count, &aims[0], &places[0], rows)
            for i in range(rows):
                j = places[i]
                if j < count:
                    share = (aims[i] - own[j - 1]) / (own[j] - own[j - 1])
                    aims[i] = knots[j - 1] + share * (knots[j] - knots[j - 1])
                out[i, s] = 0 if j < count else INFINITY
            search(&estimate[0], last + 1, &aims[0], &places[0], rows)
            for i in range(rows):
                out[i, s] += times[min(places[i], last)]
    return result


cdef inline void search(
    const double* x, Py_ssize_t length, const double* aims, Py_ssize_t* places, Py_ssize_t count
) noexcept nogil:
    """The first place at which x reaches each aim. The searches go in step, so that none waits."""
    cdef Py_ssize_t i, half
    for i in range(count):
        places[i] = 0
    while length:
        half = max(length // 2, 1)
        for i in range(count):
            places[i] += half * (x[places[i] + half - 1] < aims[i])
        length -= half
