"""Scale mixtures under any likelihood. A Gaussian approximation of it shapes the proposals only."""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport INFINITY, M_PI_2, exp, log, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_normal

from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.rows cimport RowSum
from pmlcore._native.samplers.metropolis cimport SplitHamiltonian
from pmlcore._native.samplers.moves cimport Move
from pmlcore._native.samplers.shrinkage cimport (
    COLLAPSED,
    EXTRA,
    PATH,
    STRETCH,
    Guide,
    MixtureChain,
    Proposal,
    guide_for,
    guided_density,
    log_marginal,
)
from pmlcore._native.simd cimport BLOCK, add_multiple, dot
from pmlcore._native.task cimport workspace

cdef enum:
    TRIES = 3  # of each random walk
    MAX_STEPS = 64  # in one path


cdef class MixtureHamiltonian(MixtureChain):
    """`regression` approximates the log likelihood, and the remainder is what it leaves of it."""

    cdef RowSum rows
    cdef Density parameters_prior
    cdef readonly SplitHamiltonian hamiltonian
    cdef double[::1] before, mean, gap, gradient
    cdef double[:, :, :, ::1] eta, score  # (current or proposed, block, predictor, row)

    def __init__(self, start, generator, *, RowSum rows, Density parameters_prior, **mixture):
        super().__init__(start, generator, **mixture)
        self.rows, self.parameters_prior = rows, parameters_prior
        self.before, self.mean, self.gap = np.zeros((3, self.size))
        self.gradient = workspace(len(start))
        self.eta, self.score = np.zeros((2, 2, rows.blocks, rows.likelihood.predictors, BLOCK))
        self.hamiltonian = RegressionPaths(self, generator)

    def cancel(self):
        super().cancel()
        self.hamiltonian.cancel()

    cdef void update_local_scales(self) noexcept nogil:
        self.update_intercept_sd()
        if self.local_prior is not None:
            self.sweep()
        self.update_centred()

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t k
        self.update_local_scales()
        if self.learns_scale:
            self.stretch()
        for k in range(self.rows.likelihood.parameters):
            self.update_parameter(k)
        self.regression.prepare(&self.cancelled)
        cdef double marginal = self.regression.factor(exp(self.log_scale), 1)
        if marginal > -INFINITY and not self.cancelled:
            if self.learns_scale:
                self.transport(marginal)
            self.follow_path()
        self.publish()

    cdef double log_likelihood(self) noexcept nogil:
        self.publish()
        return self.rows.value(&self.state[0])

    cdef double evaluate(self, int side) noexcept nogil:
        """The log likelihood at eta[side]. It leaves the rows' derivatives in score[side]."""
        return self.rows.score_rows(
            &self.state[0], &self.eta[side, 0, 0, 0], &self.score[side, 0, 0, 0]
        )

    cdef double derivative(self, int side, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t block, k = self.prior.positions[j] // self.rows.columns
        cdef Py_ssize_t column = self.prior.positions[j] % self.rows.columns
        cdef double result = 0
        for block in range(self.rows.blocks):
            result += dot(&self.rows.x[block, column, 0], &self.score[side, block, k, 0], BLOCK)
        return result

    cdef void shift(self, int side, Py_ssize_t j, double change) noexcept nogil:
        """Make the other side's eta this side's, after a change of coefficient j."""
        cdef Py_ssize_t block, i, k = self.prior.positions[j] // self.rows.columns
        cdef Py_ssize_t column = self.prior.positions[j] % self.rows.columns
        cdef const double* source = &self.eta[side, 0, 0, 0]
        cdef double* target = &self.eta[1 - side, 0, 0, 0]
        for i in range(self.rows.blocks * self.eta.shape[2] * BLOCK):
            target[i] = source[i]
        for block in range(self.rows.blocks):
            add_multiple(
                &self.eta[1 - side, block, k, 0], change, &self.rows.x[block, column, 0], BLOCK
            )

    cdef void sweep(self) noexcept nogil:
        """Propose each local scale with its coefficient, from a quadratic with the true slope."""
        cdef double scale = exp(self.log_scale), here, there, curvature, pull, back
        cdef double sd, variance, beta, log_ratio
        cdef Guide guide
        cdef Proposal new
        cdef Py_ssize_t block, i, j
        cdef int side = 0
        for block in range(self.rows.blocks):
            self.rows.predict(block, &self.state[0], 0, 1)
            for i in range(self.eta.shape[2] * BLOCK):
                self.eta[side, block, i // BLOCK, i % BLOCK] = self.rows.eta[i]
        here = self.evaluate(side)
        for j in range(self.size):
            if not self.shrunk[j] or self.cancelled:
                continue
            curvature = self.regression.norms[j]
            pull = self.derivative(side, j) + curvature * self.beta[j]
            guide = guide_for(scale, curvature, pull)
            new = self.propose_local(j, scale, guide)
            sd = scale * new.local
            variance = 1 / (curvature + 1 / sd**2)
            beta = variance * pull + sqrt(variance) * random_standard_normal(self.rng)
            self.shift(side, j, beta - self.beta[j])
            there = self.evaluate(1 - side)
            back = self.derivative(1 - side, j) + curvature * beta
            log_ratio = (
                there - here + new.log_ratio
                + prior_over_proposal(beta, sd, curvature, pull)
                - prior_over_proposal(self.beta[j], scale * self.local[j], curvature, back)
            )
            if new.afresh:
                log_ratio += log(guided_density(self.local[j], guide_for(scale, curvature, back)))
                log_ratio -= log(guided_density(new.local, guide))
            if log_ratio + random_standard_exponential(self.rng) > 0:
                here, side, self.beta[j] = there, 1 - side, beta
                self.set_local(j, new)

    cdef void stretch(self) noexcept nogil:
        """Scale the slopes together with their global scale: its non-centred update."""
        cdef double step, there, here = self.log_likelihood() + self.scale_density(self.log_scale)
        cdef Py_ssize_t _repeat, j
        for _repeat in range(TRIES):
            step = self.walk(STRETCH)
            self.remember()
            for j in range(self.size):
                self.beta[j] *= exp(step) if self.shrunk[j] else 1
            there = self.log_likelihood() + self.scale_density(self.log_scale + step)
            if self.accepts(STRETCH, there - here):
                here, self.log_scale = there, self.log_scale + step
            else:
                self.restore()

    cdef void update_parameter(self, Py_ssize_t k) noexcept nogil:
        cdef double* parameter = &self.state[self.rows.coefficients + k]
        cdef double old, there, here = self.given_coefficients()
        cdef int _repeat
        for _repeat in range(TRIES):
            old = parameter[0]
            parameter[0] += self.walk(EXTRA + k)
            there = self.given_coefficients()
            if self.accepts(EXTRA + k, there - here):
                here = there
            else:
                parameter[0] = old

    cdef double given_coefficients(self) noexcept nogil:
        """The log posterior of the family's parameters."""
        cdef double result = self.log_likelihood() + self.scale_density(self.log_scale)
        return result + self.parameters_prior.value(&self.state[0])

    cdef double remainder(self) noexcept nogil:
        return self.log_likelihood() + self.regression.find_residual(&self.beta[0]) / 2

    cdef void transport(self, double marginal) noexcept nogil:
        """Move the global scale, holding the normals from which the regression would draw beta.

        If it were exact, this would be the update with beta integrated out.
        """
        cdef double* gap = &self.gap[0]
        cdef double trial, there, here
        cdef Py_ssize_t _repeat, j
        self.draw_normals()
        self.regression.solve(&self.u[0], &self.e[0], 1, gap)
        for j in range(self.size):  # Condition the normals on giving the present beta.
            gap[j] = self.beta[j] - gap[j]
            self.u[j] += gap[j] / self.regression.sd(j)
            add_multiple(&self.e[0], gap[j], &self.regression.columns[j, 0], self.regression.rows)
        here = marginal + self.scale_density(self.log_scale) + self.remainder()
        for _repeat in range(TRIES):
            trial = self.log_scale + self.walk(COLLAPSED)
            self.remember()
            there = self.regression.factor(exp(trial), 1) + self.scale_density(trial)
            self.regression.solve(&self.u[0], &self.e[0], 1, &self.beta[0])
            there += self.remainder()
            if self.accepts(COLLAPSED, there - here):
                here, self.log_scale = there, trial
            else:
                self.restore()
        self.regression.factor(exp(self.log_scale), 1)

    cdef void follow_path(self) noexcept nogil:
        """Split HMC given the scales, in beta's distance from its approximate mean."""
        cdef double* gap = &self.hamiltonian.state[0]
        cdef double accepted = self.hamiltonian.accepted
        cdef Py_ssize_t j
        self.regression.solve(NULL, NULL, 1, &self.mean[0])
        for j in range(self.size):
            gap[j] = self.beta[j] - self.mean[j]
        self.hamiltonian.step_size = self.widths[PATH]
        self.hamiltonian.duration = min(M_PI_2, MAX_STEPS * self.widths[PATH])
        self.hamiltonian.log_density = self.given_scales(gap)
        self.hamiltonian.find_kick(gap, &self.hamiltonian.kick[0])
        self.hamiltonian.step()
        self.hamiltonian.done += 1
        self.tune(PATH, self.hamiltonian.accepted - accepted)
        self.place(gap)

    cdef void place(self, const double* gap) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.beta[j] = self.mean[j] + gap[j]
        self.publish()

    cdef double prior_squares(self, const double* beta) noexcept nogil:
        cdef double squares = 0
        cdef Py_ssize_t j
        for j in range(self.size):
            squares += (beta[j] / self.regression.sd(j)) ** 2
        return squares

    cdef double given_scales(self, const double* gap) noexcept nogil:
        """The log posterior of the coefficients."""
        self.place(gap)
        return self.rows.value(&self.state[0]) - self.prior_squares(&self.beta[0]) / 2

    cdef void remember(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.before[j] = self.beta[j]

    cdef void restore(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.beta[j] = self.before[j]


cdef class GivenScales(Density):
    """The chain owns the paths that own this, so the way back is a plain pointer."""

    cdef PyObject* chain

    cdef double value(self, const double* gap) noexcept nogil:
        return (<MixtureHamiltonian> self.chain).given_scales(gap)


cdef class RegressionPaths(SplitHamiltonian):
    """Paths under the regression's posterior, which needs no factor as large as the columns."""

    cdef PyObject* chain

    def __init__(self, MixtureHamiltonian chain, generator):
        cdef GivenScales density = GivenScales()
        self.chain = density.chain = <PyObject*> chain
        super().__init__(np.zeros(chain.size), generator, density, prepared=False)

    cdef void draw_velocity(self, double* velocity) noexcept nogil:
        draw_velocity(<MixtureHamiltonian> self.chain, velocity)

    cdef double kinetic_energy(self, const double* velocity) noexcept nogil:
        return kinetic_energy(<MixtureHamiltonian> self.chain, velocity)

    cdef void find_kick(self, const double* gap, double* kick) noexcept nogil:
        find_kick(<MixtureHamiltonian> self.chain, gap, kick)


cdef void draw_velocity(MixtureHamiltonian chain, double* velocity) noexcept nogil:
    chain.draw_normals()
    chain.regression.solve(&chain.u[0], &chain.e[0], 0, velocity)


cdef double kinetic_energy(MixtureHamiltonian chain, const double* velocity) noexcept nogil:
    chain.regression.multiply(velocity, &chain.e[0])
    cdef double squares = dot(&chain.e[0], &chain.e[0], chain.regression.rows)
    return (squares + chain.prior_squares(velocity)) / 2


cdef void find_kick(MixtureHamiltonian chain, const double* gap, double* kick) noexcept nogil:
    """The regression's posterior covariance times the remainder's gradient."""
    cdef Py_ssize_t j
    chain.place(gap)
    chain.gradient[:] = 0
    chain.rows.add_gradient(&chain.state[0], &chain.gradient[0])
    for j in range(chain.size):
        chain.gradient[j] *= chain.regression.sd(j)
    chain.regression.multiply(&chain.beta[0], &chain.e[0])
    chain.regression.solve(&chain.gradient[0], &chain.e[0], -1, kick)


cdef class LocalUpdates(Move):
    """A chain's updates of its local scales, as a move in the sweeps of a model with more terms."""

    cdef MixtureHamiltonian chain

    def __init__(self, MixtureHamiltonian chain):
        self.chain = chain

    cdef bint apply(self, bitgen_t* rng, double[::1] point) noexcept nogil:
        self.chain.state[:] = point
        self.chain.load()
        self.chain.update_local_scales()
        self.chain.publish()
        point[:] = self.chain.state
        return True


cdef inline double prior_over_proposal(
    double beta, double sd, double curvature, double pull
) noexcept nogil:
    """log N(beta; 0, sd^2), less the log density of beta in the quadratic's posterior."""
    return log_marginal(sd, curvature, pull) + 0.5 * (curvature * beta - pull) ** 2 / curvature
