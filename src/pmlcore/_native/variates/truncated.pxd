from numpy.random cimport bitgen_t


# out[i] ~ N(mean[i], 1) given out[i] > 0, for count <= BLOCK. `out` may be `mean`.
cdef void fill_positive_normal(
    bitgen_t* rng, const double* mean, double* out, Py_ssize_t count
) noexcept nogil
