cdef class Lookup:
    cdef const double[:, ::1] table
    cdef const double[::1] values
    cdef const Py_ssize_t[::1] starts, places
    cdef Py_ssize_t first, count, step
    cdef Lookup next

    cdef void add(
        self, Py_ssize_t row, Py_ssize_t predictor, double* eta, Py_ssize_t draws
    ) noexcept nogil


cdef class Predictors:
    cdef const double[:, ::1] X
    cdef const double[:, :, :, ::1] coefficients
    cdef Lookup lookup
    cdef double[::1] tile
    cdef Py_ssize_t rows, predictors, draws, stride

    cdef double* at(self, Py_ssize_t row) noexcept nogil
