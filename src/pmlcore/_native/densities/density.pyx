"""Log densities over a model's point. A posterior is their sum."""

import numpy as np

from libc.math cimport NAN, exp, log, log1p, sqrt
from numpy.random.c_distributions cimport random_standard_gamma

from pmlcore._native.samplers.slicing cimport slice_step


cdef class Density:
    """One term of a log posterior."""

    cdef double value(self, const double* point) noexcept nogil:
        return 0

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        pass

    def __add__(self, Density other):
        return Sum(self, other)

    def values(self, const double[:, ::1] points):
        result = np.empty(points.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t m
        with nogil:
            for m in range(points.shape[0]):
                out[m] = self.value(&points[m, 0])
        return result

    def gradients(self, const double[:, ::1] points):
        result = np.zeros((points.shape[0], points.shape[1]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t m
        with nogil:
            for m in range(points.shape[0]):
                self.add_gradient(&points[m, 0], &out[m, 0])
        return result


cdef class Sum(Density):
    cdef Density first, second

    def __init__(self, Density first, Density second):
        self.first, self.second = first, second

    cdef double value(self, const double* point) noexcept nogil:
        return self.first.value(point) + self.second.value(point)

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        self.first.add_gradient(point, gradient)
        self.second.add_gradient(point, gradient)

    def values(self, points):
        return self.first.values(points) + self.second.values(points)

    def gradients(self, points):
        return self.first.gradients(points) + self.second.gradients(points)


cdef class ScaleDensity(Density):
    """The log density of s = point[index], the logarithm of a standard deviation:

        constant + power s - inner e^(-2s) - outer e^(2s) - tail log(1 + e^(2s) / knee)

    This one concave form covers the inverse-gamma, half-normal, half-t and flat priors.
    """

    def __init__(self, index, constant, power, inner, outer, tail, knee):
        self.index, self.constant, self.power = index, constant, power
        self.inner, self.outer, self.tail, self.knee = inner, outer, tail, knee

    cdef double at(self, double s) noexcept nogil:
        cdef double variance = exp(2 * s)
        return (
            self.constant + self.power * s - self.inner / variance - self.outer * variance
            - self.tail * log1p(variance / self.knee)
        )

    cdef double value(self, const double* point) noexcept nogil:
        return self.at(point[self.index])

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef double variance = exp(2 * point[self.index])
        gradient[self.index] += self.power + 2 * (
            self.inner / variance - self.outer * variance
            - self.tail * variance / (self.knee + variance)
        )

    cdef double update(self, bitgen_t* rng, double s, double count, double squares) noexcept nogil:
        """Update s, given `count` draws from N(0, e^(2s)) and the sum of their squares.

        Conjugate priors get an exact draw, and the others a slice step.
        """
        if self.outer == 0 and self.tail == 0:
            return 0.5 * log(
                (self.inner + squares / 2) / random_standard_gamma(rng, (count - self.power) / 2)
            )
        cdef Given given = Given(<void*> self, count, squares)
        cdef double current = conditional(&given, s)
        return slice_step(rng, conditional, &given, s, &current, 3 / sqrt(count + 1))


cdef struct Given:
    void* prior
    double count
    double squares


cdef double conditional(void* context, double s) noexcept nogil:
    cdef Given* given = <Given*> context
    return (<ScaleDensity> given.prior).at(s) - given.count * s - given.squares * exp(-2 * s) / 2


cdef class Callback(Density):
    """A term written in Python, as two functions of the point. It holds the GIL while they run."""

    cdef object value_at, gradient_at
    cdef Py_ssize_t size

    def __init__(self, value_at, gradient_at, size):
        self.value_at, self.gradient_at, self.size = value_at, gradient_at, size

    cdef double value(self, const double* point) noexcept nogil:
        cdef double result = NAN
        with gil:
            result = self.value_at(np.array(<double[:self.size]> <double*> point))
        return result

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        with gil:
            np.asarray(<double[:self.size]> gradient)[:] += self.gradient_at(
                np.array(<double[:self.size]> <double*> point)
            )

    # Called from Python, the functions run directly, so that Ctrl-C and errors get through.
    def values(self, points):
        return np.array([self.value_at(point) for point in points])

    def gradients(self, points):
        return np.array([self.gradient_at(point) for point in points])
