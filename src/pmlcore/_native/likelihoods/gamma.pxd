# Steps of the gamma function, which keep their digits where r is huge and vectorize over y.
# They move their arguments up by SHIFT, from where Stirling's series has an error under 1e-15.

from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, read_parameter, repeat_first,
)
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log, log1p

cdef enum:
    SHIFT = 10


cdef inline double stirling(double x) noexcept nogil:
    """log Gamma(x) less (x - 1/2) log x - x + log(2 pi) / 2."""
    cdef double v = 1 / x, w = v * v
    cdef double rest = 1 / 1680.0 - w * (1 / 1188.0 - w * (691 / 360360.0))
    return v * (1 / 12.0 - w * (1 / 360.0 - w * (1 / 1260.0 - w * rest)))


cdef inline double stirling_score(double x) noexcept nogil:
    """digamma(x) less log x."""
    cdef double v = 1 / x, w = v * v
    cdef double rest = 1 / 240.0 - w * (1 / 132.0 - w * (691 / 32760.0))
    return -0.5 * v - w * (1 / 12.0 - w * (1 / 120.0 - w * (1 / 252.0 - w * rest)))


cdef inline double log_rising(double y, double r) noexcept nogil:
    """log(Gamma(r + y) / (Gamma(r) r^y)), which vanishes as r grows. r is from 1e-20 to 1e20."""
    cdef double up = r + SHIFT, above = 1, below = 1
    cdef int j
    for j in range(SHIFT):
        above *= r + j + y
        below *= r + j
    return (
        (y + up - 0.5) * log1p(y / up) + y * (log1p(SHIFT / r) - 1)
        + (stirling(up + y) - stirling(up)) - log(above / below)
    )


cdef inline double digamma_step(double y, double r) noexcept nogil:
    """digamma(r + y) - digamma(r)."""
    cdef double up = r + SHIFT, unit = 1 / (up * (up + y)), above = 0, below = 1, factor
    cdef int j
    for j in range(SHIFT):  # One fraction for the sum of y / ((r + j) (r + j + y)).
        factor = (r + j) * (r + j + y) * unit
        above = above * factor + below
        below *= factor
    return (
        log1p(y / up) + (stirling_score(up + y) - stirling_score(up))
        + y * unit * above / below
    )


cdef inline double stirling_curvature(double x) noexcept nogil:
    """trigamma(x)."""
    cdef double v = 1 / x, w = v * v
    cdef double rest = 1 / 30.0 - w * (5 / 66.0 - w * (691 / 2730.0))
    return v + w * (0.5 + v * (1 / 6.0 - w * (1 / 30.0 - w * (1 / 42.0 - w * rest))))


cdef inline double climb(double r) noexcept nogil:
    """Gamma(r + SHIFT) / Gamma(r + 1). Its factors pair off from both ends."""
    cdef double ends = r * (r + SHIFT), product = r + SHIFT // 2
    cdef int j
    for j in range(1, SHIFT // 2):
        product *= ends + j * (SHIFT - j)
    return product


cdef struct Polygamma:
    double first  # digamma(r + 1) less log(r + SHIFT)
    double second  # trigamma(r + 1)


cdef inline Polygamma polygamma(double r) noexcept nogil:
    """From the derivatives of `climb`. r is from 0 to 1e20."""
    cdef double product = r + 1, slope = 1, bend = 0
    cdef Polygamma found
    cdef int j
    for j in range(2, SHIFT):
        bend = bend * (r + j) + 2 * slope
        slope = slope * (r + j) + product
        product *= r + j
    product = 1 / product
    slope *= product
    found.first = stirling_score(r + SHIFT) - slope
    found.second = stirling_curvature(r + SHIFT) + (slope * slope - bend * product)
    return found


cdef inline double moderate(double log_r) noexcept nogil:
    """A logarithm, held within the range that these functions serve."""
    return -46 if log_r < -46 else 46 if log_r > 46 else log_r


# A positive parameter of each row. Either all can be `distinct`, or 1.
cdef struct Shape:
    Py_ssize_t distinct
    double logs[BLOCK]
    double values[BLOCK]


cdef inline void read_shape(
    Likelihood own, RowBlock rows, Py_ssize_t k, Shape* shape
) noexcept nogil:
    """The declared parameter k, held `moderate`."""
    cdef Py_ssize_t i
    shape.distinct = read_parameter(own, rows, k, shape.logs)
    for i in range(shape.distinct):
        shape.logs[i] = moderate(shape.logs[i])
        shape.values[i] = exp(shape.logs[i])
    repeat_first(shape.logs, shape.distinct, rows.count)
    repeat_first(shape.values, shape.distinct, rows.count)
