from pmlcore._native.prediction.means cimport Mean


cdef class Link(Mean):
    cdef void direct(self, const double* x, double* out, Py_ssize_t count) noexcept nogil
    cdef void apply(self, const double* x, double* out, Py_ssize_t count) noexcept nogil
    cdef int interpolate(self, double middle, double half, double* powers) noexcept nogil
