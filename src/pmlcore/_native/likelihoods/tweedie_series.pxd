# The series in the density of a compound Poisson-gamma variable (Dunn and Smyth 2005).
#
# With the power p, let a = p - 1 and b = 2 - p. The gamma terms have the shape alpha = b / a, and
# the series peaks near its term m = y^b / (dispersion b). What is summed here is
#
#     S(m, p) = log(y f(y)) where the mean is y,
#             = log(sqrt(alpha) / (2 pi) * sum over j > 0 of exp(-d(j) / a - s(j) - s(j alpha))),
#
# where d(j) = j log(j / m) - j + m, and s is the error of Stirling's formula. Rows with one
# power share their terms, others sum their own, and far peaks need none. All agree to about 1e-10.

from libc.math cimport M_PI, floor, sqrt
from libc.stdint cimport uint64_t

from pmlcore._native.likelihoods.gamma cimport SHIFT, climb, polygamma, stirling, stirling_score
from pmlcore._native.simd cimport (
    BLOCK, LANES, dot, from_bits, load, splat, store, to_bits, total, vec,
)
from pmlcore._native.special cimport exp, log, log1p

cdef enum:
    MOST_TERMS = 256
    ORDERS = 6  # of the saddlepoint expansion


# Each row's arguments, and its S with the derivatives in log m and in logit(a).
cdef struct Series:
    double a[BLOCK]
    double b[BLOCK]
    double log_alpha[BLOCK]
    double peak[BLOCK]
    double log_peak[BLOCK]
    double value[BLOCK]
    double in_peak[BLOCK]
    double in_power[BLOCK]


# Evenly spaced terms, as multiples of exp(`log_unit`), and their logarithms' derivatives in
# logit(a).
cdef struct Terms:
    double log_unit
    double sizes[MOST_TERMS]
    double in_power[MOST_TERMS]


cdef inline double stirling_error(double x) noexcept nogil:
    """`stirling`, for any positive x."""
    cdef double low = min(x, <double> SHIFT), up = low + SHIFT, cube = up * up * up
    cdef double shift = (low + 0.5) * log(up / low) - log(climb(low) / (cube * cube * cube)) - SHIFT
    return stirling(up if x < SHIFT else x) + (shift if x < SHIFT else 0)


cdef inline double stirling_error_score(double x) noexcept nogil:
    """The derivative of `stirling_error` in log x."""
    cdef double low = min(x, <double> SHIFT)
    cdef double shifted = low * (polygamma(low).first + log(1 + SHIFT / low)) - 0.5
    return shifted if x < SHIFT else x * stirling_score(x) + 0.5


cdef inline double poisson_deviance(double j, double log_mean) noexcept nogil:
    """j log(j / mean) - j + mean, which keeps its digits where j is near the mean."""
    cdef double held = max(log_mean, -600.0), mean = exp(held)
    return j * (log1p((j - mean) / mean) + (held - log_mean)) - (j - mean)


cdef inline double last_term(double peak, double a) noexcept nogil:
    """The term past which all are under 1e-14 of the largest. Their sd is about sqrt(peak a)."""
    return floor(peak + 8 * sqrt(peak * a) + 8 * a + 2)


cdef inline double first_term(double peak, double a) noexcept nogil:
    return max(floor(peak - 8 * sqrt(peak * a)), 1.0)


cdef inline double stride_at(double peak, double a) noexcept nogil:
    """Terms this far apart sample the peak finely enough to stand for all."""
    return max(floor(sqrt(peak * a) / 2), 1.0)


cdef inline bint is_asymptotic(const Series* series, Py_ssize_t i) noexcept nogil:
    """Whether the row's density is near enough to normal, and has no ripples."""
    return (series.peak[i] * series.b[i] > 12) & (series.peak[i] * series.a[i] > 1.7)


