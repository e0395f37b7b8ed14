from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport RowBlock, Likelihood

# Points whose linear predictors come out of one matrix product.
cdef enum:
    BATCH = 4


# Adjacent dense columns that enter one linear predictor, and where their coefficients start.
cdef struct Run:
    Py_ssize_t predictor
    Py_ssize_t column
    Py_ssize_t width
    Py_ssize_t coefficient


cdef class RowSum(Density):
    cdef Likelihood likelihood
    cdef const double[:, :, ::1] x, y, weights, offset
    cdef const int[:, :, ::1] index
    cdef const double[:, :, ::1] multipliers
    cdef const Py_ssize_t[::1] owners
    cdef const Py_ssize_t[:, ::1] run_table
    cdef const Run* runs
    cdef Py_ssize_t count, blocks, columns, run_count, dense, slots, coefficients
    cdef double[::1] eta, score, curvature

    cdef void times_dense(
        self, Py_ssize_t block, const double* points, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil
    cdef void add_indexed(self, Py_ssize_t block, const double* point, double* eta) noexcept nogil
    cdef void add_offset(self, Py_ssize_t block, Py_ssize_t count) noexcept nogil
    cdef void add_transposed(
        self, Py_ssize_t block, const double* by_row, double* out
    ) noexcept nogil
    cdef void predict(
        self, Py_ssize_t block, const double* points, Py_ssize_t stride, Py_ssize_t count
    ) noexcept nogil
    cdef RowBlock view(self, Py_ssize_t block, const double* point, Py_ssize_t slot) noexcept nogil
    cdef double block_total(self, Py_ssize_t block, RowBlock rows) noexcept nogil
    cdef double score_rows(
        self, const double* point, const double* eta, double* score
    ) noexcept nogil
    cdef void add_block_gradient(
        self, Py_ssize_t block, RowBlock rows, double* gradient
    ) noexcept nogil
