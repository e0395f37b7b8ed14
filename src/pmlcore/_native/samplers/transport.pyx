"""Samplers that carry coefficients along when their scales move.

The Gaussian approximation gives a block x of coefficients as a function of the scales h and of
standard scores z. If it is exact, z is standard normal and independent of h, whether the data
determine x or not. So h moves with x integrated out of the approximation, and then z moves. Where
it is not exact, Metropolis tests against the true posterior make both moves so.
"""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport NAN, isnan
from numpy.random.c_distributions cimport random_standard_exponential

from pmlcore._native.densities.conditional cimport MOST_TERMS, Conditional
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.terms cimport TermPrior
from pmlcore._native.samplers.metropolis cimport SplitHamiltonian
from pmlcore._native.samplers.moves cimport Move
from pmlcore._native.samplers.scales cimport ScaleMoves
from pmlcore._native.task cimport Chain, workspace
from pmlcore._native.variates.normal cimport fill_normal


cdef class Collapsed:
    """The update of a block under the approximation alone. It visits no rows.

    The scales move so many `repeats` in a sweep.
    """

    def __init__(self, ScaleMoves scales, repeats=1):
        self.scales, self.gaussian, self.repeats = scales, scales.gaussian, repeats
        self.z = workspace(len(self.gaussian.members))

    cdef double sweep(self, double log_posterior, bint stale) noexcept nogil:
        """Take and return the log posterior, or NaN if it is not known.

        `stale` says whether something else has moved the point since the last sweep.
        """
        if stale:
            self.gaussian.condition()
            self.gaussian.marginal()
        cdef double level
        for _ in range(self.repeats):
            level = self.gaussian.height - random_standard_exponential(self.scales.rng)
            level -= self.scales.propose()
            if not self.gaussian.height > level:
                self.scales.retract()
        fill_normal(self.scales.rng, &self.z[0], self.z.shape[0])
        self.gaussian.place(&self.z[0])
        return NAN

    cdef double resume(self, bint stale) noexcept nogil:
        """Find z. Before a thorough move of the scales, first update them given x.

        That is interweaving (Yu and Meng 2011). Return what the log posterior gains by it.
        """
        cdef Py_ssize_t k
        cdef bint thorough = self.scales.is_thorough()
        cdef double gain = 0
        for k in range(self.gaussian.term_count * thorough):
            gain += (<TermPrior> self.gaussian.terms[k]).update_centred(
                self.scales.rng, &self.gaussian.point[0]
            )
        if stale or thorough:
            self.gaussian.begin(&self.z[0])
        return gain

    def settle(self, const double[::1] z, Py_ssize_t rounds):
        """Move under the approximation: the scales so many times, and then x to z."""
        with nogil:
            self.gaussian.begin(&self.z[0])
            while rounds:
                self.scales.wander()
                rounds -= 1
            self.gaussian.place(&z[0])

    def cancel(self):
        pass


cdef class InScores(Density):
    """The log posterior as a function of one block's z."""

    cdef Conditional gaussian
    cdef Density posterior
    cdef double[::1] gradient

    def __init__(self, Conditional gaussian, Density posterior):
        self.gaussian, self.posterior = gaussian, posterior
        self.gradient = workspace(len(gaussian.point))

    cdef double value(self, const double* z) noexcept nogil:
        return self.posterior.value(self.gaussian.place(z))

    cdef void add_gradient(self, const double* z, double* gradient) noexcept nogil:
        cdef Py_ssize_t k, size = self.gaussian.members.shape[0]
        cdef double* work = &self.gaussian.work[0]
        self.gradient[:] = 0
        self.posterior.add_gradient(self.gaussian.place(z), &self.gradient[0])
        for k in range(size):
            work[k] = self.gradient[self.gaussian.members[k]]
        self.gaussian.matrix.solve(work)
        for k in range(size):
            gradient[k] += work[k]