cdef inline int list_terms(
    const Series* series, Py_ssize_t i, double log_peak, double first, double stride, int count,
    bint slopes, Terms* terms,
) noexcept nogil:
    """Write the logarithms of `count` terms at row i's power, and more to fill a vector."""
    cdef double j, alpha = series.b[i] / series.a[i]
    cdef double constant = 0.5 * series.log_alpha[i] - log(2 * M_PI)
    cdef int k
    count = (count + LANES - 1) & -LANES
    for k in range(count):
        terms.in_power[k] = poisson_deviance(first + k * stride, log_peak)
    for k in range(count):
        j = first + k * stride
        terms.sizes[k] = (
            constant - (1 + alpha) * terms.in_power[k]
            - stirling_error(j) - stirling_error(j * alpha)
        )
    for k in range(count if slopes else 0):
        j = first + k * stride
        terms.in_power[k] = alpha * terms.in_power[k] + stirling_error_score(j * alpha) - 0.5
    return count


cdef inline void exponentiate(Terms* terms, int count, double log_unit) noexcept nogil:
    cdef int k
    terms.log_unit = log_unit
    for k in range(count):
        terms.sizes[k] = exp(terms.sizes[k] - log_unit)


cdef inline void sum_one_row(Series* series, Py_ssize_t i, bint slopes) noexcept nogil:
    """The terms around the row's own peak, of which there are at most 80."""
    cdef Terms terms
    cdef double a = series.a[i], peak = series.peak[i], moment = 0
    cdef double first = first_term(peak, a), stride = stride_at(peak, a)
    cdef int k, count = <int> ((last_term(peak, a) - first) / stride) + 1
    count = list_terms(series, i, series.log_peak[i], first, stride, count, slopes, &terms)
    cdef double largest = terms.sizes[0]
    for k in range(count):
        largest = max(largest, terms.sizes[k])
    exponentiate(&terms, count, largest)
    cdef double mass = total(terms.sizes, count)
    series.value[i] = largest + log(mass * stride)
    if slopes:
        for k in range(count):
            moment += terms.sizes[k] * (first + k * stride - peak)
        series.in_peak[i] = moment / (mass * a)
        series.in_power[i] = dot(terms.sizes, terms.in_power, count) / mass


cdef inline double highest_shared(double a) noexcept nogil:
    """The m up to which `sum_shared` has room for the terms, and none overflows."""
    return min(600 * a, 140.0) if a > 0.002 else 0


cdef inline void sum_shared(
    Series* series, Py_ssize_t rows, double top, bint slopes
) noexcept nogil:
    """Rows that have one power, and peaks up to `top`, which is at least 1.

    The series is then a polynomial in (m / top)^(1 / a), with the terms at `top` as coefficients.
    """
    cdef Terms terms
    cdef double ratio[BLOCK]
    cdef double gap[BLOCK]
    cdef double mass[BLOCK]
    cdef double a = series.a[0], alpha = series.b[0] / a, log_top = log(top), mean, share
    cdef int k, count = <int> last_term(top, a)
    cdef int listed = list_terms(series, 0, log_top, 1, 1, count, slopes, &terms)
    cdef Py_ssize_t i
    exponentiate(&terms, listed, terms.sizes[0])
    for i in range(BLOCK):
        gap[i] = min(series.log_peak[i] - log_top, 0.0) if i < rows else 0
        ratio[i] = exp((1 + alpha) * gap[i])
    horner(terms.sizes, count, ratio, mass)
    if not slopes:
        for i in range(rows):
            series.value[i] = (
                terms.log_unit + (1 + alpha) * (gap[i] + top - series.peak[i]) + log(mass[i])
            )
        return
    for k in range(count):
        terms.in_power[k] *= terms.sizes[k]
        terms.sizes[k] *= k + 1
    horner(terms.sizes, count, ratio, series.in_peak)
    horner(terms.in_power, count, ratio, series.in_power)
    for i in range(rows):
        share = 1 / mass[i]
        mean = series.in_peak[i] * share
        series.in_peak[i] = (1 + alpha) * (mean - series.peak[i])
        series.in_power[i] *= share
        series.in_power[i] += alpha * (series.peak[i] - top - mean * gap[i])


