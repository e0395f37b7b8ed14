cdef enum:
    CHUNK = 4096


# Some draws of one row. The columns of `eta` and of `out` lie `stride` apart, and those of
# `parameters` lie `length` apart.
cdef struct DrawBlock:
    Py_ssize_t count
    Py_ssize_t stride
    Py_ssize_t length
    const double* eta
    const double* parameters
    double* out


cdef class Mean:
    cdef readonly Py_ssize_t predictors, parameters, outputs

    cdef void block(self, DrawBlock draws) noexcept nogil
    cdef void fill(self, DrawBlock draws) noexcept nogil
