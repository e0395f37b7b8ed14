# The incomplete gamma and beta functions, as continued fractions for a tail over its density.
# The kernels know their log densities, so these tails neither underflow nor need a gamma function.

from libc.math cimport expm1, fabs

from pmlcore._native.special cimport complement, exp, log

cdef enum:
    MOST_TERMS = 20000  # A shape of a billion needs as many, at its mean.


cdef struct Tail:
    double log  # of the chance
    double hazard  # the density over the chance


cdef inline Tail tail_from(double log_density, double log_ratio, bint is_wanted) noexcept nogil:
    """The tail that is this ratio times the density if that `is_wanted`, and else the other."""
    cdef Tail tail
    tail.log = log_density + log_ratio if is_wanted else log(complement(log_density + log_ratio))
    tail.hazard = exp(min(-log_ratio if is_wanted else log_density - tail.log, 700.0))
    return tail


# The last two convergents of 1 / (1 + a1 / (b1 + a2 / (b2 + ...))), by Wallis's recurrence.
cdef struct Fraction:
    double above
    double below
    double last_above
    double last_below
    double gap  # between the two, times both denominators


cdef inline void extend(Fraction* f, double a, double b) noexcept nogil:
    f.above, f.last_above = b * f.above + a * f.last_above, f.above
    f.below, f.last_below = b * f.below + a * f.last_below, f.below
    f.gap *= fabs(a)


cdef inline bint is_settled(Fraction* f) noexcept nogil:
    """Whether the last term changed nothing. It also keeps the parts within range."""
    cdef double scale
    if not 1e-50 < fabs(f.above) < 1e50:
        scale = 1 / f.above
        f[0] = Fraction(
            1, f.below * scale, f.last_above * scale, f.last_below * scale, f.gap * scale * scale
        )
    return not f.gap > 1e-15 * fabs(f.above * f.last_below)


cdef inline double lower_fraction(double a, double bx, double x) noexcept nogil:
    """The incomplete beta I_x(a, b) over x^a (1 - x)^b / (a B(a, b)), given b x (DLMF 8.17.22).

    It is quick for x below (a + 1) / (a + b + 2). At x = 0 it is the limit as b grows: the lower
    incomplete gamma P(a, bx) over bx^a exp(-bx) / Gamma(a + 1).
    """
    cdef Fraction f = Fraction(1, 1, 0, 1, 1)
    cdef double top
    cdef int m
    extend(&f, -(a * x + bx) / (a + 1), 1)
    for m in range(1, MOST_TERMS // 2):
        top = a + 2 * m
        extend(&f, m * (bx - m * x) / ((top - 1) * top), 1)
        extend(&f, -(a + m) * ((a + m) * x + bx) / (top * (top + 1)), 1)
        if is_settled(&f):
            break
    return fabs(f.above / f.below)


cdef inline double upper_fraction(double a, double x) noexcept nogil:
    """The upper incomplete gamma Q(a, x) over x^a exp(-x) / Gamma(a), for x above a + 1."""
    cdef double unit = 1 / ((x - a) + 1)
    cdef Fraction f = Fraction(1, 1, 0, 1, 1)
    cdef int m
    for m in range(1, MOST_TERMS):
        extend(&f, m * (a - m) * unit * unit, 1 + 2 * m * unit)
        if is_settled(&f):
            break
    return unit * f.above / f.below


cdef inline double upper_series(double a, double log_x) noexcept nogil:
    """The same for x up to a + 1, where a is under 0.001, so that 1 - P would cancel."""
    cdef double gamma = -0.5772156649015329 + a * (0.98905599532797 - a * (0.907479076 - a * 0.982))
    cdef double x = exp(log_x), term = 1, rest = 0
    cdef int n
    for n in range(1, 20):  # DLMF 8.7.3, in which `gamma` is (Gamma(1 + a) - 1) / a.
        term *= -x / n
        rest += term / (a + n)
    return exp(x) * ((gamma - expm1(a * log_x) / a) * exp(-a * log_x) - rest)
