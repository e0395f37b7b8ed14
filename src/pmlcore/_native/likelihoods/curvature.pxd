from pmlcore._native.likelihoods.rows cimport RowSum


cdef class Curvature:
    cdef RowSum rows
    cdef const double[:, :, :, ::1] weights
    cdef const double[:, ::1] own

    cdef void add_product(self, const double* vector, double* out) noexcept nogil
