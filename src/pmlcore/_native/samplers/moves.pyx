"""Exact moves that need no Gaussian approximation, for where that one fails."""

import numpy as np

from libc.math cimport exp, fabs, log
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_exponential,
    random_standard_normal,
    random_standard_uniform,
)

from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.groups cimport Correlated
from pmlcore._native.likelihoods.by_level cimport LevelRows
from pmlcore._native.likelihoods.rows cimport RowSum
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.simd cimport BLOCK, add_multiple
from pmlcore._native.task cimport workspace

# In sigmas. Hamiltonian paths make the shorter jumps.
cdef double SHORTEST_JUMP = 3


cdef class Move:
    """An update of a state that leaves the posterior invariant."""

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        """Return whether the point may have changed."""
        return False


cdef class LevelMove(Move):
    """A proposal for each level of a term. They share no rows, so two passes score them all."""

    cdef LevelRows rows
    cdef Correlated term
    cdef double[::1] trial, before, gains

    def __init__(self, LevelRows rows, Correlated term, size):
        self.rows, self.term = rows, term
        self.trial = workspace(size)
        self.before, self.gains = workspace(term.levels), workspace(term.levels)

    cdef void find_gains(self, const double* point) noexcept nogil:
        """What each level's log likelihood gains from `point` to `trial`."""
        self.rows.find_totals(point, self.before)
        self.rows.find_totals(&self.trial[0], self.gains)
        add_multiple(&self.gains[0], -1, &self.before[0], self.term.levels)


cdef class Redraw(LevelMove):
    """Propose each level's effects from their population.

    That suits a level whose likelihood is flat on one side of a wall, as when its rows all agree.
    """

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        cdef Py_ssize_t level, i, k, width = self.term.components
        cdef double* u
        self.trial[:] = point
        self.term.prepare(&point[0])
        for level in range(self.term.levels):
            u = &self.trial[self.term.start + level * width]
            for i in range(width):
                u[i] = random_standard_normal(rng)
                for k in range(i):
                    u[i] -= self.term.factor[i, k] * u[k]
                u[i] /= self.term.factor[i, i]
        self.find_gains(&point[0])
        for level in range(self.term.levels):
            if self.gains[level] > -random_standard_exponential(rng):
                k = self.term.start + level * width
                for i in range(k, k + width):
                    point[i] = self.trial[i]
        return True


cdef class Jump(LevelMove):
    """Move one component of each level's effect between its modes under heavy-tailed errors.

    A mode lies where the effect fits one of the level's rows, or at zero. The proposal adds the gap
    between two such places. That does not depend on the effect, and so is symmetric. The
    component's sd keeps its ratio to the effects' root mean square, which lets a far effect in.
    """

    cdef RowSum plain
    cdef const double[:, ::1] Z
    cdef const Py_ssize_t[::1] order, starts
    cdef double[::1] saved, residuals
    cdef Py_ssize_t noise
    cdef double rate

    def __init__(self, rows, Correlated term, size, RowSum plain, basis, noise, rate):
        """`plain` is in the order of `basis`. `noise` locates log sigma. `rate` is per sweep."""
        super().__init__(rows, term, size)
        self.plain, self.Z, self.noise, self.rate = plain, basis.values, noise, rate
        codes = basis.codes
        self.order = np.argsort(codes, kind="stable")
        self.starts = np.append(0, np.cumsum(np.bincount(codes, minlength=term.levels)))
        self.saved, self.residuals = workspace(term.components), workspace(plain.blocks * BLOCK)

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        if random_standard_uniform(rng) > self.rate:
            return False
        cdef Py_ssize_t level, j, width = self.term.components
        cdef Py_ssize_t component = <Py_ssize_t> (width * random_standard_uniform(rng))
        self.find_residuals(&point[0])
        cdef double gap, leverage, shortest = SHORTEST_JUMP * exp(point[self.noise])
        self.trial[:] = point
        for level in range(self.term.levels):
            j, leverage = self.term.start + level * width + component, 0
            gap = self.distance(rng, level, component, point[j], &leverage)
            gap -= self.distance(rng, level, component, point[j], &leverage)
            if fabs(gap) * leverage > shortest:
                self.trial[j] += gap
        self.find_gains(&point[0])
        cdef double prior = self.term.value(&point[0])
        for level in range(self.term.levels):
            j = self.term.start + level * width
            if self.trial[j + component] != point[j + component]:
                prior = self.decide(rng, &point[0], j, component, self.gains[level], prior)
        return True

    cdef void find_residuals(self, const double* point) noexcept nogil:
        cdef Py_ssize_t block, i
        for block in range(self.plain.blocks):
            self.plain.predict(block, point, 0, 1)
            for i in range(BLOCK):
                self.residuals[block * BLOCK + i] = self.plain.y[block, 0, i] - self.plain.eta[i]

    cdef double distance(
        self, bitgen_t* rng, Py_ssize_t level, Py_ssize_t component, double effect,
        double* leverage,
    ) noexcept nogil:
        """From the effect to zero, a third of the time, and otherwise to where it fits some row."""
        cdef Py_ssize_t row, first = self.starts[level], count = self.starts[level + 1] - first
        cdef Py_ssize_t pick = <Py_ssize_t> (1.5 * count * random_standard_uniform(rng))
        if pick >= count or self.Z[self.order[first + pick], component] == 0:
            return -effect
        row = self.order[first + pick]
        leverage[0] = max(leverage[0], fabs(self.Z[row, component]))
        return self.residuals[row] / self.Z[row, component]

    cdef double decide(
        self, bitgen_t* rng, double* point, Py_ssize_t first, Py_ssize_t c, double gain,
        double prior,
    ) noexcept nogil:
        """Accept or reject the jump of point[first + c]. Take and return the term's log density."""
        cdef Py_ssize_t i, scale = self.term.hyper + c
        cdef double log_sd = point[scale], gap = self.trial[first + c] - point[first + c]
        for i in range(self.term.components):
            self.saved[i] = self.term.scatter[c, i]
            self.term.scatter[c, i] += gap * (point[first + i] + (i == c) * self.trial[first + c])
            self.term.scatter[i, c] = self.term.scatter[c, i]
        point[scale] += log(self.term.scatter[c, c] / self.saved[c]) / 2
        cdef double proposed = self.term.given_coefficients(point)
        if gain + proposed - prior > -random_standard_exponential(rng):
            point[first + c] = self.trial[first + c]
            return proposed
        point[scale] = log_sd
        for i in range(self.term.components):
            self.term.scatter[c, i] = self.term.scatter[i, c] = self.saved[i]
        return prior


