"""Normalizing constants by bridge sampling (Meng and Wong 1996).

A bridge joins the posterior's draws to those of a known density. Unlike importance sampling it
has a finite variance whichever tail is the heavier, and a mode that the proposal misses shows in
its error.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp

from pmlcore.diagnostics import diagnose_chains
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.blocks import joint_block, partition
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.proposals import CELLS, Proposal
from pmlcore.model import Model

# Beyond this the two samples hardly overlap, and the error itself is understated.
MAX_ERROR = 0.25
MIN_DRAWS = 50  # in a chain
STATES_FOR_FITTING = 100
LEAST_STATES = 25  # that show whether the posterior is Gaussian


@dataclass(frozen=True)
class Evidence:
    """The logarithm of a normalizing constant, and its Monte Carlo standard error."""

    estimate: float
    se: float

    def __repr__(self) -> str:
        return f"Evidence(estimate={self.estimate:.3f}, se={self.se:.2g})"

    @property
    def reliable(self) -> bool:
        return self.se <= MAX_ERROR


UNKNOWN = Evidence(math.nan, math.inf)


def integrate(model: Model, draws: Draws, rng: np.random.Generator) -> Evidence:
    """The log integral of likelihood times prior.

    The proposal is fitted to the first half of each chain and bridged to the second, since using
    the same draws for both biases the estimate downwards.
    """
    early, late = np.array_split(draws.kept, 2, axis=1)
    if draws.kept.shape[1] < MIN_DRAWS:
        return UNKNOWN
    try:
        proposals = _proposals(model, draws, early.ravel())
    except np.linalg.LinAlgError:  # The chains have not moved in every direction.
        return UNKNOWN
    if not proposals:
        return UNKNOWN
    heights, densities = [], []
    for numbers in np.array_split(late.ravel(), -(-late.size * model.index.size // CELLS)):
        states = draws.states(model, numbers)
        heights.append(model.log_posterior(states))
        densities.append([proposal.log_density(states) for proposal in proposals])
    gaussian, some = proposals[-1].around, draws.states(model, late[0, :LEAST_STATES])
    if not proposals[-1].scales:
        z, narrowness = gaussian.scores(some)
        ratios = model.log_posterior(some) - narrowness + np.vecdot(z, z) / 2
        if np.ptp(ratios) < 1e-6:  # The posterior is that Gaussian, as when the noise is known.
            return Evidence(float(ratios.mean() + gaussian.size * math.log(2 * math.pi) / 2), 0.0)
    best = np.hstack(densities).mean(axis=1).argmax()
    ours = np.concatenate(heights) - np.hstack(densities)[best]
    return bridge(
        ours.reshape(late.shape), proposals[best].log_weights(model, rng, late.size)[1][None]
    )


def _proposals(model: Model, draws: Draws, numbers: np.ndarray) -> list[Proposal]:
    """Candidate proposals for the bridge, fitted to some of the draws."""
    if model.is_regression:
        enough = len(numbers) >= 2 * model.size
        return (
            list(map(Proposal, _gaussians(model, draws.states(model, numbers)))) if enough else []
        )
    blocks = partition(model) if model.groups else [joint_block(model, model.terms, True)]
    if len(blocks) > 1:
        return []
    few = draws.states(model, numbers[:: -(-len(numbers) // STATES_FOR_FITTING)])
    proposal = Proposal.of(ArrowGaussian.around(model, blocks, few))
    points = draws.points[:, :: draws.every].reshape(-1, model.size)[numbers]
    return [proposal.matched(points, np.full(len(points), 1 / len(points)))]


def bridge(upper: np.ndarray, lower: np.ndarray) -> Evidence:
    """log(Z1 / Z0), given log(q1 / q0) at draws (chain, draw) from q1 and at draws from q0.

    The optimal bridge is the intercept of a logistic regression that tells the two samples apart.
    Its error is that of Fruehwirth-Schnatter (2004), which allows for autocorrelation.
    """
    from scipy.optimize import brentq

    def strays(odds: float) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's log probability of belonging to the other sample."""
        return log_expit(odds - upper), log_expit(lower - odds)

    def imbalance(odds: float) -> float:
        return np.subtract(*map(logsumexp, strays(odds)))

    if not (np.isfinite(upper).all() and np.isfinite(lower.max())):
        return UNKNOWN
    ends = min(upper.min(), lower.max()) - 50, max(upper.max(), lower.max()) + 50
    odds = brentq(imbalance, *ends, xtol=1e-8)
    variance = sum(map(_relative_variance, strays(odds)))
    # A few heavy terms hide their own variance, but the expected count of strays bounds it.
    overlap = logsumexp(strays(odds)[0])
    if overlap < -2 * math.log(MAX_ERROR):
        return UNKNOWN
    return Evidence(odds + math.log(upper.size / lower.size), math.sqrt(variance))


def _relative_variance(logs: np.ndarray) -> float:
    """The squared relative error of the mean of exp(logs), for chains (chain, draw)."""
    terms = np.exp(logs - logs.max())
    if np.ptp(terms) < 1e-9:
        return 0.0
    error = diagnose_chains(terms[..., None])["mcse"][0]
    return float(np.nan_to_num(error / terms.mean(), nan=np.inf)) ** 2


def _gaussians(model: Model, points: np.ndarray) -> list[DenseGaussian]:
    """A Gaussian with the points' moments, and one that also matches the gradients there.

    The second's precision is the geometric mean of the points' precision and the gradients'
    covariance. For a Gaussian posterior that is exact, where moments alone lose size^2 / 4n nats.
    """
    moments = DenseGaussian.from_points(points)
    few = points[:: max(1, len(points) // (200 + 8 * model.size))]
    z, gradients = moments.whiten(few), model.gradients(np.ascontiguousarray(few)) @ moments.root
    if not np.isfinite(gradients).all():
        return [moments]
    spread = np.linalg.cholesky(np.atleast_2d(np.cov(z.T)))
    scales, axes = np.linalg.eigh(np.atleast_2d(np.cov((gradients @ spread).T)))
    if scales[0] < 1e-9:
        return [moments]
    axes = np.linalg.solve(spread.T, axes)
    precision = (axes * np.sqrt(scales)) @ axes.T
    shift = z.mean(axis=0) + np.linalg.solve(precision, gradients.mean(axis=0))
    return [moments, moments.refined(shift, precision)]
