cdef class Regression:
    cdef double[:, ::1] columns, gram
    cdef double[::1] aim, local, norms, panel, by_row, residual
    cdef const unsigned char[::1] shrunk
    cdef int size, rows, order
    cdef bint wide, stale
    cdef double scale, noise

    cdef double sd(self, Py_ssize_t j) noexcept nogil
    cdef void multiply(self, const double* beta, double* out) noexcept nogil
    cdef double find_residual(self, const double* beta) noexcept nogil
    cdef void measure(self) noexcept nogil
    cdef void prepare(self, volatile bint* cancelled) noexcept nogil
    cdef void reduce(self) noexcept nogil
    cdef double factor(self, double scale, double noise) noexcept nogil
    cdef void divide(self, double* x) noexcept nogil
    cdef void solve(self, const double* u, const double* e, double pull, double* out) noexcept nogil
