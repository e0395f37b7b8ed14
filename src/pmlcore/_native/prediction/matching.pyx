"""A few of a row's draws, moved so that they have the means and covariances of all of them."""

import numpy as np

from libc.math cimport sqrt

from pmlcore._native.prediction.predictors cimport Predictors
from pmlcore._native.prediction.summaries cimport mean_of
from pmlcore._native.simd cimport LANES, add_multiple, dot, load, splat, sum_lanes, vec
from pmlcore._native.task cimport workspace


cdef inline void take_out(double* x, const double* score, Py_ssize_t count) noexcept nogil:
    """Subtract the regression on a standard score."""
    add_multiple(x, -dot(x, score, count) / count, score, count)


cdef inline void centre(double* x, Py_ssize_t count) noexcept nogil:
    cdef double mean = mean_of(x, count)
    cdef Py_ssize_t i
    for i in range(count):
        x[i] -= mean


cdef inline void standardize(double* x, Py_ssize_t count) noexcept nogil:
    """Divide centred values by their sd."""
    cdef double sd = sqrt(dot(x, x, count) / count), factor = 1 / sd if sd > 0 else 0
    cdef Py_ssize_t i
    for i in range(count):
        x[i] *= factor


cdef inline void even_moments(
    const double* x, double mean, Py_ssize_t count, double* second, double* fourth
) noexcept nogil:
    cdef vec square
    cdef vec squares[4]
    cdef vec fourths[4]
    cdef Py_ssize_t i, k
    for k in range(4):
        squares[k] = fourths[k] = splat(0)
    for i in range(count // (4 * LANES)):
        for k in range(4):
            square = load(x + (4 * i + k) * LANES) - mean
            square *= square
            squares[k], fourths[k] = squares[k] + square, fourths[k] + square * square
    second[0], fourth[0] = sum_of_four(squares) / count, sum_of_four(fourths) / count
    for i in range(count - count % (4 * LANES), count):
        second[0] += (x[i] - mean) ** 2 / count
        fourth[0] += (x[i] - mean) ** 4 / count


cdef inline double covariance(
    const double* x, double mean, const double* other, double its_mean, Py_ssize_t count
) noexcept nogil:
    cdef vec sums[4]
    cdef double rest = 0
    cdef Py_ssize_t i, k, at
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    for i in range(count // (4 * LANES)):
        for k in range(4):
            at = (4 * i + k) * LANES
            sums[k] += (load(x + at) - mean) * (load(other + at) - its_mean)
    for i in range(count - count % (4 * LANES), count):
        rest += (x[i] - mean) * (other[i] - its_mean)
    return (sum_of_four(sums) + rest) / count


cdef inline double sum_of_four(const vec* sums) noexcept nogil:
    """Four sums are kept, so that no addition waits for the one before."""
    return sum_lanes(sums[0] + sums[1] + sums[2] + sums[3])


def match(
    Predictors eta, const Py_ssize_t[::1] chosen, const double[:, ::1] every,
    const double[:, ::1] few,
):
    """The linear predictors at the `chosen` draws, given the Cholesky factor of all the draws.

    `every` and `few` are uncorrelated standard scores (score, draw) of the family's parameters, at
    all the draws and at the chosen ones. It gives the matched values and further such scores, each
    as (linear predictor, row, draw), and the largest kurtosis among each row's linear predictors.
    """
    cdef Py_ssize_t row, k, j, i, draws = eta.draws, count = chosen.shape[0], shared = len(every)
    values, scores = np.empty((2, eta.predictors, eta.rows, count))
    kurtosis = np.zeros(eta.rows)
    cdef double[:, :, ::1] matched = values, scored = scores
    cdef double[:, ::1] root = np.empty((eta.predictors, shared + eta.predictors))
    cdef double[::1] largest = kurtosis, means = np.empty(eta.predictors)
    cdef const double* first
    cdef const double* whole
    cdef const double* earlier
    cdef double* part
    cdef double* out
    cdef double slope, left, fourth
    with nogil:
        for row in range(eta.rows):
            first = eta.at(row)
            for k in range(eta.predictors):
                whole, part, out = first + k * eta.stride, &scored[k, row, 0], &matched[k, row, 0]
                means[k] = mean_of(whole, draws)
                even_moments(whole, means[k], draws, &left, &fourth)
                largest[row] = max(largest[row], fourth / (left * left) if left else 0)
                for i in range(count):
                    part[i], out[i] = whole[chosen[i]], means[k]
                centre(part, count)
                for j in range(shared + k):
                    if j < shared:
                        earlier = &few[j, 0]
                        slope = covariance(whole, means[k], &every[j, 0], 0, draws)
                    else:
                        i, earlier = j - shared, &scored[j - shared, row, 0]
                        slope = covariance(whole, means[k], first + i * eta.stride, means[i], draws)
                        slope -= dot(&root[k, 0], &root[i, 0], j)
                        slope = slope / root[i, j] if root[i, j] else 0
                    root[k, j], left = slope, left - slope * slope
                    take_out(part, earlier, count)
                    add_multiple(out, slope, earlier, count)
                standardize(part, count)
                root[k, shared + k] = sqrt(max(left, 0.0))
                add_multiple(out, root[k, shared + k], part, count)
    return values, scores, kurtosis


def beyond_quadratic(
    const double[:, ::1] values, const double[:, ::1] shared, const double[:, :, ::1] own
):
    """A bound on the share of each row's variance that no quadratic in its scores accounts for.

    The scores are `shared` (score, draw) and its `own` (score, row, draw). Their products are
    nearly uncorrelated, so taking each out once comes close to least squares.
    """
    cdef Py_ssize_t row, j, k, i, count = values.shape[1], size = shared.shape[0] + own.shape[0]
    result = np.empty(values.shape[0])
    cdef double[::1] out = result, left = workspace(count), term = workspace(count)
    cdef double[:, ::1] scores = np.vstack([np.empty((own.shape[0], count)), shared])
    cdef double whole
    with nogil:
        for row in range(values.shape[0]):
            for i in range(count):
                left[i] = values[row, i]
            centre(&left[0], count)
            whole = dot(&left[0], &left[0], count)
            for j in range(own.shape[0]):
                for i in range(count):
                    scores[j, i] = own[j, row, i]
            for j in range(size):
                take_out(&left[0], &scores[j, 0], count)
            for j in range(size):
                for k in range(j, size):
                    for i in range(count):
                        term[i] = scores[j, i] * scores[k, i] - (j == k)
                    standardize(&term[0], count)
                    take_out(&left[0], &term[0], count)
            for j in range(size):
                take_out(&left[0], &scores[j, 0], count)
            out[row] = dot(&left[0], &left[0], count) / whole if whole else 0
    return result
