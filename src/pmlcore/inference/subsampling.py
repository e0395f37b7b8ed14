"""Samplers for a tall table, which weigh each state by an estimate from a few of the rows.

The estimate of the likelihood is unbiased, and a state keeps the weight that it was given. So the
draws are those of the exact posterior (Andrieu and Roberts 2009).
"""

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
from pmlcore.model import Model

LEAST_ROWS = 4000  # Below this the set-up costs as much as it saves.
MOST_SHARE = 0.5  # of the cost of evaluating all rows
ROWS_FOR_SHARE = 1024


def cheap_estimator(
    model: Model, proposal: Proposal, rng: np.random.Generator
) -> PoissonEstimator | None:
    """One for states like the proposal's, if the rows' bounds show that it saves much."""
    if model.indexed or model.rows.count < LEAST_ROWS:
        return None
    around = _dense_gaussian(proposal, model.index.parameters.stop, rng)
    envelope = Envelope.of(model, around, proposal.draw(rng, PILOT)[0])
    is_cheap = envelope.share(model.rows.typical(ROWS_FOR_SHARE)) <= MOST_SHARE
    return PoissonEstimator(model, envelope, rng) if is_cheap else None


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
    """Chains on the estimator's `surrogate`, resampled by what that leaves out.

    The weights are all but even, since the rows that skew the posterior are in the surrogate
    (Vihola, Helske and Franks 2020).
    """

    chains: Sampler
    surrogate: Model
    estimator: PoissonEstimator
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
        logs = self.estimator.log_posterior(states) - self.surrogate.log_posterior(states)
        self.log_weights = logs
        for chain, weights in zip(points, logs.reshape(len(points), -1), strict=True):
            chain[:] = chain[np.sort(resample(weights, draws, self.estimator.rng))]
        return Draws(points)

    def checks(self) -> list[Check]:
        return [*self.chains.checks(), weights_check(self.log_weights), self.estimator.check()]


def _dense_gaussian(proposal: Proposal, size: int, rng: np.random.Generator) -> DenseGaussian:
    """One like the proposal, over the first positions of a state.

    A few draws show how unknown scales widen it. The Gaussian at their median gives it full rank.
    """
    if isinstance(around := proposal.around, DenseGaussian):
        return around
    states = proposal.draw(rng, PILOT)[0]
    z = np.eye(around.size + 1, around.size)
    scales = np.median(states[:, proposal.positions if proposal.scales else []], axis=0)
    *ends, middle = around.states(np.tile(scales, (len(z), 1)), z)[0][:, :size]
    gaps = np.vstack(
        [(ends - middle) * 0.8**0.5, (states[:, :size] - middle) * (0.2 / PILOT) ** 0.5]
    )
    return DenseGaussian.from_gaps(middle, gaps)
