from pmlcore._native.likelihoods.rows cimport RowSum


cdef class LevelRows:
    cdef RowSum rows
    cdef const Py_ssize_t[::1] starts, counts, owners
    cdef const int[:, :, ::1] codes, index
    cdef const double[:, :, ::1] multipliers
    cdef double[:, ::1] known_points, known_eta
    cdef double[::1] shift
    cdef Py_ssize_t latest

    cdef void find_totals(self, const double* point, double[::1] totals) noexcept nogil
