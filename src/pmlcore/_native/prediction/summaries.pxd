cdef struct Spread:
    double mean
    double sd


cdef double mean_of(const double* x, Py_ssize_t count) noexcept nogil
cdef Spread spread_of(const double* x, Py_ssize_t count, double mean) noexcept nogil
cdef void extremes(
    const double* x, Py_ssize_t count, double* lowest, double* highest
) noexcept nogil
cdef Py_ssize_t count_up_to(const double* x, Py_ssize_t count, double cut) noexcept nogil
cdef bint is_within(const double* x, Py_ssize_t count, Spread spread, double reach) noexcept nogil


cdef class Ranks:
    cdef const Py_ssize_t[::1] ranks
    cdef double[::1] scores, spacings, kept
    cdef double below, above
    cdef Py_ssize_t count

    cdef void find(self, const double* x, Spread spread, double* out) noexcept nogil
