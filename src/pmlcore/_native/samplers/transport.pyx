"""A sampler that carries coefficients along when their scales move.

The Gaussian approximation gives a block x of coefficients as a function of the scales h and of
standard scores z. If it were exact, z would be standard normal and independent of h, whether the
data determine x or not. So h moves with x integrated out of the approximation, and z moves by split
HMC. Metropolis tests against the true posterior make both moves exact.
"""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport M_PI, cos, sin, sqrt
from numpy.random.c_distributions cimport (
    random_interval,
    random_standard_exponential,
    random_standard_normal,
    random_standard_uniform,
)

from pmlcore._native.densities.conditional cimport MOST_TERMS, Conditional
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.terms cimport TermPrior
from pmlcore._native.densities.warp cimport Warp
from pmlcore._native.samplers.metropolis cimport SplitHamiltonian
from pmlcore._native.samplers.moves cimport Move
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.task cimport Chain, workspace


cdef class Transport(Density):
    """The log posterior as a function of one block's z.

    The scales move one by one, by slices whose first steps are `widths`. With a `warp` they move
    together along ellipses, and one slice between two of those leads out of any corner it misses.
    """

    cdef readonly Conditional gaussian
    cdef readonly SplitHamiltonian hamiltonian
    cdef Density posterior
    cdef Warp warp
    cdef const double[::1] widths
    cdef double[::1] gradient, saved, scales, scores, axis, trial
    cdef Py_ssize_t[::1] order
    cdef Py_ssize_t moving, count
    cdef double power

    def __init__(self, Conditional gaussian, generator, posterior, widths, warp):
        self.gaussian, self.posterior, self.widths, self.warp = gaussian, posterior, widths, warp
        self.power, self.count, self.order = 1, len(widths), np.arange(len(widths))
        self.gradient = workspace(len(gaussian.point))
        self.saved, self.scales, self.scores, self.axis, self.trial = np.zeros((5, self.count))
        z = np.zeros(len(gaussian.members))
        self.hamiltonian = SplitHamiltonian(z, generator, self, prepared=False)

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

    cdef void get_scales(self, double[::1] out) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            out[k] = self.gaussian.point[self.gaussian.scales[k]]

    cdef double height_at(self, const double[::1] scales) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            self.gaussian.point[self.gaussian.scales[k]] = scales[k]
        return self.power * self.gaussian.marginal()

    cdef double wander(self, double height) noexcept nogil:
        """A move of the scales that is reversible under their approximate marginal."""
        cdef Py_ssize_t k, j
        if self.warp is not None:
            k = random_interval(self.hamiltonian.rng, self.count - 1)
            return self.slice_ellipse(self.slice_one(k, self.slice_ellipse(height)))
        for k in range(self.count - 1, -1, -1):  # in a random order
            j = random_interval(self.hamiltonian.rng, k)
            self.order[j], self.order[k] = self.order[k], self.order[j]
            height = self.slice_one(self.order[k], height)
        return height

    cdef double slice_one(self, Py_ssize_t k, double height) noexcept nogil:
        self.moving = self.gaussian.scales[k]
        slice_step(
            self.hamiltonian.rng, marginal_height, <void*> self,
            self.gaussian.point[self.moving], &height, self.widths[k],
        )
        return height

    cdef double slice_ellipse(self, double height) noexcept nogil:
        """Elliptical slice sampling (Murray, Adams and MacKay 2010) in the warp's scores."""
        cdef double log_stretch, variance = 1 / self.power
        cdef Py_ssize_t _attempt, k
        self.get_scales(self.scales)
        cdef double level = height + self.warp.backward(&self.scales[0], &self.scores[0])
        level -= random_standard_exponential(self.hamiltonian.rng)
        for k in range(self.count):
            self.axis[k] = sqrt(variance) * random_standard_normal(self.hamiltonian.rng)
            level += self.scores[k] ** 2 / variance / 2
        cdef double angle = 2 * M_PI * random_standard_uniform(self.hamiltonian.rng)
        cdef double low = angle - 2 * M_PI, high = angle
        for _attempt in range(100):  # By the end, the angle is 0.
            for k in range(self.count):
                self.trial[k] = cos(angle) * self.scores[k] + sin(angle) * self.axis[k]
            log_stretch = self.warp.forward(&self.trial[0], &self.scales[0])
            for k in range(self.count):
                log_stretch += self.trial[k] ** 2 / variance / 2
            height = self.height_at(self.scales)
            if height + log_stretch >= level:
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * random_standard_uniform(self.hamiltonian.rng)
        return height

    cdef double sweep(self, double log_posterior) noexcept nogil:
        """Update the block and its scales. Take and return the log posterior."""
        cdef double* z = &self.hamiltonian.state[0]
        cdef Py_ssize_t k
        for k in range(self.gaussian.term_count):  # Interweaving (Yu and Meng 2011)
            log_posterior += (<TermPrior> self.gaussian.terms[k]).update_centred(
                self.hamiltonian.rng, &self.gaussian.point[0]
            )
        # An approximation may be narrower than the truth, so every other proposal is wider.
        self.power = 1
        if self.gaussian.noise < 0 and self.hamiltonian.done % 2 == 0:
            self.power = max(0.3, 1 - 1.2 / sqrt(self.count)) if self.count > 2 else 0.3
        cdef double height = self.power * self.gaussian.begin(z)
        if self.count:
            log_posterior = self.move_scales(z, height, log_posterior)
        self.hamiltonian.log_density = log_posterior
        self.hamiltonian.find_kick(z, &self.hamiltonian.kick[0])
        self.hamiltonian.step()
        self.hamiltonian.done += 1
        self.gaussian.place(z)
        return self.hamiltonian.log_density

    cdef double move_scales(self, double* z, double height, double log_posterior) noexcept nogil:
        cdef double remainder = log_posterior - self.gaussian.log_determinant - height
        self.get_scales(self.saved)
        height = self.wander(height)
        cdef double proposed = self.value(z)
        remainder -= random_standard_exponential(self.hamiltonian.rng)
        if proposed - self.gaussian.log_determinant - height > remainder:
            return proposed
        self.height_at(self.saved)
        return log_posterior

    def settle(self, const double[::1] z, int rounds):
        """Move under the approximation alone: the scales so many times, and then x to z."""
        cdef double height
        with nogil:
            height = self.power * self.gaussian.begin(&self.hamiltonian.state[0])
            while rounds:
                height = self.wander(height)
                rounds -= 1
            self.gaussian.place(&z[0])

    def remainder_gradient(self):
        """How fast the true log density leaves the approximate one as each scale moves, given z."""
        cdef double* z = &self.hamiltonian.state[0]
        cdef double height = self.gaussian.begin(z)
        cdef double before = self.value(z) - self.gaussian.log_determinant - height
        cdef Py_ssize_t k, j
        gradient = np.empty(self.count)
        for k in range(self.count):
            j, step = self.gaussian.scales[k], self.widths[k] / 10
            self.gaussian.point[j] += step
            height = self.gaussian.marginal()
            gradient[k] = (self.value(z) - self.gaussian.log_determinant - height - before) / step
            self.gaussian.point[j] -= step
        return gradient


