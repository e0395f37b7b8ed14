cdef class Arrow:
    cdef const Py_ssize_t[::1] parent
    cdef const double[:, ::1] given_tree, given_link, given_tail
    cdef double[:, ::1] tree, link, tail
    cdef int nodes, dense

    cdef void reset(self, double scale) noexcept nogil
    cdef void add(self, Py_ssize_t row, Py_ssize_t ahead, double value) noexcept nogil
    cdef double factorize(self) noexcept nogil
    cdef void multiply_transposed(self, double* x) noexcept nogil
    cdef void solve(self, double* x) noexcept nogil
    cdef void solve_transposed(self, double* x) noexcept nogil
