"""A sampler for group effects that carries them along when their sds move.

A quadratic stand-in for the log likelihood makes a block x of coefficients and effects Gaussian
given the scales h, which are the group covariances and sigma: x = L(h)^-T (v(h) + z). If it were
exact, z would be standard normal and independent of h, whether groups are large or tiny and their
sd large or zero. So h moves with x integrated out of the stand-in, and z moves by split HMC.
Metropolis tests against the true posterior make both moves exact.
"""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport exp, tanh
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_interval, random_standard_exponential

from pmlcore._native.algebra.arrow cimport Arrow
from pmlcore._native.densities.density cimport Density
from pmlcore._native.densities.groups cimport Effects
from pmlcore._native.samplers.metropolis cimport SplitHamiltonian
from pmlcore._native.samplers.moves cimport Move
from pmlcore._native.simd cimport dot
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.task cimport Chain, workspace

cdef enum:
    MOST = 32  # terms in a block, and blocks in a model


cdef class Transport(Density):
    """The log posterior as a function of one block's z. `surrogate` is a `Surrogate`."""

    cdef double[::1] point, shift, work, gradient, pull, coupling, saved
    cdef Density posterior, scale_prior
    cdef Arrow matrix
    cdef tuple owners
    cdef PyObject* terms[MOST]
    cdef const Py_ssize_t[::1] members, places, others
    cdef const int[::1] rows, columns
    cdef const double[::1] linear, root, target, entries, centre, tilt, widths
    cdef Py_ssize_t[::1] scales, order
    cdef Py_ssize_t noise, moving
    cdef double count, squares, block_squares, log_determinant, power
    cdef readonly SplitHamiltonian hamiltonian

    def __init__(self, point, generator, posterior, scale_prior, terms, surrogate):
        self.point, self.posterior, self.scale_prior = point, posterior, scale_prior
        self.owners = tuple(terms)
        for k, term in enumerate(terms):
            self.terms[k] = <PyObject*> term
        block, quadratic, rest = surrogate.block, surrogate.quadratic, surrogate.rest
        self.members, self.places, self.others = block.members, block.places, block.others
        self.scales, self.order = block.scales, np.arange(len(block.scales))
        self.root, self.target = block.root, block.target
        self.matrix = Arrow(block.parent, surrogate.tree, surrogate.link, surrogate.tail)
        self.linear, self.squares, self.count = quadratic.linear, quadratic.squares, quadratic.count
        self.noise, self.centre = quadratic.noise, quadratic.centre
        self.rows, self.columns, self.entries = rest.row, rest.col, rest.data
        self.tilt, self.widths = surrogate.tilt, surrogate.widths
        self.power, size = 1, len(block.members)
        self.shift, self.work, self.pull = workspace(size), workspace(size), workspace(size)
        self.gradient, self.coupling = workspace(len(point)), workspace(len(point))
        self.saved = workspace(len(block.scales))

        z = np.empty(size)
        cdef double[::1] here = z
        self.begin(&here[0])
        self.hamiltonian = SplitHamiltonian(z, generator, self)

    cdef double begin(self, double* z) noexcept nogil:
        """Condition on the other blocks, find the point's z, and return the marginal there."""
        cdef Py_ssize_t k, j
        self.coupling[:] = 0
        for k in range(self.entries.shape[0]):
            self.coupling[self.rows[k]] += self.entries[k] * self.point[self.columns[k]]
        self.block_squares = self.squares
        for k in range(self.others.shape[0]):
            j = self.others[k]
            self.block_squares += self.point[j] * (self.coupling[j] / 2 - self.linear[j])
        for k in range(self.members.shape[0]):
            j = self.members[k]
            self.pull[k], z[k] = self.linear[j] - self.coupling[j], self.point[j]
        cdef double height = self.marginal()
        self.matrix.multiply_transposed(z)
        for k in range(self.members.shape[0]):
            z[k] -= self.shift[k]
        return height

    cdef double marginal(self) noexcept nogil:
        """Factorize at the point's scales, and return their log density under the stand-in."""
        cdef double result = self.scale_prior.value(&self.point[0]), weight = 1
        cdef Py_ssize_t j, k, size = self.members.shape[0]
        if self.noise >= 0:
            weight = exp(2 * (self.centre[self.noise] - self.point[self.noise]))
            result -= self.count * self.point[self.noise] + weight * self.block_squares
        self.matrix.reset(weight)
        for k in range(self.places.shape[0]):
            j = self.places[k]
            result += add_precision(self.matrix, <Effects> self.terms[k], j, self.point)
        for k in range(size):
            self.shift[k] = weight * self.pull[k]
        for k in range(self.root.shape[0]):
            j = size - self.root.shape[0] + k
            self.matrix.add(j, 0, self.root[k] ** 2)
            self.shift[j] += self.root[k] * self.target[k]
        self.log_determinant = self.matrix.factorize()
        self.matrix.solve(&self.shift[0])
        for k in range(self.scales.shape[0]):
            j = self.scales[k]
            result += self.tilt[k] * tanh(self.point[j] - self.centre[j])
        result += 0.5 * dot(&self.shift[0], &self.shift[0], size) - self.log_determinant
        return self.power * result

    cdef const double* place(self, const double* z) noexcept nogil:
        """Move the block's part of the point to z."""
        cdef Py_ssize_t k
        for k in range(self.members.shape[0]):
            self.work[k] = self.shift[k] + z[k]
        self.matrix.solve_transposed(&self.work[0])
        for k in range(self.members.shape[0]):
            self.point[self.members[k]] = self.work[k]
        return &self.point[0]

    cdef double value(self, const double* z) noexcept nogil:
        return self.posterior.value(self.place(z))

    cdef void add_gradient(self, const double* z, double* gradient) noexcept nogil:
        cdef Py_ssize_t k
        self.gradient[:] = 0
        self.posterior.add_gradient(self.place(z), &self.gradient[0])
        for k in range(self.members.shape[0]):
            self.work[k] = self.gradient[self.members[k]]
        self.matrix.solve(&self.work[0])
        for k in range(self.members.shape[0]):
            gradient[k] += self.work[k]

    cdef double wander(self, double height) noexcept nogil:
        """Slice each scale under the stand-in. A random order makes that reversible."""
        cdef Py_ssize_t k, j
        for k in range(self.order.shape[0] - 1, -1, -1):
            j = random_interval(self.hamiltonian.rng, k)
            self.order[j], self.order[k] = self.order[k], self.order[j]
            self.moving = self.scales[self.order[k]]
            slice_step(
                self.hamiltonian.rng, marginal_height, <void*> self, self.point[self.moving],
                &height, self.widths[self.order[k]],
            )
        return height

    cdef double sweep(self, double log_posterior) noexcept nogil:
        """Update the block and its scales. Take and return the log posterior."""
        cdef double* z = &self.hamiltonian.state[0]
        cdef double height, proposed, remainder
        cdef Py_ssize_t k
        for k in range(self.places.shape[0]):  # Interweaving (Yu and Meng 2011)
            log_posterior += (<Effects> self.terms[k]).update_centred(
                self.hamiltonian.rng, &self.point[0]
            )

        # An inexact stand-in may be narrower than the truth, so every other proposal is wider.
        self.power = 1 if self.noise >= 0 or self.hamiltonian.done % 2 else 0.3
        height = self.begin(z)
        remainder = log_posterior - self.log_determinant - height
        for k in range(self.scales.shape[0]):
            self.saved[k] = self.point[self.scales[k]]
        height = self.wander(height)
        proposed = self.value(z)
        remainder -= random_standard_exponential(self.hamiltonian.rng)
        if proposed - self.log_determinant - height > remainder:
            log_posterior = proposed
        else:
            for k in range(self.scales.shape[0]):
                self.point[self.scales[k]] = self.saved[k]
            self.marginal()

        self.hamiltonian.log_density = log_posterior
        self.hamiltonian.find_kick(z, &self.hamiltonian.kick[0])
        self.hamiltonian.step()
        self.hamiltonian.done += 1
        self.place(z)
        return self.hamiltonian.log_density

    def settle(self, const double[::1] z, int rounds):
        """Move under the stand-in alone: the scales by so many rounds of slices, and then to z."""
        with nogil:
            self.begin(&self.hamiltonian.state[0])
            while rounds:
                self.wander(self.marginal())
                rounds -= 1
            self.place(&z[0])

    def carry(self, const double[:, ::1] scales, const double[:, ::1] z):
        """The states that have these scales and these z, and log det L at each."""
        states, log_determinants = np.empty((len(z), len(self.point))), np.empty(len(z))
        cdef double[:, ::1] out = states
        cdef double[::1] logs = log_determinants
        cdef Py_ssize_t m, k
        with nogil:
            for m in range(z.shape[0]):
                for k in range(self.scales.shape[0]):
                    self.point[self.scales[k]] = scales[m, k]
                self.marginal()
                memcpy(&out[m, 0], self.place(&z[m, 0]), out.shape[1] * sizeof(double))
                logs[m] = self.log_determinant
        return states, log_determinants

    def whiten(self, const double[:, ::1] states):
        """The inverse of `carry`: each state's z, and log det L there."""
        z, log_determinants = np.empty((len(states), len(self.members))), np.empty(len(states))
        cdef double[:, ::1] out = z
        cdef double[::1] logs = log_determinants
        cdef Py_ssize_t m
        with nogil:
            for m in range(states.shape[0]):
                memcpy(&self.point[0], &states[m, 0], states.shape[1] * sizeof(double))
                self.begin(&out[m, 0])
                logs[m] = self.log_determinant
        return z, log_determinants

    def remainder_slopes(self):
        """How fast the true log density leaves the stand-in's as each scale moves, at this z."""
        cdef double* z = &self.hamiltonian.state[0]
        cdef double height = self.begin(z)
        cdef double before = self.value(z) - self.log_determinant - height
        cdef Py_ssize_t k, j
        slopes = np.empty(self.scales.shape[0])
        for k in range(self.scales.shape[0]):
            j, step = self.scales[k], self.widths[k] / 10
            self.point[j] += step
            height = self.marginal()
            slopes[k] = (self.value(z) - self.log_determinant - height - before) / step
            self.point[j] -= step
        return slopes