cdef inline void horner(
    const double* coefficients, int count, const double* x, double* out
) noexcept nogil:
    """A polynomial at BLOCK points, eight vectors at a time so that they stay in registers."""
    cdef vec sums[8]
    cdef int part, k, v
    for part in range(BLOCK // (8 * LANES)):
        for v in range(8):
            sums[v] = splat(0)
        for k in range(count - 1, -1, -1):
            for v in range(8):
                sums[v] = sums[v] * load(x + (8 * part + v) * LANES) + splat(coefficients[k])
        for v in range(8):
            store(out + (8 * part + v) * LANES, sums[v])


cdef inline void expand(Series* series, Py_ssize_t rows, bint slopes) noexcept nogil:
    """Overwrite each row that `is_asymptotic`, by the saddlepoint expansion.

    S is log(m b / (2 pi)) / 2 plus a series in 1 / (m b), whose coefficients are polynomials in
    a b. At either end of the powers it is Stirling's series.
    """
    cdef double[ORDERS][ORDERS + 1] numerators = [
        [-2, -1, 0, 0, 0, 0, 0],
        [0, -2, -1, 0, 0, 0, 0],
        [16, -28, -340, -161, 0, 0, 0],
        [0, 72, -136, -820, -367, 0, 0],
        [-2304, 9504, 165496, -342804, -1414014, -601285, 0],
        [0, -3600, 15228, 106880, -244167, -783363, -318344],
    ]
    cdef double[ORDERS] denominators = [24, 48, 5760, 5760, 2903040, 362880]
    cdef double small[BLOCK]
    cdef double value[BLOCK]
    cdef double in_log[BLOCK]
    cdef double in_product[BLOCK]
    cdef double a, b, coefficient, slope, scale
    cdef bint far
    cdef Py_ssize_t i
    cdef int order, k
    for i in range(rows):
        small[i] = 1 / max(series.peak[i] * series.b[i], 1.0)
        value[i] = in_log[i] = in_product[i] = 0
    for order in range(ORDERS - 1, -1, -1):
        scale = 1 / denominators[order]
        for i in range(rows):
            coefficient = slope = 0
            for k in range(ORDERS, -1, -1):
                slope = slope * (series.a[i] * series.b[i]) + coefficient
                coefficient = coefficient * (series.a[i] * series.b[i]) + numerators[order][k]
            value[i] = (value[i] + scale * coefficient) * small[i]
            if slopes:
                in_log[i] = (in_log[i] + (order + 1) * scale * coefficient) * small[i]
                in_product[i] = (in_product[i] + scale * slope) * small[i]
    for i in range(rows):
        a, b = series.a[i], series.b[i]
        far = is_asymptotic(series, i)
        if slopes:
            slope = 0.5 - in_log[i]
            series.in_peak[i] = slope if far else series.in_peak[i]
            slope = a * (b * (b - a) * in_product[i] - slope)
            series.in_power[i] = slope if far else series.in_power[i]
        else:
            coefficient = value[i] - 0.5 * log(2 * M_PI * small[i])
            series.value[i] = coefficient if far else series.value[i]


cdef inline void sum_series(
    Series* series, Py_ssize_t rows, bint one_power, bint slopes
) noexcept nogil:
    """Write S, or else its `slopes`, in every row whose peak is above zero."""
    cdef double limit = highest_shared(series.a[0]) if one_power else 0
    cdef double near[BLOCK]  # the peaks of the rows that need their terms
    cdef double far[BLOCK]
    cdef double shared[BLOCK]
    cdef Py_ssize_t i
    for i in range(rows):
        near[i] = 0 if is_asymptotic(series, i) else series.peak[i]
        far[i], shared[i] = series.peak[i] - near[i], 0 if near[i] > limit else near[i]
        series.value[i] = series.in_peak[i] = series.in_power[i] = 0
    cdef double top = greatest(shared, rows), highest_near = greatest(near, rows)
    if top > 0:
        sum_shared(series, rows, max(top, 1.0), slopes)
    if greatest(far, rows) > 0:
        expand(series, rows, slopes)
    for i in range(rows if highest_near > limit else 0):
        if near[i] > limit:
            sum_one_row(series, i, slopes)


cdef inline double greatest(const double* x, Py_ssize_t count) noexcept nogil:
    """The largest of numbers from zero up, by their bits, which sort alike and vectorize."""
    cdef uint64_t most = 0
    cdef Py_ssize_t i
    for i in range(count):
        most = max(most, to_bits(x[i]))
    return from_bits(most)
