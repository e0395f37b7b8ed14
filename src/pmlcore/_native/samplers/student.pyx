"""Gibbs sweeps for regression with Student errors, with jumps between a level's modes."""

from libc.math cimport exp, log, sqrt
from numpy.random.c_distributions cimport (
    random_interval,
    random_standard_exponential,
    random_standard_gamma,
    random_standard_normal,
)
from scipy.linalg.cython_blas cimport dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.algebra.products cimport add_cross, add_gram
from pmlcore._native.likelihoods.rows cimport RowSum
from pmlcore._native.simd cimport BLOCK, add_multiple
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.task cimport Chain, workspace


cdef class StudentGibbs(Chain):
    """The state is theta, log sigma and log df, under the prior root * theta ~ N(target, 1).

    Cell c has the rows members[starts[c]:starts[c + 1]], and adding directions[c] to theta adds 1
    to their linear predictors alone. The chain stands still once log sigma is below `floor`.
    """

    cdef RowSum rows
    cdef Density parameters_prior
    cdef const double[::1] root, target
    cdef const double[:, ::1] directions
    cdef const Py_ssize_t[::1] starts, members
    cdef double floor
    cdef double[::1] residual, zeros, weight, shift, pull, factor
    cdef Py_ssize_t size, moving

    def __init__(
        self, start, generator, *, RowSum rows, root, target, Density parameters_prior, directions,
        starts, members, floor,
    ):
        super().__init__(start, generator)
        self.rows, self.root, self.target = rows, root, target
        self.parameters_prior, self.floor, self.size = parameters_prior, floor, rows.columns
        self.directions, self.starts, self.members = directions, starts, members
        self.residual, self.zeros = workspace(rows.blocks * BLOCK), workspace(BLOCK)
        self.weight, self.shift = workspace(BLOCK), workspace(BLOCK)
        self.pull, self.factor = workspace(self.size), workspace(self.size**2)

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t cell, k
        cdef double height, width = 3 / sqrt(self.rows.count)
        if self.state[self.size] < self.floor:
            return
        self.find_residuals()
        for cell in range(self.directions.shape[0]):
            self.jump(cell)
        self.moving = self.size
        height = extra_height(<void*> self, self.state[self.size])
        for k in range(2):
            self.moving = self.size + k
            self.state[self.moving] = slice_step(
                self.rng, extra_height, <void*> self, self.state[self.moving], &height,
                width * (1 + 3 * k),
            )
        self.draw_coefficients()

    cdef void find_residuals(self) noexcept nogil:
        cdef Py_ssize_t block, i
        for block in range(self.rows.blocks):
            self.rows.predict(block, &self.state[0], 0, 1)
            for i in range(BLOCK):
                self.residual[block * BLOCK + i] = self.rows.y[block, 0, i] - self.rows.eta[i]

    cdef void jump(self, Py_ssize_t cell) noexcept nogil:
        """Propose to fit one of a cell's rows as closely as another is fitted now.

        No shift changes the gap between two residuals, so the proposal is symmetric.
        """
        cdef const Py_ssize_t* members = &self.members[self.starts[cell]]
        cdef Py_ssize_t j, count = self.starts[cell + 1] - self.starts[cell]
        cdef double shift = self.residual[members[random_interval(self.rng, count - 1)]]
        shift -= self.residual[members[random_interval(self.rng, count - 1)]]
        if shift == 0:
            return
        cdef double df = exp(self.state[self.size + 1])
        cdef double knee = df * exp(2 * self.state[self.size]), loss = 0, now, move
        for j in range(count):
            now = self.residual[members[j]]
            loss += (df + 1) * self.repeats(members[j]) * log(
                (knee + (now - shift) ** 2) / (knee + now**2)
            )
        for j in range(self.size):
            move = self.root[j] * self.directions[cell, j] * shift
            loss += move * (move + 2 * (self.root[j] * self.state[j] - self.target[j]))
        if loss / 2 < random_standard_exponential(self.rng):
            add_multiple(&self.state[0], shift, &self.directions[cell, 0], self.size)
            for j in range(count):
                self.residual[members[j]] -= shift

    cdef void draw_coefficients(self) noexcept nogil:
        """Draw each row's gamma precision, and then the change in theta, which is Gaussian."""
        cdef int size = self.size, one = 1, failed
        cdef double df = exp(self.state[size + 1]), knee = df * exp(2 * self.state[size])
        cdef double* pull = &self.pull[0]
        cdef double* factor = &self.factor[0]
        cdef Py_ssize_t block, i, j, row
        self.factor[:] = 0
        for j in range(size):
            factor[j * size + j] = self.root[j] ** 2
            pull[j] = self.root[j] * (self.target[j] - self.root[j] * self.state[j])
        for block in range(self.rows.blocks):
            if self.cancelled:
                return
            for i in range(min(<Py_ssize_t> BLOCK, self.rows.count - block * BLOCK)):
                row = block * BLOCK + i
                self.weight[i] = random_standard_gamma(self.rng, self.repeats(row) * (df + 1) / 2)
                self.weight[i] *= 2 / (knee + self.residual[row] ** 2)
                self.shift[i] = self.weight[i] * self.residual[row]
            add_cross(&self.rows.x[block, 0, 0], size, &self.shift[0], 1, pull, 0)
            add_gram(&self.rows.x[block, 0, 0], size, &self.weight[0], factor)

        # To LAPACK, which reads by columns, the lower triangle is an upper one: U'U = precision.
        dpotrf("U", &size, factor, &size, &failed)
        if failed:  # The weights differ by more than the digits hold, and theta waits for others.
            return
        dtrsv("U", "T", "N", &size, factor, &size, pull, &one)
        for j in range(size):
            pull[j] += random_standard_normal(self.rng)
        dtrsv("U", "N", "N", &size, factor, &size, pull, &one)
        add_multiple(&self.state[0], 1, pull, size)

    cdef inline double repeats(self, Py_ssize_t row) noexcept nogil:
        return 1 if self.rows.weights is None else self.rows.weights[row // BLOCK, 0, row % BLOCK]

    cdef double height(self, double value) noexcept nogil:
        """The log posterior given the residuals, with the `moving` parameter at `value`."""
        self.state[self.moving] = value
        cdef double total = self.parameters_prior.value(&self.state[0])
        cdef RowBlock view
        cdef Py_ssize_t block
        for block in range(self.rows.blocks):
            view = self.rows.view(block, &self.state[0], 0)
            view.y, view.eta = &self.residual[block * BLOCK], &self.zeros[0]
            total += self.rows.block_total(block, view)
        return total


cdef double extra_height(void* chain, double value) noexcept nogil:
    return (<StudentGibbs> chain).height(value)
