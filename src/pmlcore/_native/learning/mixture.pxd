from numpy.random cimport bitgen_t


cdef class Components:
    cdef double[::1] weights, constants, centred, shares
    cdef double[:, ::1] means
    cdef double[:, :, ::1] roots
    cdef Py_ssize_t count, columns
    cdef bint diagonal

    cdef void prepare(self) noexcept nogil
    cdef double* centre(self, const double* x, Py_ssize_t k) noexcept nogil
    cdef void score(self, const double* x) noexcept nogil
    cdef double share_out(self, Py_ssize_t rows) noexcept nogil
    cdef void allocate(self, Py_ssize_t rows, bitgen_t* rng) noexcept nogil
    cdef void add_moments(self, const double* x, double* moments) noexcept nogil
