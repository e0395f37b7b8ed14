from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t

from pmlcore._native.simd cimport from_bits, to_bits


cdef inline uint64_t random_bits(bitgen_t* rng) noexcept nogil:
    return rng.next_uint64(rng.state)


cdef inline double uniform(uint64_t bits) noexcept nogil:
    """The midpoint of one of 2^52 equal parts of (0, 1), so that u and 1 - u have logarithms."""
    return from_bits(bits >> 12 | to_bits(1)) - from_bits(to_bits(1) - 1)
