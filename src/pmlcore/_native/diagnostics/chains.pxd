cdef double effective_size(double* x, Py_ssize_t chains, Py_ssize_t draws) noexcept nogil
