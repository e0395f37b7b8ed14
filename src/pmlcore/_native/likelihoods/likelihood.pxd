from libc.math cimport log as scalar_log
from numpy.random cimport bitgen_t

from pmlcore._native.simd cimport BLOCK, LANES, load, splat, store, vec


# Up to BLOCK rows. Where `y` or `eta` has several columns, they lie BLOCK apart.
cdef struct RowBlock:
    Py_ssize_t count
    const double* y
    const double* eta
    const double* parameter


cdef enum:
    MOST_DECLARED = 4  # parameters of a family in which any can have a linear predictor


cdef class Likelihood:
    cdef readonly Py_ssize_t predictors, parameters
    # Each declared parameter's column among the scores, where the linear predictors come first.
    cdef Py_ssize_t places[MOST_DECLARED]
    cdef readonly bint has_latent_form, unit_latent_weights

    cdef void follow(self, Likelihood outer)
    cdef void values(self, RowBlock rows, double* value) noexcept nogil
    cdef double total(self, RowBlock rows) noexcept nogil
    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil
    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil


cdef inline bint varies(Likelihood own, Py_ssize_t k) noexcept nogil:
    """Whether the declared parameter k has a linear predictor."""
    return own.places[k] < own.predictors


cdef inline Py_ssize_t read_parameter(
    Likelihood own, RowBlock rows, Py_ssize_t k, double* out
) noexcept nogil:
    """Write each row's parameter k on its link's scale. Return how many can differ: all, or 1."""
    cdef Py_ssize_t i, place = own.places[k]
    if varies(own, k):
        for i in range(rows.count):
            out[i] = rows.eta[place * BLOCK + i]
        return rows.count
    out[0] = rows.parameter[place - own.predictors]
    repeat_first(out, 1, rows.count)
    return 1


cdef inline void repeat_first(double* values, Py_ssize_t distinct, Py_ssize_t count) noexcept nogil:
    """Complete `count` values of which the `distinct` ones are known: all, or the first."""
    cdef Py_ssize_t i
    cdef double first = values[0]
    for i in range(count if distinct == 1 else 0):
        values[i] = first


cdef inline double* scores_of(Likelihood own, double* score, Py_ssize_t k) noexcept nogil:
    """The column for the declared parameter k."""
    return score + own.places[k] * BLOCK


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
