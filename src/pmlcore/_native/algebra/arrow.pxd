cdef class BlockArrow:
    cdef const Py_ssize_t[::1] parent, heights
    cdef double[:, ::1] tree, link, tail
    cdef readonly int nodes
    cdef int dense

    cdef inline double* entry(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Where an entry is stored. Of two nodes, one must be the other's ancestor."""
        a, b = min(a, b), max(a, b)
        if b < self.nodes:
            return &self.tree[self.heights[a] - self.heights[b], a]
        if a < self.nodes:
            return &self.link[b - self.nodes, a]
        return &self.tail[a - self.nodes, b - self.nodes]

    cdef inline void add_along(
        self, Py_ssize_t a, Py_ssize_t b, Py_ssize_t levels, Py_ssize_t width, double value
    ) noexcept nogil:
        """Add to the entry (a, b) of a term's first level, and to the same one of the others.

        In the forest they fill a layer, which begins with that level. In the border they lie
        `width` rows apart.
        """
        cdef double* first = self.entry(a, b)
        cdef Py_ssize_t level
        if a < self.nodes:
            for level in range(levels):
                first[level] += value
        else:
            for level in range(levels):
                first[level * width * (self.tail.shape[1] + 1)] += value


cdef class BlockArrowCholesky(BlockArrow):
    cdef BlockArrow given
    cdef const Py_ssize_t[::1] starts
    cdef const int[:, ::1] ancestors
    cdef const unsigned char[:, ::1] aligned
    cdef double[::1] logs
    cdef int depth, stride

    cdef void reset(self, double scale) noexcept nogil
    cdef double factorize(self) noexcept nogil
    cdef void multiply_transposed(self, double* x) noexcept nogil
    cdef void solve(self, double* x) noexcept nogil
    cdef void solve_transposed(self, double* x) noexcept nogil
