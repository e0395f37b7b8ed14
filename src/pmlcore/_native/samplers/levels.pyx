"""Metropolis steps in a block's standard scores z, with a test of its own for each level.

Levels share no rows, so one pass scores a fresh z for them all, and one level's rejection costs
the others nothing. A Hamiltonian path through thousands of levels takes many passes.
"""

import numpy as np

from libc.math cimport isnan, log1p, sqrt
from numpy.random.c_distributions cimport random_chisquare, random_standard_exponential

from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.by_level cimport LevelRows
from pmlcore._native.samplers.scales cimport ScaleMoves
from pmlcore._native.samplers.transport cimport Collapsed
from pmlcore._native.simd cimport dot, total
from pmlcore._native.special cimport log
from pmlcore._native.task cimport workspace
from pmlcore._native.variates.normal cimport fill_log_uniform, fill_normal, fill_student

# One proposal in so many has heavy tails. A level whose rows all agree has its prior's tail on one
# side, where Gaussian proposals would leave a chain stuck.
cdef Py_ssize_t HEAVY_EVERY = 3


cdef class LevelMetropolis(Collapsed):
    """The border and the scales move together, and then the forest's terms in turn.

    Each of those two kinds of step is taken in one sweep of its `periods`. Term t has the members
    from ends[t] to ends[t + 1], and carries the earlier ones along. holders[t] numbers its level
    for each of all those. The first members are one for each of the first term's levels, whose
    `totals` are found by `rows`.
    """

    cdef LevelRows rows
    cdef Density prior
    cdef const int[:, ::1] holders
    cdef const Py_ssize_t[::1] ends
    cdef double[::1] totals, trial_totals, trial, before, middle, gains, ratios, margins
    cdef int[::1] refused
    cdef Py_ssize_t level_period, border_period, done
    cdef bint has_totals
    cdef readonly Py_ssize_t level_steps, border_steps, border_failures

    def __init__(self, ScaleMoves scales, LevelRows rows, Density prior, holders, ends, periods):
        super().__init__(scales)
        self.rows, self.prior, self.holders, self.ends = rows, prior, holders, ends
        self.level_period, self.border_period = periods
        levels, size = np.max(holders[0]) + 1, len(self.gaussian.point)
        self.totals, self.trial_totals = workspace(levels), workspace(levels)
        self.before, self.middle, self.gains = workspace(size), workspace(size), workspace(size)
        self.trial, self.ratios = workspace(len(self.z)), workspace(len(self.z))
        self.margins = workspace(levels)
        self.refused = np.zeros(self.gaussian.matrix.nodes, np.intc)

    @property
    def level_failures(self):
        """How often each member of the forest has had its own level's proposal rejected."""
        return np.asarray(self.refused)

    cdef double sweep(self, double log_posterior, bint stale) noexcept nogil:
        cdef Py_ssize_t term
        log_posterior += self.resume(stale)
        self.has_totals &= not stale
        self.done += 1
        if self.done % self.border_period == 0:
            self.border_steps += 1
            log_posterior = self.move_border(self.here() if isnan(log_posterior) else log_posterior)
        if (self.done + 1) % self.level_period == 0:
            self.level_steps += 1
            self.require_totals()
            for term in range(self.holders.shape[0]):
                self.move_levels(term)
            return self.here()
        return log_posterior

    cdef void require_totals(self) noexcept nogil:
        if not self.has_totals:
            self.rows.find_totals(&self.gaussian.point[0], self.totals)
            self.has_totals = True

    cdef double here(self) noexcept nogil:
        self.require_totals()
        return self.log_posterior(self.totals)

    cdef double log_posterior(self, double[::1] totals) noexcept nogil:
        return total(&totals[0], totals.shape[0]) + self.prior.value(&self.gaussian.point[0])

    cdef void score_trial(self) noexcept nogil:
        """Move the point to the `trial` z, and find the levels' totals there."""
        self.rows.find_totals(self.gaussian.place(&self.trial[0]), self.trial_totals)

    cdef void move_levels(self, Py_ssize_t term) noexcept nogil:
        self.before[:] = self.gaussian.point
        self.propose_levels(self.ends[term], self.ends[term + 1])
        self.score_trial()
        self.find_prior_gains()
        self.find_margins(term)
        self.decide(term)

    cdef void propose_levels(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Draw these members' `trial` z. `ratios` get log q(z) - log q(trial)."""
        cdef const double* z = &self.z[0]
        cdef double* trial = &self.trial[0]
        cdef double* ratios = &self.ratios[0]
        cdef Py_ssize_t k
        self.trial[:], self.ratios[:start] = self.z, 0
        if self.level_steps % HEAVY_EVERY:
            fill_normal(self.scales.rng, trial + start, stop - start)
            for k in range(start, stop):
                ratios[k] = (trial[k] * trial[k] - z[k] * z[k]) / 2
        else:
            fill_student(self.scales.rng, trial + start, stop - start)
            for k in range(start, stop):
                ratios[k] = 1.5 * log((2 + trial[k] * trial[k]) / (2 + z[k] * z[k]))

    cdef void find_prior_gains(self) noexcept nogil:
        """A Gaussian prior gains its gradient at the midpoint times the step, in each position."""
        cdef const double* point = &self.gaussian.point[0]
        cdef const double* before = &self.before[0]
        cdef double* middle = &self.middle[0]
        cdef double* gains = &self.gains[0]
        cdef Py_ssize_t j
        for j in range(self.middle.shape[0]):
            middle[j], gains[j] = (before[j] + point[j]) / 2, 0
        self.prior.add_gradient(middle, gains)
        for j in range(self.middle.shape[0]):
            gains[j] *= point[j] - before[j]

    cdef void find_margins(self, Py_ssize_t term) noexcept nogil:
        """For each level, the log of a uniform variate less that of its acceptance ratio."""
        cdef Py_ssize_t k, level, levels = self.totals.shape[0]
        cdef const int* holder = &self.holders[term, 0]
        fill_log_uniform(self.scales.rng, &self.margins[0], levels)
        for k in range(levels):
            level = self.holders[0, k]
            self.margins[holder[k]] -= self.trial_totals[level] - self.totals[level]
        for k in range(self.ends[term + 1]):
            self.margins[holder[k]] -= self.gains[self.gaussian.members[k]] + self.ratios[k]

    cdef void decide(self, Py_ssize_t term) noexcept nogil:
        """Undo what was rejected, which is the lesser part."""
        cdef Py_ssize_t j, k, level
        for k in range(self.ends[term + 1]):
            if not self.margins[self.holders[term, k]] < 0:
                j, level = self.gaussian.members[k], self.holders[0, k]
                self.trial[k], self.gaussian.point[j] = self.z[k], self.before[j]
                self.refused[k] += k >= self.ends[term]
                if k < self.totals.shape[0]:
                    self.trial_totals[level] = self.totals[level]
        self.z[:], self.totals[:] = self.trial, self.trial_totals

    cdef double move_border(self, double log_posterior) noexcept nogil:
        """Take and return the log posterior."""
        cdef Py_ssize_t k, start = self.gaussian.matrix.nodes, size = self.gaussian.matrix.dense
        cdef double* border = &self.trial[0] + start
        cdef double df = 8 * size + 8 if self.border_steps % HEAVY_EVERY else size + 2
        cdef double spread = sqrt(df / random_chisquare(self.scales.rng, df))
        cdef double level = log_posterior - self.log_proposal(&self.z[0] + start, df)
        level -= random_standard_exponential(self.scales.rng)
        self.before[:], self.trial[:] = self.gaussian.point, self.z
        level -= self.scales.propose()
        fill_normal(self.scales.rng, border, size)
        for k in range(size):
            border[k] *= spread
        self.score_trial()
        cdef double proposed = self.log_posterior(self.trial_totals)
        if proposed - self.log_proposal(border, df) > level:
            self.z[:], self.totals[:], self.has_totals = self.trial, self.trial_totals, True
            return proposed
        self.gaussian.point[:] = self.before
        self.scales.retract()
        self.border_failures += 1
        return log_posterior

    cdef double log_proposal(self, const double* border, double df) noexcept nogil:
        """The log Student t density of the border's z, with the Jacobian of the whole block's."""
        cdef Py_ssize_t size = self.gaussian.matrix.dense
        cdef double squares = dot(border, border, size)
        return self.gaussian.log_determinant - (df + size) / 2 * log1p(squares / df)
