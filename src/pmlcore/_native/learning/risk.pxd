# Up to BLOCK rows.
cdef struct Block:
    const double* y
    const double* z  # the prediction
    Py_ssize_t count
    Py_ssize_t columns  # of z
    Py_ssize_t stride  # from one column to the next


cdef class Kernel:
    cdef bint has_gains  # whether a loss can be negative

    cdef void fill(self, const Block* b, double* loss) noexcept nogil
