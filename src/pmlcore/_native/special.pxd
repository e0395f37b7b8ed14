# Elementary and special functions without branches or calls, so that loops over them vectorize.

from libc.math cimport M_LN2, M_LOG2E, M_SQRT1_2, fabs, sqrt
from libc.stdint cimport uint64_t

from pmlcore._native.simd cimport from_bits, to_bits


cdef extern from "polynomials.h" nogil:
    enum:
        EXP_TERMS
        LOG_TERMS
        TAIL_TERMS
        QUANTILE_TERMS
    const double* EXP
    const double* LOG
    const double* TAIL
    const double* QUANTILE


cdef inline double polynomial(double x, const double* c, int terms) noexcept nogil:
    """Horner's rule in four interleaved chains. `terms` is a constant multiple of four."""
    cdef double x2 = x * x, x4 = x2 * x2
    cdef double a = c[terms - 4], b = c[terms - 3], d = c[terms - 2], e = c[terms - 1]
    cdef int k
    for k in range(terms - 8, -1, -4):
        a = a * x4 + c[k]
        b = b * x4 + c[k + 1]
        d = d * x4 + c[k + 2]
        e = e * x4 + c[k + 3]
    return (a + b * x) + (d + e * x) * x2


cdef inline double exp(double x) noexcept nogil:
    """e^x for x up to 709, and 0 below -708."""
    cdef double rounder = 6755399441055744.0 + 1023  # 1.5 * 2^52 plus the exponent's bias
    cdef double shifted = x * M_LOG2E + rounder
    cdef double k = shifted - rounder
    cdef double r = x - k * 6.93147180369123816490e-01 - k * 1.90821492927058770002e-10
    cdef double value = polynomial(r, EXP, EXP_TERMS) * from_bits(to_bits(shifted) << 52)
    return 0 if x < -708 else value


cdef inline double log_ratio(double s) noexcept nogil:
    """log((1 + s) / (1 - s)) for |s| up to 0.172."""
    return s * polynomial(s * s, LOG, LOG_TERMS)


cdef inline double log(double x) noexcept nogil:
    """The logarithm of a positive, finite x that is not subnormal."""
    cdef double two52 = 4503599627370496.0
    cdef uint64_t exponent = (to_bits(x) + (to_bits(1) - to_bits(M_SQRT1_2))) >> 52
    cdef double m = from_bits(to_bits(x) - (exponent << 52) + to_bits(1))
    cdef double k = from_bits(exponent | to_bits(two52)) - (two52 + 1023)
    return k * M_LN2 + log_ratio((m - 1) / (m + 1))


cdef inline double log1p(double x) noexcept nogil:
    """log(1 + x) for x > -1, with the rounding of 1 + x put back."""
    cdef double u = 1 + x
    return log(u) + (x - (u - 1)) / u


cdef inline double complement(double log_p) noexcept nogil:
    """1 - p, by its series where the difference would cancel. It is never quite 0."""
    cdef double x = log_p, rest = 1 / 24.0 + x * (1 / 120.0 + x * (1 / 720.0))
    cdef double series = -x * (1 + x * (0.5 + x * (1 / 6.0 + x * rest)))
    return max(series if x > -0.01 else 1 - exp(x), 1e-300)


cdef inline double scaled_tail(double a) noexcept nogil:
    """Phi(-a) exp(a^2 / 2) for a >= 0, which falls smoothly from 1/2 like 1/a."""
    cdef double w = 4 / (4 + a)
    return w * polynomial(2 * w - 1, TAIL, TAIL_TERMS)


cdef inline double normal_cdf(double x) noexcept nogil:
    cdef double tail = exp(-0.5 * x * x) * scaled_tail(fabs(x))
    return tail if x < 0 else 1 - tail


cdef inline double tail_quantile(double log_p) noexcept nogil:
    """The a for which Phi(-a) = p, given the logarithm of a p between 1e-33 and 1/2."""
    cdef double t = sqrt(-2 * log_p)
    return t * polynomial((t - 2) / (t + 2), QUANTILE, QUANTILE_TERMS)
