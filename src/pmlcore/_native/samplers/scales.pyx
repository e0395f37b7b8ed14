"""Proposals for a block's scales, with its coefficients integrated out of the approximation."""

import numpy as np

from libc.math cimport M_PI, cos, log1p, sin, sqrt
from numpy.random.c_distributions cimport (
    random_chisquare,
    random_interval,
    random_standard_exponential,
    random_standard_uniform,
)

from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.simd cimport dot
from pmlcore._native.task cimport bits_of
from pmlcore._native.variates.normal cimport fill_normal


cdef class ScaleMoves:
    """A leap is an independent draw of Student t scores for the `warp`, at one factorization.

    One proposal in `period` is thorough instead. It takes so many `rounds` of slices, whose first
    steps are `widths`, and these lead out of any corner that the warp misses. Without a warp each
    scale has a slice, and with one the scales also move together along ellipses.

    The slices follow the approximate marginal. If the owner sets `truth`, a density of its `z`,
    they follow the true posterior given that z instead, at a pass over the rows for each step.
    """

    def __init__(self, Conditional gaussian, generator, widths, warp=None, rounds=1, period=1):
        self.gaussian, self.generator, self.rng = gaussian, generator, bits_of(generator)
        self.widths, self.warp, self.rounds, self.period = widths, warp, rounds, period
        self.power, self.count, self.order = 1, len(widths), np.arange(len(widths))
        self.df = 2 * self.count + 6
        self.saved, self.scales, self.scores, self.axis, self.trial = np.zeros((5, self.count))

    cdef bint is_thorough(self) noexcept nogil:
        """Whether the next proposal is a thorough one."""
        return self.count > 0 and self.done % self.period == 0

    cdef double propose(self) noexcept nogil:
        """Move the scales from h to g, and factorize there. Return log q(h | g) - log q(g | h)."""
        cdef bint thorough = self.is_thorough()
        self.done += 1
        get_scales(self, self.saved)
        if not thorough:
            return leap(self) if self.count else 0
        # An approximation may be narrower than the truth, so every other proposal is wider.
        self.power = 1
        if self.gaussian.noise < 0 and self.truth is None and self.done // self.period % 2 == 0:
            self.power = max(0.3, 1 - 1.2 / sqrt(self.count)) if self.count > 2 else 0.3
        return self.wander()

    cdef void retract(self) noexcept nogil:
        """Undo the last proposal."""
        if self.count:
            self.failed_leaps += (self.done - 1) % self.period != 0
            move_to(self, self.saved)

    cdef double wander(self) noexcept nogil:
        """A reversible move by slices. Return the fall in the log density that they follow."""
        cdef Py_ssize_t k, j
        cdef double before = find_height(self)
        if self.warp is None or self.count <= 2:
            for k in range(self.count - 1, -1, -1):  # in a random order
                j = random_interval(self.rng, k)
                self.order[j], self.order[k] = self.order[k], self.order[j]
                slice_one(self, self.order[k])
        else:
            slice_ellipse(self)
            for _ in range(self.rounds):
                slice_one(self, random_interval(self.rng, self.count - 1))
                slice_ellipse(self)
        return before - self.height


cdef void get_scales(ScaleMoves moves, double[::1] out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(moves.count):
        out[k] = moves.gaussian.point[moves.gaussian.scales[k]]


cdef void move_to(ScaleMoves moves, const double[::1] scales) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(moves.count):
        moves.gaussian.point[moves.gaussian.scales[k]] = scales[k]
    moves.gaussian.marginal()


cdef double find_height(ScaleMoves moves) noexcept nogil:
    if moves.truth is None:
        moves.height = moves.power * moves.gaussian.height
    else:
        moves.height = moves.truth.value(moves.z) - moves.gaussian.log_determinant
    return moves.height


cdef double leap(ScaleMoves moves) noexcept nogil:
    cdef double* w = &moves.trial[0]
    cdef Py_ssize_t k, count = moves.count
    cdef double tail = (moves.df + count) / 2, radius = random_chisquare(moves.rng, moves.df)
    cdef double log_ratio = -moves.warp.backward(&moves.saved[0], w)
    log_ratio -= tail * log1p(dot(w, w, count) / moves.df)
    fill_normal(moves.rng, w, count)
    for k in range(count):
        w[k] *= sqrt(moves.df / radius)
    log_ratio += moves.warp.forward(w, &moves.scales[0])
    move_to(moves, moves.scales)
    moves.leaps += 1
    return log_ratio + tail * log1p(dot(w, w, count) / moves.df)


cdef void slice_one(ScaleMoves moves, Py_ssize_t k) noexcept nogil:
    cdef double height = moves.height
    moves.moving = moves.gaussian.scales[k]
    slice_step(
        moves.rng, marginal_height, <void*> moves, moves.gaussian.point[moves.moving], &height,
        moves.widths[k],
    )


cdef double marginal_height(void* moves, double x) noexcept nogil:
    (<ScaleMoves> moves).gaussian.point[(<ScaleMoves> moves).moving] = x
    (<ScaleMoves> moves).gaussian.marginal()
    return find_height(<ScaleMoves> moves)


cdef void slice_ellipse(ScaleMoves moves) noexcept nogil:
    """Elliptical slice sampling (Murray, Adams and MacKay 2010) in the warp's scores."""
    cdef double* w = &moves.trial[0]
    cdef double log_stretch, level = moves.height, sd = 1 / sqrt(moves.power)
    cdef Py_ssize_t _attempt, k, count = moves.count
    get_scales(moves, moves.scales)
    level += moves.warp.backward(&moves.scales[0], &moves.scores[0])
    level += moves.power * dot(&moves.scores[0], &moves.scores[0], count) / 2
    level -= random_standard_exponential(moves.rng)
    fill_normal(moves.rng, &moves.axis[0], count)
    cdef double angle = 2 * M_PI * random_standard_uniform(moves.rng)
    cdef double low = angle - 2 * M_PI, high = angle
    for _attempt in range(100):  # By the end, the angle is 0.
        for k in range(count):
            w[k] = cos(angle) * moves.scores[k] + sin(angle) * sd * moves.axis[k]
        log_stretch = moves.warp.forward(w, &moves.scales[0]) + moves.power * dot(w, w, count) / 2
        move_to(moves, moves.scales)
        if find_height(moves) + log_stretch >= level:
            break
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * random_standard_uniform(moves.rng)
