"""The base of the likelihoods that multiply their rows' factors before taking a logarithm."""

from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood, log_product
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport log


cdef class Factored(Likelihood):
    """A likelihood that comes as factor * exp(exponent), so that a block needs one logarithm."""

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        pass

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double factor[BLOCK]
        cdef Py_ssize_t i
        self.parts(rows, value, factor)
        for i in range(rows.count):
            value[i] += log(factor[i])

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double exponent[BLOCK]
        cdef double factor[BLOCK]
        self.parts(rows, exponent, factor)
        return add_all(exponent, rows.count) + log_product(factor, rows.count)
