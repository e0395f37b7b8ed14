"""Scale mixtures under any likelihood. A Gaussian stand-in for it shapes the proposals only."""

import numpy as np

from libc.math cimport INFINITY, M_PI_2, ceil, cos, exp, log, sin, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential,
    random_standard_normal,
    random_standard_uniform,
)

from pmlcore._native.densities.density cimport Density
from pmlcore._native.likelihoods.likelihood cimport RowBlock
from pmlcore._native.likelihoods.rows cimport RowSum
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
    """`regression` is the stand-in, and the remainder is the log likelihood less the stand-in's.

    `parameters_prior` is any density of the state whose changes are those of the parameters' prior.
    """

    cdef RowSum rows
    cdef Density parameters_prior
    cdef double[::1] before, mean, velocity, kick, gradient
    cdef double[:, :, :, ::1] eta, slope  # (current or proposed, block, predictor, row)

    def __init__(self, start, generator, *, RowSum rows, Density parameters_prior, **mixture):
        super().__init__(start, generator, **mixture)
        self.rows, self.parameters_prior = rows, parameters_prior
        self.before, self.mean = workspace(self.size), workspace(self.size)
        self.velocity, self.kick = workspace(self.size), workspace(self.size)
        self.gradient = workspace(len(start))
        self.eta, self.slope = np.zeros((2, 2, rows.blocks, rows.likelihood.predictors, BLOCK))

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t k
        self.update_intercept_sd()
        if self.local_prior is not None:
            self.sweep()
        self.update_centred()
        if self.scale_prior is not None:
            self.stretch()
        for k in range(self.rows.likelihood.parameters):
            self.update_extra(k)
        self.regression.prepare(&self.cancelled)
        cdef double marginal = self.regression.factor(exp(self.log_scale), 1)
        if marginal > -INFINITY and not self.cancelled:
            if self.scale_prior is not None:
                self.transport(marginal)
            self.follow_path()
        self.publish()

    cdef double log_likelihood(self) noexcept nogil:
        self.publish()
        return self.rows.value(&self.state[0])

    cdef double evaluate(self, int side) noexcept nogil:
        """The log likelihood at eta[side]. It leaves the rows' derivatives in slope[side]."""
        cdef double result = 0, weight
        cdef Py_ssize_t block, k, i
        cdef RowBlock view
        for block in range(self.rows.blocks):
            view = self.rows.view(block, &self.state[0], 0)
            view.eta = &self.eta[side, block, 0, 0]
            result += self.rows.block_total(block, view)
            self.rows.likelihood.derivatives(view, &self.rows.score[0], &self.rows.curvature[0])
            for k in range(self.eta.shape[2]):
                for i in range(view.count):
                    weight = 1 if self.rows.weights is None else self.rows.weights[block, 0, i]
                    self.slope[side, block, k, i] = weight * self.rows.score[k * BLOCK + i]
        return result

    cdef double derivative(self, int side, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t block, k = j // self.rows.columns, column = j % self.rows.columns
        cdef double result = 0
        for block in range(self.rows.blocks):
            result += dot(&self.rows.x[block, column, 0], &self.slope[side, block, k, 0], BLOCK)
        return result

    cdef void shift(self, int side, Py_ssize_t j, double change) noexcept nogil:
        """Make the other side's eta this side's, after a change of coefficient j."""
        cdef Py_ssize_t block, i, k = j // self.rows.columns, column = j % self.rows.columns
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

    cdef void update_extra(self, Py_ssize_t k) noexcept nogil:
        cdef double old, there, here = self.log_likelihood()
        cdef int _repeat
        here += self.parameters_prior.value(&self.state[0]) + self.scale_density(self.log_scale)
        for _repeat in range(TRIES):
            old = self.state[self.size + k]
            self.state[self.size + k] += self.walk(EXTRA + k)
            there = self.log_likelihood()
            there += self.parameters_prior.value(&self.state[0]) + self.scale_density(self.log_scale)
            if self.accepts(EXTRA + k, there - here):
                here = there
            else:
                self.state[self.size + k] = old

    cdef double remainder(self) noexcept nogil:
        return self.log_likelihood() + self.regression.find_residual(&self.beta[0]) / 2

    cdef void transport(self, double marginal) noexcept nogil:
        """Move the global scale, holding the normals from which the stand-in would draw beta.

        If the stand-in were exact, this would be the update with beta integrated out.
        """
        cdef double* gap = &self.kick[0]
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
        """Split HMC given the scales: rotate under the stand-in, and kick with the remainder."""
        cdef double* v = &self.velocity[0]
        cdef double duration = M_PI_2 * (0.7 + 0.6 * random_standard_uniform(self.rng))
        # The occasional shorter steps get a chain off a steep wall.
        cdef double limit = self.widths[PATH] * (0.3 if self.done % 8 == 7 else 1)
        cdef Py_ssize_t _step, j, steps = <Py_ssize_t> min(ceil(duration / limit), MAX_STEPS)
        cdef double gap, angle = min(duration / steps, limit)
        cdef double cosine = cos(angle), sine = sin(angle)
        self.remember()
        self.draw_normals()
        self.regression.solve(NULL, NULL, 1, &self.mean[0])
        self.regression.solve(&self.u[0], &self.e[0], 0, v)
        cdef double start = self.energy()
        self.find_kick()
        for _step in range(steps):
            if self.cancelled:
                break
            add_multiple(v, angle / 2, &self.kick[0], self.size)
            for j in range(self.size):
                gap = self.beta[j] - self.mean[j]
                self.beta[j] = self.mean[j] + cosine * gap + sine * v[j]
                v[j] = cosine * v[j] - sine * gap
            self.find_kick()
            add_multiple(v, angle / 2, &self.kick[0], self.size)
        if not self.accepts(PATH, start - self.energy()):
            self.restore()

    cdef void find_kick(self) noexcept nogil:
        """The stand-in's posterior covariance times the remainder's gradient."""
        cdef Py_ssize_t j
        self.publish()
        self.gradient[:] = 0
        self.rows.add_gradient(&self.state[0], &self.gradient[0])
        for j in range(self.size):
            self.gradient[j] *= self.regression.sd(j)
        self.regression.multiply(&self.beta[0], &self.e[0])
        self.regression.solve(&self.gradient[0], &self.e[0], -1, &self.kick[0])

    cdef double energy(self) noexcept nogil:
        cdef Py_ssize_t j
        self.regression.multiply(&self.velocity[0], &self.e[0])
        cdef double squares = dot(&self.e[0], &self.e[0], self.regression.rows)
        for j in range(self.size):
            squares += (self.beta[j] ** 2 + self.velocity[j] ** 2) / self.regression.sd(j) ** 2
        return squares / 2 - self.log_likelihood()

    cdef void remember(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.before[j] = self.beta[j]

    cdef void restore(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.beta[j] = self.before[j]


cdef inline double prior_over_proposal(
    double beta, double sd, double curvature, double pull
) noexcept nogil:
    """log N(beta; 0, sd^2), less the log density of beta in the quadratic's posterior."""
    return log_marginal(sd, curvature, pull) + 0.5 * (curvature * beta - pull) ** 2 / curvature


def mean_derivatives(RowSum rows, const double[:, ::1] points):
    """Each row's weighted slopes (predictor, row) and curvature, averaged over the points."""
    cdef Py_ssize_t block, m, k, predictors = rows.likelihood.predictors
    sums, gradient = np.zeros((predictors + 1, rows.blocks * BLOCK)), np.zeros(points.shape[1])
    cdef double[:, ::1] out = sums
    cdef double[::1] unused = gradient
    with nogil:
        for block in range(rows.blocks):
            for m in range(points.shape[0]):
                rows.predict(block, &points[m, 0], 0, 1)
                rows.add_block_gradient(block, rows.view(block, &points[m, 0], 0), &unused[0])
                for k in range(predictors):
                    add_multiple(&out[k, block * BLOCK], 1, &rows.score[k * BLOCK], BLOCK)
                add_multiple(&out[predictors, block * BLOCK], 1, &rows.curvature[0], BLOCK)
    means = sums[:, :rows.count] / points.shape[0]
    return means[:predictors], means[predictors]
