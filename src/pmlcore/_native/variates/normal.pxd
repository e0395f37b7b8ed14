# Many variates at once, by inversion. Their bits are a SplitMix64 stream (Steele, Lea and Flood
# 2014) from one of the generator's numbers, since such a stream vectorizes.

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t

from pmlcore._native.special cimport log, tail_quantile
from pmlcore._native.variates.uniform cimport random_bits, uniform


cdef inline uint64_t mixed(uint64_t seed, uint64_t place) noexcept nogil:
    cdef uint64_t bits = seed + place * 0x9e3779b97f4a7c15ULL
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL
    return bits ^ bits >> 31


cdef inline void fill_log_uniform(bitgen_t* rng, double* out, Py_ssize_t count) noexcept nogil:
    cdef uint64_t seed = random_bits(rng)
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = log(uniform(mixed(seed, i)))


cdef inline void fill_normal(bitgen_t* rng, double* out, Py_ssize_t count) noexcept nogil:
    cdef uint64_t seed = random_bits(rng)
    cdef double size
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = log(uniform(mixed(seed, i)) / 2)
    for i in range(count):
        size = tail_quantile(out[i])
        out[i] = size if mixed(seed, i) & 1 else -size


cdef inline void fill_student(bitgen_t* rng, double* out, Py_ssize_t count) noexcept nogil:
    """Student t draws with two degrees of freedom, of density (2 + x^2)^-1.5."""
    cdef uint64_t seed = random_bits(rng)
    cdef double u
    cdef Py_ssize_t i
    for i in range(count):
        u = uniform(mixed(seed, i))
        out[i] = (2 * u - 1) / sqrt(2 * u * (1 - u))
