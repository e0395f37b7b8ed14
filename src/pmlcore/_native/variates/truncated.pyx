"""Truncated normal draws: the inverse CDF over blocks, and rejection where it loses digits."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, copysign, expm1, fabs, log1p
from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t

from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log, normal_cdf, tail_quantile
from pmlcore._native.task cimport bits_of
from pmlcore._native.variates.uniform cimport random_bits, uniform

# The inverse CDF serves intervals that start before FAR and are at least NARROW wide, in sds.
cdef double FAR = 8
cdef double NARROW = 0.01


cdef void invert(
    bitgen_t* rng, const double* start, const double* stop, double* z, Py_ssize_t count
) noexcept nogil:
    """z[i] ~ N(0, 1) between start[i] <= FAR and stop[i] >= -start[i]. NULL stops nowhere."""
    cdef uint64_t bits[BLOCK]
    cdef double above[BLOCK]
    cdef double below[BLOCK]
    cdef double side[BLOCK]
    cdef double u, tail
    cdef Py_ssize_t i
    for i in range(count):
        bits[i] = random_bits(rng)
    # The masses on both sides of the draw are kept, since the smaller has all its digits.
    for i in range(count):
        u = uniform(bits[i])
        tail = normal_cdf(-fabs(start[i]))
        above[i] = u * (tail if start[i] > 0 else 1 - tail)
        below[i] = (1 - u) + u * (1 - tail if start[i] > 0 else tail)
    if stop != NULL:
        for i in range(count):
            tail = (1 - uniform(bits[i])) * normal_cdf(-stop[i])
            above[i] += tail
            below[i] -= tail
    for i in range(count):
        side[i] = below[i] - above[i]
        z[i] = log(min(above[i], below[i]))
    for i in range(count):
        z[i] = copysign(tail_quantile(z[i]), side[i])


cdef double excess(bitgen_t* rng, double start, double width) noexcept nogil:
    """z - start for z ~ N(0, 1) within `width` above `start`, on a far or a narrow interval.

    The density is exp(-start x) exp(-x^2 / 2). Propose from the first factor and accept with the
    second, which happens at least 98 times in 100 (after Robert 1995). A NaN is accepted.
    """
    cdef double x, u, decay = start * width
    while True:
        u = uniform(random_bits(rng))
        x = u * width if fabs(decay) < 1e-16 else -log1p(u * expm1(-decay)) / start
        if not uniform(random_bits(rng)) > exp(-0.5 * x * x):
            return x


cdef void fill_positive_normal(
    bitgen_t* rng, const double* mean, double* out, Py_ssize_t count
) noexcept nogil:
    cdef double start[BLOCK]
    cdef double z[BLOCK]
    cdef Py_ssize_t i, far = 0
    for i in range(count):
        start[i] = -mean[i]
        far += start[i] > FAR
    invert(rng, start, NULL, z, count)
    for i in range(count):
        out[i] = max(z[i] - start[i], DBL_MIN)
    if far:
        for i in range(count):
            if start[i] > FAR:
                out[i] = max(excess(rng, start[i], INFINITY), DBL_MIN)


cdef void fill_between(
    bitgen_t* rng,
    const double* mean,
    const double* sd,
    const double* lower,
    const double* upper,
    double* out,
    Py_ssize_t count,
) noexcept nogil:
    """Draw one block, reflecting each interval so that it starts at the bound nearer the mean."""
    cdef double start[BLOCK]
    cdef double stop[BLOCK]
    cdef double scale[BLOCK]
    cdef double z[BLOCK]
    cdef double low, high, x
    cdef Py_ssize_t i, bounded = 0, delicate = 0
    for i in range(count):
        low = (lower[i] - mean[i]) / sd[i]
        high = (upper[i] - mean[i]) / sd[i]
        scale[i] = -sd[i] if low < -high else sd[i]
        start[i] = max(low, -high)
        stop[i] = max(high, -low)
        bounded += stop[i] < INFINITY
        delicate += is_delicate(start[i], stop[i])
    invert(rng, start, &stop[0] if bounded else NULL, z, count)
    for i in range(count):
        out[i] = mean[i] + scale[i] * z[i]
    if delicate:
        for i in range(count):
            if is_delicate(start[i], stop[i]):
                x = excess(rng, start[i], (upper[i] - lower[i]) / sd[i])
                out[i] = (lower[i] if scale[i] > 0 else upper[i]) + scale[i] * x
    for i in range(count):
        out[i] = min(max(out[i], lower[i]), upper[i])


cdef inline bint is_delicate(double start, double stop) noexcept nogil:
    return (start > FAR) | (stop - start < NARROW)


cdef const double* block_of(
    const double[:] values, Py_ssize_t first, Py_ssize_t count, double* spare
) noexcept nogil:
    """Point to `count` adjacent values from `first` on, copying to `spare` only if need be."""
    cdef Py_ssize_t i
    if values.strides[0] == sizeof(double):
        return &values[first]
    # A broadcast scalar is still there from the first block.
    if first == 0 or values.strides[0] != 0:
        for i in range(count):
            spare[i] = values[first + i]
    return spare


def fill(
    generator,
    const double[:] mean,
    const double[:] sd,
    const double[:] lower,
    const double[:] upper,
    double[::1] out,
):
    """out[i] ~ N(mean[i], sd[i]^2) between lower[i] and upper[i]."""
    cdef bitgen_t* rng = bits_of(generator)
    cdef double spare[4][BLOCK]
    cdef Py_ssize_t first = 0, count
    with generator.bit_generator.lock, nogil:
        while first < out.shape[0]:
            count = min(<Py_ssize_t>BLOCK, out.shape[0] - first)
            fill_between(
                rng,
                block_of(mean, first, count, spare[0]),
                block_of(sd, first, count, spare[1]),
                block_of(lower, first, count, spare[2]),
                block_of(upper, first, count, spare[3]),
                &out[first],
                count,
            )
            first += count
