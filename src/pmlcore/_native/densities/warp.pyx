"""A map from standard scores to a skewed distribution with a Gaussian copula."""

import numpy as np

from libc.math cimport floor, log

from pmlcore._native.simd cimport dot


cdef class Warp:
    """h[k] = g_k(u[k]) for u = mean + root @ w, where `root` is upper triangular.

    g_k is piecewise linear, with the rising values knots[k] at the evenly spaced `scores`.
    Both directions return the sum of log g_k'.
    """

    def __init__(self, scores, knots, mean, root):
        self.knots, self.mean, self.root = knots, mean, root
        self.first, self.spacing = scores[0], scores[1] - scores[0]

    cdef double forward(self, const double* w, double* h) noexcept nogil:
        cdef Py_ssize_t k, piece, size = self.mean.shape[0]
        cdef double u, rise, result = 0
        for k in range(size):
            u = (self.mean[k] + dot(&self.root[k, k], w + k, size - k) - self.first) / self.spacing
            piece = <Py_ssize_t> min(max(floor(u), 0.0), self.knots.shape[1] - 2.0)
            rise = self.knots[k, piece + 1] - self.knots[k, piece]
            h[k] = self.knots[k, piece] + (u - piece) * rise
            result += log(rise / self.spacing)
        return result

    cdef double backward(self, const double* h, double* w) noexcept nogil:
        cdef Py_ssize_t k, piece, size = self.mean.shape[0]
        cdef double u, rise, result = 0
        for k in range(size - 1, -1, -1):
            piece = 0
            while piece < self.knots.shape[1] - 2 and h[k] >= self.knots[k, piece + 1]:
                piece += 1
            rise = self.knots[k, piece + 1] - self.knots[k, piece]
            u = self.first + self.spacing * (piece + (h[k] - self.knots[k, piece]) / rise)
            u -= self.mean[k] + dot(&self.root[k, k] + 1, w + k + 1, size - k - 1)
            w[k] = u / self.root[k, k]
            result += log(rise / self.spacing)
        return result

    def apply(self, const double[:, ::1] values, bint inverse):
        """Map each row, and give the sums of log g_k' too."""
        result, sums = np.empty((values.shape[0], values.shape[1])), np.empty(values.shape[0])
        cdef double[:, ::1] out = result
        cdef double[::1] logs = sums
        cdef Py_ssize_t m
        with nogil:
            for m in range(values.shape[0]):
                if inverse:
                    logs[m] = self.backward(&values[m, 0], &out[m, 0])
                else:
                    logs[m] = self.forward(&values[m, 0], &out[m, 0])
        return result, sums