cdef class Transport(Collapsed):
    """The scales move at fixed z, and then z by split HMC.

    If the scales' moves are `direct`, they follow the true posterior and are never rejected.
    """

    cdef readonly SplitHamiltonian hamiltonian
    cdef InScores density

    def __init__(self, ScaleMoves scales, Density posterior, repeats=1, bint direct=False):
        super().__init__(scales, repeats)
        self.density = InScores(self.gaussian, posterior)
        self.hamiltonian = SplitHamiltonian(self.z, scales.generator, self.density, prepared=False)
        self.z = self.hamiltonian.state
        if direct:
            scales.truth, scales.z = self.density, &self.z[0]

    cdef double sweep(self, double log_posterior, bint stale) noexcept nogil:
        log_posterior += self.resume(stale)
        if isnan(log_posterior):
            log_posterior = self.density.posterior.value(&self.gaussian.point[0])
        for _ in range(self.repeats):
            log_posterior = self.move_scales(log_posterior)
        self.hamiltonian.log_density = log_posterior
        self.hamiltonian.find_kick(&self.z[0], &self.hamiltonian.kick[0])
        self.hamiltonian.step()
        self.hamiltonian.done += 1
        self.gaussian.place(&self.z[0])
        return self.hamiltonian.log_density

    cdef double move_scales(self, double log_posterior) noexcept nogil:
        if not self.scales.count:
            return log_posterior
        cdef double level = log_posterior - self.gaussian.log_determinant
        level -= self.scales.propose()
        cdef double proposed = self.density.value(&self.z[0])
        level -= random_standard_exponential(self.scales.rng)
        if proposed - self.gaussian.log_determinant > level:
            return proposed
        self.scales.retract()
        return log_posterior

    def cancel(self):
        self.hamiltonian.cancel()

    def remainders(self, const double[::1] steps):
        """How far the true log density leaves the approximate one, given z, as each scale moves.

        The rows are for a step back and a step ahead.
        """
        cdef double[:, ::1] found = np.empty((2, steps.shape[0]))
        cdef double here, before
        cdef Py_ssize_t k, j, side
        self.gaussian.begin(&self.z[0])
        before = self.remainder()
        for k in range(steps.shape[0]):
            j = self.gaussian.scales[k]
            here = self.gaussian.point[j]
            for side in range(2):
                self.gaussian.point[j] = here + (2 * side - 1) * steps[k]
                self.gaussian.marginal()
                found[side, k] = self.remainder() - before
            self.gaussian.point[j] = here
        return np.asarray(found)

    def border_pull(self):
        """What the approximation lacks of the true gradient in the border, given the forest's z."""
        cdef double[::1] kick = np.empty(self.z.shape[0])
        self.gaussian.begin(&self.z[0])
        self.hamiltonian.find_kick(&self.z[0], &kick[0])
        matrix = self.gaussian.matrix
        size = len(kick) - matrix.nodes
        return np.asarray(kick[matrix.nodes:]) @ np.triu(matrix.arrays[2][:size, :size])

    cdef double remainder(self) noexcept nogil:
        return self.density.value(&self.z[0]) - self.gaussian.log_determinant - self.gaussian.height


cdef class BlockSweeps(Chain):
    """Sweeps through the `blocks`, which all work on the array `state`, and then `moves`."""

    cdef double log_posterior
    cdef bint stale
    cdef PyObject* pointers[MOST_TERMS]
    cdef PyObject* move_pointers[MOST_TERMS]
    cdef Py_ssize_t count, move_count
    cdef readonly tuple blocks, moves

    def __init__(self, state, generator, *, blocks, moves):
        super().__init__(state, generator)
        self.state, self.blocks, self.count = state, tuple(blocks), len(blocks)
        for k, block in enumerate(self.blocks):
            self.pointers[k] = <PyObject*> block
        self.moves, self.move_count = tuple(moves), len(moves)
        for k, move in enumerate(self.moves):
            self.move_pointers[k] = <PyObject*> move
        self.log_posterior, self.stale = NAN, True

    def cancel(self):
        super().cancel()
        for block in self.blocks:
            block.cancel()

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            self.log_posterior = (<Collapsed> self.pointers[k]).sweep(
                self.log_posterior, self.stale or self.count > 1
            )
        self.stale = False
        for k in range(self.move_count):
            if (<Move> self.move_pointers[k]).apply(self.rng, self.state):
                self.log_posterior, self.stale = NAN, True
