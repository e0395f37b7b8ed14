from libc.math cimport log as scalar_log
from numpy.random cimport bitgen_t

from pmlcore._native.simd cimport BLOCK, LANES, load, splat, store, vec


# Up to BLOCK rows. Where `y` or `eta` has several columns, they lie BLOCK apart.
cdef struct RowBlock:
    Py_ssize_t count
    const double* y
    const double* eta
    const double* parameter


cdef class Likelihood:
    cdef readonly Py_ssize_t predictors, parameters
    cdef readonly bint has_latent_form, unit_latent_weights

    cdef void values(self, RowBlock rows, double* value) noexcept nogil
    cdef double total(self, RowBlock rows) noexcept nogil
    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil
    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil


cdef inline double log_product(double* factor, Py_ssize_t count) noexcept nogil:
    """One logarithm for a whole block of moderate factors. `factor` has room for BLOCK."""
    cdef vec even = splat(1), odd = splat(1)
    cdef double lanes[8]
    cdef double product = 1, logs = 0
    cdef Py_ssize_t i
    for i in range(count, BLOCK):
        factor[i] = 1
    for i in range(BLOCK // (2 * LANES)):
        even *= load(factor + 2 * i * LANES)
        odd *= load(factor + (2 * i + 1) * LANES)
    store(lanes, even * odd)
    for i in range(LANES):
        product *= lanes[i]
    if 1e-250 < product < 1e250:
        return scalar_log(product)
    for i in range(count):
        logs += scalar_log(factor[i])
    return logs
