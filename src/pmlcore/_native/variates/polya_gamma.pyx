"""Polya-Gamma draws.

PG(b, z) is J(b, c) / 4 with c = |z| / 2, where J has the Laplace transform
(cosh c / cosh sqrt(c^2 + 2 s))^b (Polson, Scott and Windle 2013). The samplers draw J.
"""

from libc.float cimport DBL_MAX
from libc.math cimport M_2_PI, M_LN2, M_PI, M_PI_2, fabs, sqrt, tanh
from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_gamma, random_standard_normal

from pmlcore._native.simd cimport BLOCK, LANES
from pmlcore._native.special cimport exp, log, normal_cdf, tail_quantile
from pmlcore._native.task cimport bits_of
from pmlcore._native.variates.uniform cimport random_bits, uniform


cdef enum:
    MOST_SUMMED = 32  # beyond this b, the gamma series is quicker than a sum of PG(1, z) draws
    GAMMA_TERMS = 16

# The density of J(1, 0) has one series that converges fast below JOIN, and another above it.
cdef double JOIN = M_2_PI
cdef double LEVY_TAIL = normal_cdf(-sqrt(1 / JOIN))
# From this c on, the inverse Gaussian is the tighter envelope. Each accepts 88 in 100 at worst.
cdef double STEEP = 1.04


cdef inline double decay(double c) noexcept nogil:
    """The rate at which the density of J(1, c) falls in its right tail."""
    return M_PI * M_PI / 8 + c * c / 2


cdef inline double series(double x, double inverse) noexcept nogil:
    """The density of J(1, c) at x over the first term of its series. The fourth is below 4e-16."""
    cdef double g = exp(-4 * inverse if x < JOIN else -M_PI * M_PI * x)
    return 1 - g * (3 - 5 * g * g)


cdef inline double first_term(double c, double x, double inverse) noexcept nogil:
    """The first term of the series over the envelope."""
    cdef double y = M_PI_2 * x
    cdef double gentle = -c * c * x / 2 if x < JOIN else 0
    cdef double steep = 0 if x < JOIN else inverse / 2 - decay(0) * x
    cdef double factor = 1 if (c < STEEP) | (x < JOIN) else y * sqrt(y)
    return factor * exp(gentle if c < STEEP else steep)


cdef void propose(
    bitgen_t* rng, double* c, double* x, double* slack, Py_ssize_t count
) noexcept nogil:
    """Propose x[i] for J(1, c[i]), to be rejected where slack[i] < 0.

    Below STEEP the envelope is Devroye's (2009): a Levy density left of JOIN, and an exponential
    right of it. From STEEP on it is an inverse Gaussian, drawn as the left or the right of two
    roots (Michael, Schucany and Haas 1976). One uniform places the proposal. A second picks the
    side, and what remains of it is the height under the envelope, on the scale of that side's
    weight. All arrays have room for BLOCK values.
    """
    cdef uint64_t place[BLOCK]
    cdef uint64_t pick[BLOCK]
    cdef double exponential[BLOCK]
    cdef double log_p[BLOCK]
    cdef double normal[BLOCK]
    cdef double inverse[BLOCK]
    cdef double weight[BLOCK]
    cdef double height[BLOCK]
    cdef double left, right, root, v, top, bottom
    cdef bint gentle, goes_left
    cdef Py_ssize_t i, padded = (count + LANES - 1) // LANES * LANES
    for i in range(count):
        place[i] = random_bits(rng)
        pick[i] = random_bits(rng)
    # A whole vector costs less than its first few lanes would, one by one.
    for i in range(count, padded):
        c[i] = place[i] = pick[i] = 0
    for i in range(padded):
        exponential[i] = M_PI / 8 * exp(-decay(c[i]) * JOIN)
    for i in range(padded):
        left = LEVY_TAIL * decay(c[i])
        goes_left = uniform(pick[i]) * (left + exponential[i]) < left
        top = LEVY_TAIL if goes_left else 1
        log_p[i] = log(uniform(place[i]) * (top if c[i] < STEEP else 0.5))
    for i in range(padded):
        normal[i] = tail_quantile(log_p[i])
    for i in range(padded):
        gentle = c[i] < STEEP
        root = normal[i] / 2 + sqrt(normal[i] * normal[i] / 4 + (0 if gentle else c[i]))
        root *= root
        left = LEVY_TAIL * decay(c[i]) if gentle else root / 4
        right = exponential[i] if gentle else c[i] / 4
        v = uniform(pick[i])
        goes_left = v * (left + right) < left
        weight[i] = left if goes_left else right
        height[i] = (v if goes_left else 1 - v) * (left + right)
        top = decay(c[i]) if gentle else c[i]
        bottom = JOIN * top - log_p[i] if gentle else root
        inverse[i] = root if goes_left else top / bottom * (1 if gentle else c[i])
    for i in range(padded):
        x[i] = 1 / inverse[i]
    for i in range(padded):
        weight[i] *= series(x[i], inverse[i])
    for i in range(padded):
        slack[i] = weight[i] * first_term(c[i], x[i], inverse[i]) - height[i]