cdef double marginal_height(void* block, double x) noexcept nogil:
    (<Transport> block).gaussian.point[(<Transport> block).moving] = x
    return (<Transport> block).power * (<Transport> block).gaussian.marginal()


cdef class BlockSweeps(Chain):
    """Sweeps through the `blocks`, which all work on the array `state`, and then `moves`."""

    cdef Density posterior
    cdef double log_posterior
    cdef PyObject* pointers[MOST_TERMS]
    cdef PyObject* move_pointers[MOST_TERMS]
    cdef Py_ssize_t count, move_count
    cdef readonly tuple blocks, moves

    def __init__(self, state, generator, *, Density posterior, blocks, moves):
        super().__init__(state, generator)
        self.state, self.posterior = state, posterior
        self.blocks, self.count = tuple(blocks), len(blocks)
        for k, block in enumerate(self.blocks):
            self.pointers[k] = <PyObject*> block
        self.moves, self.move_count = tuple(moves), len(moves)
        for k, move in enumerate(self.moves):
            self.move_pointers[k] = <PyObject*> move
        self.move_to(state)

    def move_to(self, const double[::1] point):
        self.state[:] = point
        self.log_posterior = self.posterior.value(&point[0])

    def cancel(self):
        super().cancel()
        for block in self.blocks:
            block.hamiltonian.cancel()

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            self.log_posterior = (<Transport> self.pointers[k]).sweep(self.log_posterior)
        cdef bint moved = False
        for k in range(self.move_count):
            moved |= (<Move> self.move_pointers[k]).apply(self.rng, self.state)
        if moved:
            self.log_posterior = self.posterior.value(&self.state[0])
