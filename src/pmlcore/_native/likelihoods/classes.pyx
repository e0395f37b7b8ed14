"""Responses with several classes, coded from 0."""

from libc.math cimport expm1, fabs

from pmlcore._native.likelihoods.factored cimport Factored
from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.simd cimport BLOCK, add_multiple
from pmlcore._native.special cimport exp, scaled_tail

cdef enum:
    MOST = 100

MAX_CLASSES = MOST


# Where the noise must lie for each row to show its class. The outer classes end FAR away.
cdef struct Bounds:
    double lower[BLOCK]
    double upper[BLOCK]
    double gap[MOST]

cdef double FAR = 1e30


cdef class Ordinal(Factored):
    """P(y = k) = F(c[k] - eta) - F(c[k - 1] - eta), with c[0] = 0 and log gaps as parameters."""

    def __init__(self, Py_ssize_t classes):
        if not 2 <= classes <= MOST:
            raise ValueError(f"{classes} classes")
        self.parameters = classes - 2

    cdef void find_bounds(self, RowBlock rows, Bounds* at) noexcept nogil:
        cdef double cut[MOST + 1]
        cdef Py_ssize_t i, k
        cut[0], cut[1], cut[self.parameters + 2] = -FAR, 0, FAR
        at.gap[0] = at.gap[self.parameters + 1] = FAR
        for k in range(self.parameters):
            at.gap[k + 1] = exp(max(min(rows.parameter[k], 50.0), -600.0))
            cut[k + 2] = cut[k + 1] + at.gap[k + 1]
        for i in range(rows.count):
            k = <Py_ssize_t> rows.y[i]
            at.lower[i], at.upper[i] = cut[k] - rows.eta[i], cut[k + 1] - rows.eta[i]

    cdef void gap_scores(
        self, RowBlock rows, Bounds* at, const double* upper_score, double* score
    ) noexcept nogil:
        """A gap moves its own class's upper bound, and both bounds of the classes above."""
        cdef double gap, code
        cdef Py_ssize_t i, k
        for k in range(1, self.parameters + 1):
            gap, code = at.gap[k], k
            for i in range(rows.count):
                score[k * BLOCK + i] = gap * (
                    (rows.y[i] == code) * upper_score[i] - (rows.y[i] > code) * score[i]
                )


cdef class OrdinalLogit(Ordinal):
    """F(u) - F(l) = F(u) F(-l) (1 - exp(l - u)), in which nothing cancels."""

    cdef void spans(self, RowBlock rows, Bounds* at, double* span) noexcept nogil:
        """1 - exp(l - u), which depends on the class alone."""
        cdef double table[MOST]
        cdef Py_ssize_t i
        table[0] = table[self.parameters + 1] = 1
        for i in range(1, self.parameters + 1):
            table[i] = -expm1(-at.gap[i])
        for i in range(rows.count):
            span[i] = table[<Py_ssize_t> rows.y[i]]

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        cdef Bounds at
        cdef Py_ssize_t i
        self.find_bounds(rows, &at)
        self.spans(rows, &at, factor)
        for i in range(rows.count):
            exponent[i] = min(at.upper[i], 0.0) - max(at.lower[i], 0.0)
            factor[i] /= (1 + exp(-fabs(at.upper[i]))) * (1 + exp(-fabs(at.lower[i])))

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Bounds at
        cdef double upper_score[BLOCK]
        cdef double high, low, near_high, near_low, above
        cdef Py_ssize_t i
        self.find_bounds(rows, &at)
        self.spans(rows, &at, upper_score)
        for i in range(rows.count):
            high, low = exp(-fabs(at.upper[i])), exp(-fabs(at.lower[i]))
            near_high, near_low = 1 / (1 + high), 1 / (1 + low)
            above = near_high * (high if at.upper[i] > 0 else 1)
            score[i] = near_low * (1 if at.lower[i] > 0 else low) - above
            curvature[i] = high * near_high * near_high + low * near_low * near_low
            upper_score[i] = above + (1 / upper_score[i] - 1)
        self.gap_scores(rows, &at, upper_score, score)