cdef double marginal_height(void* block, double x) noexcept nogil:
    (<Transport> block).point[(<Transport> block).moving] = x
    return (<Transport> block).marginal()


cdef double add_precision(
    Arrow matrix, Effects term, Py_ssize_t place, double[::1] point
) noexcept nogil:
    cdef double result = term.prepare(&point[0])
    cdef Py_ssize_t level, i, j
    for i in range(term.width):
        for j in range(i, term.width):
            for level in range(term.levels):
                matrix.add(place + level * term.width + i, j - i, term.precision[i, j])
    return result


cdef class GroupSweeps(Chain):
    """Sweeps through the blocks, which all work on this chain's state, and then `moves`."""

    cdef Density posterior
    cdef double log_posterior
    cdef PyObject* pointers[MOST]
    cdef PyObject* move_pointers[MOST + 1]
    cdef Py_ssize_t count, move_count
    cdef readonly tuple blocks, moves

    def __init__(
        self, start, generator, *, Density posterior, scale_prior, terms, surrogates, moves
    ):
        super().__init__(start, generator)
        self.posterior, self.count = posterior, len(surrogates)
        self.blocks = tuple([
            Transport(
                self.state, generator, posterior, scale_prior, [terms[k] for k in s.block.terms], s
            )
            for s in surrogates
        ])
        for k, block in enumerate(self.blocks):
            self.pointers[k] = <PyObject*> block
        self.moves, self.move_count = tuple(moves), len(moves)
        for k, move in enumerate(self.moves):
            self.move_pointers[k] = <PyObject*> move
        self.move_to(start)

    def move_to(self, const double[::1] point):
        self.state[:] = point
        self.log_posterior = self.posterior.value(&point[0])

    @property
    def stopped(self):
        return bool(self.cancelled)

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
