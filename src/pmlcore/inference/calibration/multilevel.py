"""Give a working likelihood's draws the centre and spread of its estimate, with any terms.

Rows are weighted so that each group's expected curvature equals the variance of its score, which
gives the effects and their sds the right noise. Weights that followed the predictors would change
what is estimated where the formula misses a curve. Instead the coefficients' draws are stretched
to the sandwich covariance, and moved by the bias that uncertain effects give them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtr, softmax

from pmlcore.families.working import WorkingLoss
from pmlcore.inference.calibration.sandwich import Whitening, matrix_power
from pmlcore.inference.calibration.spreads import group_spreads
from pmlcore.inference.draws import Draws
from pmlcore.model import Model
from pmlcore.model.pilot import Pilot

MOST_WEIGHT = 20.0  # Ties at the quantile have an infinite density.
STATES_FOR_DENSITY = 8
ROWS_PER_COLUMN = 10
# The bias is estimated to first order. This share of it counts as the error of that.
BIAS_ERROR = 0.5
BLUR = 0.25  # the least variance that is added to a residual's error, as a share of its own
# The states that calibrate the draws: at most so many, and so many states x rows, or the least.
MOST_STATES, CELLS, LEAST_STATES = 500, 5_000_000, 50


@dataclass(frozen=True, eq=False)
class Residuals:
    """The residuals of an unweighted model's rows, at some states."""

    model: Model
    family: WorkingLoss
    states: np.ndarray

    @cached_property
    def values(self) -> np.ndarray:
        """(state, row)."""
        y = self.model.likelihood.first_response()
        return np.array([y - self.model.linear_predictor(state) for state in self.states])

    @cached_property
    def sigma(self) -> float:
        return np.exp(self.states[:, self.model.index.sigma]).mean()

    @cached_property
    def counts(self) -> np.ndarray:
        return self.model.likelihood.frequencies()

    @cached_property
    def below(self) -> np.ndarray:
        """The share of the states in which each row lies below the quantile."""
        return np.mean(self.values < 0, axis=0)

    @cached_property
    def group_spreads(self) -> np.ndarray:
        return group_spreads(self.model.groups, self.values.mean(axis=0), self.counts)

    def curvatures(self, pooled: bool) -> np.ndarray:
        """Each row's expected curvature, by a kernel whose bandwidth follows the row's spread.

        If the states are `pooled` the bandwidth is narrower, which suits the mean of all rows.
        """
        spreads = self.group_spreads
        spreads = spreads * pilot_of(self.model).spreads(self.values[0] / spreads)
        spreads /= spreads.min()
        few = self.values[:: -(-len(self.values) // STATES_FOR_DENSITY)] / spreads
        samples = few.reshape(1, -1) if pooled else few
        counts = np.resize(self.counts, samples.shape[1])
        parameters = [np.array(self.sigma)]
        each = [self.family.curvature(sample, counts, parameters, 0) for sample in samples]
        curvatures = np.reshape(each, few.shape).mean(axis=0) / spreads
        return curvatures * min(1, MOST_WEIGHT / self._usual_rate(curvatures))

    def learning_rates(self) -> np.ndarray:
        """The weight of each row."""
        return self._usual_rate(self.curvatures(pooled=True)) / self.group_spreads

    def _usual_rate(self, curvatures: np.ndarray) -> float:
        mean = np.average(curvatures * self.group_spreads, weights=self.counts)
        return mean / self.family.score_variance(self.sigma)

    def losses(self) -> np.ndarray:
        return self.values * (self.family.level - (self.values < 0))

    def score_variances(self) -> np.ndarray:
        """The variance of each row's score. Rows differ where the formula misses a curve."""
        q = self.family.level
        return (self.below * (1 - q) ** 2 + (1 - self.below) * q**2) / self.sigma**2

    def derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's scores in eta and log sigma, then their curvatures and their variances."""
        rates, gain = self.learning_rates() if self.model.multilevel else 1, self.family.gain
        own = (
            self.score_variances()
            if self.model.multilevel
            else self.family.score_variance(self.sigma)
        )
        losses = rates * self.losses().mean(axis=0)
        scores = rates * gain / self.sigma * (self.family.level - self.below)
        matrices = np.zeros((2, 2, 2, len(losses)))
        matrices[:, 1, 1] = 1
        matrices[0, 0, 0], matrices[1, 0, 0] = rates * self.curvatures(pooled=False), rates**2 * own
        return (
            np.array([scores, losses / np.average(losses, weights=self.counts) - 1]),
            matrices[0],
            matrices[1],
        )

    def score_errors(self, rates: np.ndarray) -> np.ndarray:
        """What each row's score would gain on average if its effects were known.

        Left out by importance weights, a row's residual is its noise plus an independent error of
        known variance. The chance of lying below zero is extrapolated to no error, from two
        larger variances (Cook and Stefanski 1994).
        """
        weights = softmax(rates / self.sigma * self.losses(), axis=0)
        centre = np.sum(weights * self.values, axis=0)
        sd = np.sqrt(np.sum(weights * (self.values - centre) ** 2, axis=0))
        scores = -centre / np.maximum(sd, 1e-9 * self.sigma)
        near, far = (ndtr(scores / np.sqrt(added)) for added in (BLUR, BLUR + 1))
        return (self.below - near - (1 + BLUR) * (near - far)) / self.sigma


def pilot_of(model: Model) -> Pilot:
    """A model's pilot.

    It has no penalty, so it takes the smooths' columns only if rows are many.
    """
    rows = model.likelihood
    enough = rows.count >= ROWS_PER_COLUMN * rows.x.shape[1]
    return Pilot.of(
        replace(rows, slots=None, x=rows.x if enough else model.regression.likelihood.x)
    )


def calibrate(
    draws: Draws, model: Model, family: WorkingLoss, rates: np.ndarray, far_loss: float
) -> None:
    """Change in place the draws that were made with the model's rows weighted by `rates`.

    `far_loss` is the mean loss that was taken away by pulling outliers in.
    """
    count = min(MOST_STATES, max(LEAST_STATES, CELLS // model.likelihood.count))
    residuals = Residuals(model, family, draws.spread_states(model, count))
    _calibrate_coefficients(draws, residuals, rates)
    # Sigma is reported as the mean loss of equal rows, before any was pulled in.
    losses, counts = residuals.losses().mean(axis=0), residuals.counts
    ratio = np.average(losses, weights=counts) / np.average(losses, weights=counts * rates)
    log_sigmas = draws.points[..., model.index.sigma]
    log_sigmas += np.log(ratio + far_loss / np.exp(log_sigmas.mean()))


def _calibrate_coefficients(draws: Draws, residuals: Residuals, rates: np.ndarray) -> None:
    model = residuals.model
    X, prior = model.likelihood.dense(), np.diag(prior_precisions(model, residuals.states))
    curvatures = rates * residuals.counts * residuals.curvatures(pooled=False)
    variances = rates**2 * residuals.counts * residuals.score_variances()
    # As the coefficients rise by 1, the effects fall by `follow`, and the predictors rise by W.
    Z, precision = _effects_design(model, residuals.states)
    follow = solve_sparse(
        Z.T @ (curvatures[:, None] * Z) + precision, Z.T @ (curvatures[:, None] * X)
    )
    W, priors = X - Z @ follow, prior + follow.T @ (precision @ follow)
    white = Whitening.of((W.T * curvatures) @ W + priors)
    stretch = white.steps(matrix_power(white((W.T * variances) @ W + priors), 0.5))
    theta = draws.points[..., model.index.dense]
    change = (theta - theta.mean(axis=(0, 1))) @ (stretch - np.eye(len(prior))).T
    theta += change
    if not model.groups:
        return
    for term, effects in zip(model.groups, draws.effects, strict=True):
        reported = term.prior.loadings @ follow[term.coefficients - model.index.effects.start]
        effects -= np.tensordot(change[:, :: draws.every], reported, (2, 2))
    # Each row's part in a Newton step towards the estimate that known effects would give.
    steps = np.linalg.solve((X.T * curvatures) @ X + prior, X.T)
    steps *= rates * residuals.score_errors(rates)
    steps *= _step_length(residuals, W, X @ (steps @ residuals.counts))
    theta[...] = _debiased(theta, steps @ residuals.counts, (steps * residuals.counts) @ steps.T)


def prior_precisions(model: Model, states: np.ndarray) -> np.ndarray:
    """The coefficients' prior precisions, at their mean variances.

    A learned precision is never above that of the draws.
    """
    found = np.zeros(model.coefficients)
    for term in (term for term in model.terms if term not in model.groups):
        own, roots = term.coefficients.ravel(), term.prior.gaussian(term, model.index).roots(states)
        with np.errstate(divide="ignore"):
            variances = np.mean(roots**-2, axis=0)
        found[own] = 1 / np.maximum(variances, states[:, own].var(axis=0) * (len(term.scales) > 0))
    return found


def _step_length(residuals: Residuals, W: np.ndarray, shifts: np.ndarray) -> float:
    """The effects' share in the predictors' variance, but no more than shifts them by their sd.

    Ties in the response make the full step overshoot.
    """
    variance = max(residuals.values.var(axis=0).sum(), 1e-300)
    covariance = np.cov(residuals.states[:, : W.shape[1]].T, ddof=0)
    share = max(1 - np.sum(covariance * (W.T @ W)) / variance, 0)
    return min(share, np.sqrt(variance / max(shifts @ shifts, variance)))


def _effects_design(model: Model, states: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The effects' columns, and their prior precision at the mean covariances."""
    rows = model.likelihood.count
    columns, blocks = [sparse.csr_array((rows, 0))], [sparse.csr_array((0, 0))]
    for term in model.groups:
        basis, factors = term.basis, term.prior.factor(states[:, term.scales])
        precision = np.linalg.inv(np.mean(factors @ factors.mT, axis=0))
        blocks.append(sparse.kron(sparse.eye_array(basis.levels), precision))
        places = (term.coefficients - term.coefficients[0, 0])[basis.codes]
        entries = basis.values.ravel(), places.ravel(), basis.width * np.arange(rows + 1)
        columns.append(sparse.csr_array(entries, (rows, term.coefficients.size)))
    return sparse.hstack(columns, format="csr"), sparse.block_diag(blocks, format="csr")


def solve_sparse(matrix: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """Solve by conjugate gradients, since crossed terms would fill a factorization."""
    from scipy.sparse.linalg import cg

    jacobi = sparse.diags_array(1 / matrix.diagonal())
    return np.column_stack([cg(matrix, b, rtol=1e-10, M=jacobi)[0] for b in columns.T])


def _debiased(theta: np.ndarray, shift: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Move draws by `shift`, and widen them by its error. `noise` is its covariance."""
    steps = theta - theta.mean(axis=(0, 1))
    flat = steps.reshape(-1, len(shift))
    variances, axes = np.linalg.eigh(flat.T @ flat / len(flat))
    varies = variances > 1e-14 * variances[-1]
    sds, axes = np.sqrt(variances[varies]), axes[:, varies]
    error = (axes / sds).T @ (noise + BIAS_ERROR**2 * np.outer(shift, shift)) @ (axes / sds)
    added, turn = np.linalg.eigh(error)
    growth = (axes / sds) @ (turn * (np.sqrt(1 + added) - 1)) @ turn.T @ (axes * sds).T
    return theta + shift + steps @ growth