cdef class Rescale(Move):
    """Multiply the whole linear predictor by one factor, drawn by a slice step (Liu and Wu 1999).

    The `linear` positions are stretched about `origin`, and the `logarithmic` ones shifted.
    """

    cdef Density posterior
    cdef const Py_ssize_t[::1] linear, logarithmic
    cdef const double[::1] origin
    cdef double[::1] start, trial
    cdef double width

    def __init__(self, Density posterior, linear, logarithmic, origin, width):
        self.posterior, self.linear, self.logarithmic = posterior, linear, logarithmic
        self.origin, self.width = origin, width
        self.start, self.trial = workspace(len(origin)), workspace(len(origin))

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        self.start[:] = point
        self.trial[:] = point
        cdef double height = self.posterior.value(&point[0])
        slice_step(rng, rescaled_height, <void*> self, 0, &height, self.width)
        point[:] = self.trial
        return True

    cdef double height(self, double log_factor) noexcept nogil:
        cdef double factor = exp(log_factor)
        cdef Py_ssize_t j, k
        for k in range(self.linear.shape[0]):
            j = self.linear[k]
            self.trial[j] = self.origin[j] + factor * (self.start[j] - self.origin[j])
        for k in range(self.logarithmic.shape[0]):
            j = self.logarithmic[k]
            self.trial[j] = self.start[j] + log_factor
        return self.posterior.value(&self.trial[0]) + self.linear.shape[0] * log_factor


cdef double rescaled_height(void* move, double log_factor) noexcept nogil:
    return (<Rescale> move).height(log_factor)


cdef class Slide(Move):
    """A slice step along a fixed `direction`, whose length is about the posterior's sd that way."""

    cdef Density posterior
    cdef const double[::1] direction
    cdef double[::1] start, trial

    def __init__(self, Density posterior, direction):
        self.posterior, self.direction = posterior, direction
        self.start, self.trial = workspace(len(direction)), workspace(len(direction))

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        self.start[:] = point
        cdef double height = self.height(0)
        slice_step(rng, slid_height, <void*> self, 0, &height, 2)
        point[:] = self.trial
        return True

    cdef double height(self, double distance) noexcept nogil:
        self.trial[:] = self.start
        add_multiple(&self.trial[0], distance, &self.direction[0], self.trial.shape[0])
        return self.posterior.value(&self.trial[0])


cdef double slid_height(void* move, double distance) noexcept nogil:
    return (<Slide> move).height(distance)