cdef void fill_polya_gamma(
    bitgen_t* rng, const double* z, double* out, Py_ssize_t count
) noexcept nogil:
    cdef double c[BLOCK]
    cdef double x[BLOCK]
    cdef double slack[BLOCK]
    cdef Py_ssize_t row[BLOCK]
    cdef Py_ssize_t i, waiting
    for i in range(count):
        c[i] = fabs(z[i]) / 2
        row[i] = i
    # Rejected rows move to the front and try again. A NaN is never rejected, so this ends.
    while count:
        propose(rng, c, x, slack, count)
        waiting = 0
        for i in range(count):
            out[row[i]] = x[i] / 4
            row[waiting] = row[i]
            c[waiting] = c[i]
            waiting += slack[i] < 0
        count = waiting


cdef double density_ratio(double b, double x) noexcept nogil:
    """The density of J(b, c) at x over its first term, which is an inverse Gaussian.

    The terms are (-1)^n Gamma(n + b) / (Gamma(b + 1) n!) (2 n + b) exp(-2 n (n + b) / x), as in
    Windle, Polson and Scott (2014). The sum is at most 1, because the Levy measure of J lies below
    that of the inverse Gaussian.
    """
    cdef double n = 0, term = 1, ratio = 1
    if x > 2 * b + 50:  # J gets here with a chance below exp(-50), and the series is slow
        return 0
    while fabs(term) > 1e-17:
        term *= -(n + b) / (2 * n + b) * (2 * n + 2 + b) / (n + 1) * exp(-2 * (2 * n + 1 + b) / x)
        ratio += term
        n += 1
    return ratio


cdef double by_rejection(bitgen_t* rng, double b, double c) noexcept nogil:
    """J(b, c) from an inverse Gaussian, which is accepted with probability (1 + e^(-2 c))^-b."""
    cdef double half, root, x
    while True:
        half = fabs(random_standard_normal(rng)) / (2 * sqrt(b))
        root = (half + sqrt(half * half + c)) ** 2
        x = b / c * root / c if uniform(random_bits(rng)) * (root + c) > root else b / root
        if not uniform(random_bits(rng)) > density_ratio(b, x):
            return x


cdef double by_gamma_series(bitgen_t* rng, double b, double c) noexcept nogil:
    """J(b, c) as the sum over k of 2 Gamma(b) / (pi^2 (k + 1/2)^2 + c^2).

    One gamma with the right mean and variance stands for all the terms after the first few.
    """
    cdef double t = tanh(c), c2 = c * c, x = 0, weight, shape
    # The moments of J(1, c), by Taylor's series where the closed forms would cancel.
    cdef double mean = t / c if c > 1e-8 else 1
    cdef double variance = (
        (mean - 1 + t * t) / c2 if c > 0.01 else 2.0 / 3 - c2 * (8.0 / 15 - c2 * 34 / 105)
    )
    cdef int k
    for k in range(GAMMA_TERMS):
        weight = 2 / ((M_PI * (k + 0.5)) ** 2 + c2)
        x += weight * random_standard_gamma(rng, b)
        mean -= weight
        variance -= weight * weight
    shape = min(b * mean * mean / variance, DBL_MAX)
    return x + b * mean * (random_standard_gamma(rng, shape) / shape)


cdef double draw(bitgen_t* rng, double b, double z) noexcept nogil:
    """PG(b, z) in one piece, for b below 1 or above MOST_SUMMED."""
    cdef double c = fabs(z) / 2
    if b > 1 and b * exp(-2 * c) > M_LN2:
        return by_gamma_series(rng, b, c) / 4
    return by_rejection(rng, b, c) / 4


cdef void fill_any_shape(
    bitgen_t* rng, const double[:] b, const double[:] z, double[::1] out
) noexcept nogil:
    """Add up PG(1, z) draws, queued into full blocks, and one draw for the rest of each b."""
    cdef double queue[BLOCK]
    cdef Py_ssize_t row[BLOCK]
    cdef Py_ssize_t i, whole, count = 0
    for i in range(out.shape[0]):
        whole = <Py_ssize_t>b[i] if b[i] <= MOST_SUMMED else 0
        out[i] = draw(rng, b[i] - whole, z[i]) if b[i] > whole else 0
        for _ in range(whole):
            queue[count] = z[i]
            row[count] = i
            count += 1
            if count == BLOCK:
                add_draws(rng, queue, row, out, count)
                count = 0
    add_draws(rng, queue, row, out, count)


cdef void add_draws(
    bitgen_t* rng, double* z, const Py_ssize_t* row, double[::1] out, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    fill_polya_gamma(rng, z, z, count)
    for i in range(count):
        out[row[i]] += z[i]


def fill(generator, const double[:] b, const double[:] z, double[::1] out):
    """out[i] ~ PG(b[i], z[i]), for b > 0."""
    cdef bitgen_t* rng = bits_of(generator)
    with generator.bit_generator.lock, nogil:
        fill_any_shape(rng, b, z, out)
