"""Gibbs samplers for beta[j] ~ N(0, scale^2 local[j]^2), with a prior on each of those scales."""

import numpy as np

from libc.math cimport INFINITY, exp, log, sqrt
from numpy.random.c_distributions cimport (
    random_chisquare,
    random_standard_exponential,
    random_standard_normal,
    random_standard_uniform,
)

from pmlcore._native.likelihoods.rows cimport RowSum
from pmlcore._native.simd cimport BLOCK, add_multiple, dot
from pmlcore._native.task cimport workspace
from pmlcore._native.variates.uniform cimport random_bits, uniform

cdef enum:
    SWEEPS = 2  # over the local scales, for each Gram matrix
    TALL_STEPS = 16  # of the global scale and sigma
    WIDE_STEPS = 48  # which then cost next to nothing

cdef double AFRESH = 0.8  # the share of local scales' proposals that ignore the present value


cdef class MixtureChain(Chain):
    """beta is the coefficients less their centre. `regression` shares the prior's local scales.

    Without `local_prior` the local scales stay as they are. With `intercept`, a df and a scale,
    the coefficients that are not shrunk are multivariate t. While `tuning` is positive, it is the
    rate at which the random walks' widths adapt.
    """

    def __init__(
        self, start, generator, *, Regression regression, LocalScales prior, local_prior, intercept
    ):
        super().__init__(start, generator)
        self.prior, self.local_prior, self.size = prior, local_prior, len(prior.positions)
        self.local, self.shrunk, self.learns_scale = prior.local, prior.shrunk, len(prior.scales)
        self.intercept_df, self.intercept_scale = intercept or (0, 0)
        self.beta, self.log_local = workspace(self.size), np.log(self.local)
        self.widths = np.full(EXTRA + len(start) - self.size, 0.3)
        self.u = workspace(self.size)
        self.use(regression)
        self.load()

    def use(self, Regression regression):
        """Change the Gaussian likelihood, and keep the scales."""
        regression.local = self.local
        self.regression, self.e = regression, workspace(regression.rows)

    cdef double scale_density(self, double log_scale) noexcept nogil:
        return self.prior.scale_density(log_scale, &self.state[0])

    cdef double walk(self, Py_ssize_t move) noexcept nogil:
        """A step that is sometimes much longer, for the long left tail of a log scale.

        It is at most 6, since far beyond the posterior the terms of a ratio lose their digits.
        """
        cdef double reach = 4 if random_standard_uniform(self.rng) < 0.15 else 1
        return max(-6.0, min(reach * self.widths[move] * random_standard_normal(self.rng), 6.0))

    cdef void tune(self, Py_ssize_t move, double acceptance) noexcept nogil:
        cdef double goal = 0.85 if move == PATH else 0.4
        self.widths[move] = min(self.widths[move] * exp(self.tuning * (acceptance - goal)), 3.0)

    cdef bint accepts(self, Py_ssize_t move, double log_ratio) noexcept nogil:
        cdef bint accepted = log_ratio + random_standard_exponential(self.rng) > 0
        self.tune(move, accepted)
        return accepted

    cdef Proposal propose_local(self, Py_ssize_t j, double scale, Guide guide) noexcept nogil:
        """A fresh draw, which crosses between noise and signal, or else a step of the logarithm."""
        cdef double u = uniform(random_bits(self.rng)), choice = uniform(random_bits(self.rng))
        cdef Proposal new
        new.afresh = choice < AFRESH
        if new.afresh:
            new.local = u / (1 - u) * (guide.signal if choice < AFRESH * guide.share else 1)
        else:
            new.local = self.local[j] * exp(2 * u * random_standard_normal(self.rng))
        new.log_local = log(new.local)
        new.log_ratio = self.local_prior.at(new.log_local) - self.local_prior.at(self.log_local[j])
        if self.prior.slab is not None:
            new.log_ratio += self.prior.slab.log_factor(scale * new.local)
            new.log_ratio -= self.prior.slab.log_factor(scale * self.local[j])
        return new

    cdef void set_local(self, Py_ssize_t j, Proposal proposal) noexcept nogil:
        self.local[j], self.log_local[j] = proposal.local, proposal.log_local
        self.regression.stale |= self.regression.wide

    cdef void update_centred(self) noexcept nogil:
        """Update the global scale with beta held, and each scale * local[j] if there are any."""
        cdef double step, log_ratio, squares = 0
        cdef Py_ssize_t j
        if not self.learns_scale:
            return
        if self.local_prior is None:
            for j in range(self.size):
                squares += self.shrunk[j] * self.beta[j] ** 2
            self.log_scale = self.prior.scale_prior.update(
                self.rng, self.log_scale, self.prior.slopes, squares
            )
            return
        step = self.walk(CENTRED)
        log_ratio = self.prior.global_density(self.log_scale + step, &self.state[0])
        log_ratio -= self.prior.global_density(self.log_scale, &self.state[0])
        for j in range(self.size):
            if self.shrunk[j]:
                log_ratio += self.local_prior.at(self.log_local[j] - step)
                log_ratio -= self.local_prior.at(self.log_local[j])
        if self.accepts(CENTRED, log_ratio):
            self.log_scale += step
            for j in range(self.size):
                if self.shrunk[j]:
                    self.log_local[j] -= step
                    self.local[j] = exp(self.log_local[j])
            self.regression.stale |= self.regression.wide

    cdef void update_intercept_sd(self) noexcept nogil:
        """Draw the sd that makes the t normal, whose square is inverse-gamma."""
        cdef double sd, squares = self.intercept_df * self.intercept_scale**2
        cdef Py_ssize_t j
        if self.intercept_df == 0:
            return
        for j in range(self.size):
            squares += (1 - self.shrunk[j]) * self.beta[j] ** 2
        cdef double df = self.intercept_df + self.size - self.prior.slopes
        sd = sqrt(squares / random_chisquare(self.rng, df))
        for j in range(self.size):
            if not self.shrunk[j]:
                self.local[j] = sd

    cdef void draw_normals(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.u[j] = random_standard_normal(self.rng)
        for j in range(self.regression.rows):
            self.e[j] = random_standard_normal(self.rng)

    cdef void load(self) noexcept nogil:
        """Take beta and the global scale from `state`."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.beta[j] = self.state[self.prior.positions[j]] - self.prior.centre[j]
        self.log_scale = self.prior.log_scale(&self.state[0])

    cdef void publish(self) noexcept nogil:
        """Bring `state` up to date."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.state[self.prior.positions[j]] = self.prior.centre[j] + self.beta[j]
        if self.learns_scale:
            self.state[self.prior.scales[0]] = self.log_scale


cdef class MixtureGibbs(MixtureChain):
    """The linear model, whose regression leaves out `spare` rows with `unexplained` squares.

    Each local scale moves with its own coefficient integrated out. The global scale and sigma move
    with all of them integrated out (Johndrow, Orenstein and Bhattacharya 2020), and then beta is
    drawn as a block. Without `noise_prior`, sigma is 1.
    """

    cdef ScaleDensity noise_prior
    cdef double spare, unexplained

    def __init__(self, start, generator, *, noise_prior=None, spare=0, unexplained=0, **mixture):
        super().__init__(start, generator, **mixture)
        self.noise_prior, self.spare, self.unexplained = noise_prior, spare, unexplained

    cdef void step(self) noexcept nogil:
        cdef int _repeat
        self.update_intercept_sd()
        if self.local_prior is not None:
            self.regression.find_residual(&self.beta[0])
            for _repeat in range(SWEEPS):
                self.sweep()
            self.update_centred()
        self.regression.prepare(&self.cancelled)
        if self.learns_scale or self.noise_prior is not None:
            self.overrelax(WIDE_STEPS if self.regression.wide else TALL_STEPS)
        if self.collapsed() > -INFINITY:
            self.draw_normals()
            self.regression.solve(&self.u[0], &self.e[0], 1, &self.beta[0])
        self.publish()

    cdef double log_noise(self) noexcept nogil:
        return 0 if self.noise_prior is None else self.state[self.noise_prior.index]

    cdef void sweep(self) noexcept nogil:
        """Update each local scale with its coefficient, at the cost of one column."""
        cdef double scale = exp(self.log_scale), weight = exp(-2 * self.log_noise())
        cdef double curvature, pull, log_ratio, variance, beta
        cdef Guide guide
        cdef Proposal new
        cdef double* residual = &self.regression.residual[0]
        cdef const double* column
        cdef Py_ssize_t j, rows = self.regression.rows
        for j in range(self.size):
            if not self.shrunk[j]:
                continue
            column, curvature = &self.regression.columns[j, 0], weight * self.regression.norms[j]
            pull = weight * dot(column, residual, rows) + curvature * self.beta[j]
            guide = guide_for(scale, curvature, pull)
            new = self.propose_local(j, scale, guide)
            log_ratio = new.log_ratio + log_marginal(scale * new.local, curvature, pull)
            log_ratio -= log_marginal(scale * self.local[j], curvature, pull)
            if new.afresh:
                log_ratio += log(
                    guided_density(self.local[j], guide) / guided_density(new.local, guide)
                )
            if log_ratio + random_standard_exponential(self.rng) > 0:
                self.set_local(j, new)
            variance = 1 / (curvature + 1 / (scale * self.local[j]) ** 2)
            beta = variance * pull + sqrt(variance) * random_standard_normal(self.rng)
            add_multiple(residual, self.beta[j] - beta, column, rows)
            self.beta[j] = beta

    cdef double collapsed(self) noexcept nogil:
        """The log posterior of the global scale and sigma, given only the local scales."""
        cdef double log_noise = self.log_noise(), noise = exp(log_noise)
        return (
            self.regression.factor(exp(self.log_scale), noise)
            - self.spare * log_noise - 0.5 * self.unexplained / noise**2
            + self.scale_density(self.log_scale)
            + (0 if self.noise_prior is None else self.noise_prior.at(log_noise))
        )

    cdef void overrelax(self, int steps) noexcept nogil:
        """Ordered overrelaxation (Neal 1998) of the global scale and sigma.

        A reversible walk grows both ways from the present, which stands at a random place in it
        and so is as likely to be any of its points. The chain moves to the point of opposite rank.
        """
        cdef double log_scales[WIDE_STEPS + 1]
        cdef double log_noises[WIDE_STEPS + 1]
        cdef double keys[WIDE_STEPS + 1]
        cdef int n, i, present = <int> ((steps + 1) * random_standard_uniform(self.rng))
        cdef double start = self.collapsed(), height = start
        for n in range(steps + 1):
            i = present - n if n <= present else n
            if n == present + 1:
                height = start
                self.place(log_scales[present], log_noises[present])
            if n and not self.cancelled:
                height = self.attempt(height)
            log_scales[i], log_noises[i] = self.log_scale, self.log_noise()
            keys[i] = log_scales[i] - log_noises[i]
        n = steps - rank(keys, steps + 1, present)
        for i in range(steps + 1):
            if rank(keys, steps + 1, i) == n:
                break
        self.place(log_scales[i], log_noises[i])

    cdef void place(self, double log_scale, double log_noise) noexcept nogil:
        self.log_scale = log_scale
        if self.noise_prior is not None:
            self.state[self.noise_prior.index] = log_noise

    cdef double attempt(self, double here) noexcept nogil:
        """A Metropolis step of the global scale or of sigma. It returns `collapsed` after it."""
        cdef bint of_noise = not self.learns_scale or (
            self.noise_prior is not None and random_standard_uniform(self.rng) < 0.5
        )
        cdef double* value = &self.state[self.noise_prior.index] if of_noise else &self.log_scale
        cdef double there, old = value[0]
        value[0] += self.walk(EXTRA if of_noise else COLLAPSED)
        there = self.collapsed()
        if self.accepts(EXTRA if of_noise else COLLAPSED, there - here):
            return there
        value[0] = old
        return here


cdef inline int rank(const double* keys, int count, int i) noexcept nogil:
    """How many keys come before keys[i] in a stable sort."""
    cdef int k, before = 0
    for k in range(count):
        before += (keys[k] < keys[i]) | ((keys[k] == keys[i]) & (k < i))
    return before


cdef class LatentMixtureGibbs(MixtureGibbs):
    """Data augmentation: the family's latent variables make a linear model for each step."""

    cdef RowSum rows

    def __init__(self, start, generator, *, RowSum rows, **mixture):
        super().__init__(start, generator, **mixture)
        self.rows = rows

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(self.rows.blocks):
            if self.cancelled:
                return
            self.augment(block)
        self.regression.measure()
        MixtureGibbs.step(self)

    cdef void augment(self, Py_ssize_t block) noexcept nogil:
        """Draw one block's latent variables, and write its rows of the regression."""
        cdef double weight[BLOCK]
        cdef double shift[BLOCK]
        cdef Py_ssize_t i, j, first = block * BLOCK
        cdef Py_ssize_t count = min(<Py_ssize_t> BLOCK, self.rows.count - first)
        self.rows.predict(block, &self.state[0], 0, 1)
        self.rows.likelihood.augment(
            self.rows.view(block, &self.state[0], 0), self.rng, weight, shift
        )
        self.rows.predict(block, &self.prior.centre[0], 0, 1)
        for i in range(count):
            weight[i] = sqrt(weight[i])
            self.regression.aim[first + i] = shift[i] / weight[i] - weight[i] * self.rows.eta[i]
        for j in range(self.size):
            for i in range(count):
                self.regression.columns[j, first + i] = weight[i] * self.rows.x[block, j, i]
