from numpy.random cimport bitgen_t


# out[i] ~ PG(1, z[i]), for count <= BLOCK. `out` may be `z`.
cdef void fill_polya_gamma(
    bitgen_t* rng, const double* z, double* out, Py_ssize_t count
) noexcept nogil