cdef class OrdinalProbit(Ordinal):
    """Each interval is mirrored to lie mostly below zero, where its tails keep their digits."""

    cdef void masses(
        self, RowBlock rows, Bounds* at, double* near_bell, double* far_bell, double* factor
    ) noexcept nogil:
        """exp(-x^2 / 2) at both bounds, and the mass between them, over exp(exponent)."""
        cdef double near, far, shift
        cdef double near_tail[BLOCK]
        cdef Py_ssize_t i
        self.find_bounds(rows, at)
        for i in range(rows.count):
            near_tail[i] = scaled_tail(fabs(min(at.upper[i], -at.lower[i])))
        for i in range(rows.count):
            factor[i] = scaled_tail(max(at.upper[i], -at.lower[i]))
        for i in range(rows.count):
            near, far = min(at.upper[i], -at.lower[i]), max(at.upper[i], -at.lower[i])
            shift = near * near if near < 0 else 0
            near_bell[i] = exp(0.5 * (shift - near * near))
            far_bell[i] = exp(0.5 * (shift - far * far))
        for i in range(rows.count):
            near = min(at.upper[i], -at.lower[i])
            shift = near_tail[i] if near < 0 else 1 - near_bell[i] * near_tail[i]
            factor[i] = max(shift - far_bell[i] * factor[i], 1e-300)

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        cdef Bounds at
        cdef double unused[BLOCK]
        cdef double near
        cdef Py_ssize_t i
        self.masses(rows, &at, unused, exponent, factor)
        for i in range(rows.count):
            near = min(at.upper[i], -at.lower[i])
            exponent[i] = -0.5 * near * near if near < 0 else 0

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef Bounds at
        cdef double upper_score[BLOCK]
        cdef double near[BLOCK]
        cdef double far[BLOCK]
        cdef double high, low, scale
        cdef Py_ssize_t i
        self.masses(rows, &at, near, far, upper_score)
        for i in range(rows.count):
            scale = 0.3989422804014327 / upper_score[i]
            high = scale * (near[i] if at.upper[i] < -at.lower[i] else far[i])
            low = scale * (far[i] if at.upper[i] < -at.lower[i] else near[i])
            score[i], upper_score[i] = low - high, high
            # It lies between 0 and 1, but far out the sum cancels.
            scale = (low - high) * (low - high) + at.upper[i] * high - at.lower[i] * low
            curvature[i] = min(max(scale, 0.0), 1.0)
        self.gap_scores(rows, &at, upper_score, score)


cdef class Multinomial(Factored):
    """The softmax of contrasts @ eta, where `contrasts` is (class, predictor)."""

    cdef const double[:, ::1] contrasts

    def __init__(self, contrasts):
        self.contrasts = contrasts
        self.predictors = self.contrasts.shape[1]
        if not self.contrasts.shape[0] == self.predictors + 1 <= MOST:
            raise ValueError(f"contrasts of shape {contrasts.shape}")

    cdef void weigh(self, RowBlock rows, double* weight, double* own, double* mass) noexcept nogil:
        """Each class's weight, of which the largest is 1, the log of y's own, and their sum."""
        cdef double top[BLOCK]
        cdef double* logit
        cdef double code
        cdef Py_ssize_t i, j, k
        for i in range(rows.count):
            top[i], own[i], mass[i] = -1e308, 0, 0
        for k in range(self.predictors + 1):
            logit = weight + k * BLOCK
            for i in range(rows.count):
                logit[i] = 0
            for j in range(self.predictors):
                if self.contrasts[k, j] != 0:
                    add_multiple(logit, self.contrasts[k, j], rows.eta + j * BLOCK, rows.count)
            for i in range(rows.count):
                top[i] = max(top[i], logit[i])
        for k in range(self.predictors + 1):
            logit, code = weight + k * BLOCK, k
            for i in range(rows.count):
                own[i] += (rows.y[i] == code) * (logit[i] - top[i])
                logit[i] = exp(logit[i] - top[i])
                mass[i] += logit[i]

    cdef void parts(self, RowBlock rows, double* exponent, double* factor) noexcept nogil:
        cdef double weight[MOST * BLOCK]
        cdef Py_ssize_t i
        self.weigh(rows, weight, exponent, factor)
        for i in range(rows.count):
            factor[i] = 1 / factor[i]

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef double weight[MOST * BLOCK]
        cdef double mean[BLOCK]
        cdef double inverse[BLOCK]
        cdef double* share
        cdef double first, code
        cdef Py_ssize_t i, j, k
        self.weigh(rows, weight, mean, inverse)
        for i in range(rows.count):
            mean[i], curvature[i], inverse[i] = 0, 0, 1 / inverse[i]
        for i in range(self.predictors * BLOCK):
            score[i] = 0
        for k in range(self.predictors + 1):
            share, first = weight + k * BLOCK, self.contrasts[k, 0]
            for i in range(rows.count):
                share[i] *= inverse[i]
                mean[i] += first * share[i]
        for k in range(self.predictors + 1):
            share, first, code = weight + k * BLOCK, self.contrasts[k, 0], k
            for i in range(rows.count):
                curvature[i] += share[i] * (first - mean[i]) * (first - mean[i])
                share[i] = (rows.y[i] == code) - share[i]
            for j in range(self.predictors):
                if self.contrasts[k, j] != 0:
                    add_multiple(score + j * BLOCK, self.contrasts[k, j], share, rows.count)
