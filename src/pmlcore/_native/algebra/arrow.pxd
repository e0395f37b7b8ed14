cdef class BlockArrow:
    cdef const Py_ssize_t[::1] parent, heights
    cdef double[:, ::1] tree, link, tail
    cdef readonly int nodes
    cdef int dense, stride

    cdef inline double* border(self, Py_ssize_t row) noexcept nogil:
        """The row's entries in the dense columns that follow it, to be indexed by column."""
        if row < self.nodes:
            return &self.link[row, 0] - self.nodes
        return &self.tail[row - self.nodes, 0] - self.nodes

    cdef inline double* entry(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Of two nodes, one must be the other's ancestor."""
        a, b = min(a, b), max(a, b)
        if b < self.nodes:
            return &self.tree[a, self.heights[a] - self.heights[b]]
        return self.border(a) + b


cdef class BlockArrowCholesky(BlockArrow):
    cdef BlockArrow given

    cdef void reset(self, double scale) noexcept nogil
    cdef double factorize(self) noexcept nogil
    cdef void multiply_transposed(self, double* x) noexcept nogil
    cdef void solve(self, double* x) noexcept nogil
    cdef void solve_transposed(self, double* x) noexcept nogil
