"""Samplers for a tall table, which weigh each state by an estimate from a few of the rows.

The estimate of the likelihood is unbiased, and a state keeps the weight that it was given. So the
draws are those of the exact posterior (Andrieu and Roberts 2009).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pmlcore.diagnostics import Check
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.independence import Independence, weights_check
from pmlcore.inference.poisson_estimator import Envelope, PoissonEstimator
from pmlcore.inference.pooling import resample
from pmlcore.inference.proposals import PILOT, Proposal
from pmlcore.inference.sampling import Sampler
from pmlcore.model import Model, RowBlocks
from pmlcore.model.curvature import likelihood_expansion

LEAST_ROWS, ROWS_PER_PARAMETER = 4000, 100  # Below these the set-up costs more than it saves.
MOST_SHARE = 0.5  # of the cost of evaluating all rows
KEPT_SHARE = 0.03
SAMPLE_ROWS, SAMPLE_ROWS_PER_PARAMETER = 1024, 24


def cheap_estimator(
    model: Model, proposal: Proposal, rng: np.random.Generator
) -> PoissonEstimator | None:
    """An estimator for states like the proposal's, if the rows' bounds show that it saves much."""
    is_small = model.rows.count < max(LEAST_ROWS, ROWS_PER_PARAMETER * model.size)
    if is_small or model.indexed or not model.family.has_bounds:
        return None
    envelope, rows = _envelope(model, proposal, rng)
    return PoissonEstimator(model, envelope, rng) if envelope.share(rows) <= MOST_SHARE else None


def small_surrogate(model: Model, proposal: Proposal, rng: np.random.Generator) -> Model:
    """A cheap model of only the rows with the largest bounds, however large the rest are."""
    envelope, rows = _envelope(model, proposal, rng)
    return PoissonEstimator(model, envelope.keeping(KEPT_SHARE, rows), rng).surrogate()


@dataclass(kw_only=True)
class Subsampling(Independence):
    """The independence sampler with estimated weights."""

    estimator: PoissonEstimator
    name: str = "subsampling"

    def log_posterior(self, states: np.ndarray) -> np.ndarray:
        return self.estimator.log_posterior(states)

    def checks(self) -> list[Check]:
        return [*super().checks(), self.estimator.check()]


@dataclass
class Reweighted:
    """Chains on a cheap `log_density` near the posterior's, resampled by what that leaves out.

    That is an importance correction of Markov chains (Vihola, Helske and Franks 2020).
    """

    chains: Sampler
    log_density: Callable[[np.ndarray], np.ndarray]
    posterior: PoissonEstimator | Model
    rng: np.random.Generator
    name: str = "subsampling"
    log_weights: np.ndarray = field(init=False)

    @property
    def cost(self) -> float:
        return self.chains.cost

    @property
    def effort(self) -> float:
        return self.chains.effort

    def draw(self, draws: int, thin: int) -> Draws:
        points = self.chains.draw(draws, thin).points
        states = points.reshape(-1, points.shape[-1])
        logs = self.posterior.log_posterior(states) - self.log_density(states)
        self.log_weights = logs
        for chain, weights in zip(points, logs.reshape(len(points), -1), strict=True):
            chain[:] = chain[np.sort(resample(weights, draws, self.rng))]
        return Draws(points)

    def checks(self) -> list[Check]:
        bounds = [] if isinstance(self.posterior, Model) else [self.posterior.check()]
        return [*self.chains.checks(), weights_check(self.log_weights), *bounds]


def _envelope(
    model: Model, proposal: Proposal, rng: np.random.Generator
) -> tuple[Envelope, RowBlocks]:
    """The envelope of states like the proposal's, and a sample of the rows."""
    rows = model.rows.typical(max(SAMPLE_ROWS, SAMPLE_ROWS_PER_PARAMETER * model.size))
    around = _ellipsoid(model, proposal, rows, rng)
    return Envelope.of(model, around, proposal.draw(rng, PILOT)[0]), rows


def _ellipsoid(
    model: Model, proposal: Proposal, rows: RowBlocks, rng: np.random.Generator
) -> DenseGaussian:
    """A Gaussian over the likelihood's positions, whose shape makes the bounds small.

    With unknown scales, a few draws show the proposal's spread, and the Gaussian at their median
    gives it full rank. Where the prior holds it in, the bounds are least if it is widened halfway
    to what the `rows` alone allow. Along what they hardly see, a wild draw should not count.
    """
    if isinstance(around := proposal.around, DenseGaussian):
        return around
    states, size = proposal.draw(rng, PILOT)[0], model.index.parameters.stop
    z = np.eye(around.size + 1, around.size)
    scales = np.median(states[:, proposal.positions if proposal.scales else []], axis=0)
    *ends, middle = around.states(np.tile(scales, (len(z), 1)), z)[0][:, :size]
    gaps = (ends - middle) * 0.8**0.5, (states[:, :size] - middle) * (0.2 / PILOT) ** 0.5
    root = DenseGaussian.from_gaps(middle, np.vstack(gaps)).root
    curvature = likelihood_expansion(rows, middle.copy())[2] * model.rows.count / rows.count
    shares, axes = np.linalg.eigh(root.T @ curvature @ root)
    shares = np.clip(shares, 1e-12, 1)
    return DenseGaussian.from_gaps(
        middle, (root @ axes / np.fmin(shares**0.5, 10 * shares) ** 0.5).T
    )
