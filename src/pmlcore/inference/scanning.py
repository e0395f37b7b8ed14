"""The posterior of a partitioned table, from a few scans.

Independence proposals are known in advance, so one scan scores them all. Their weights tell
whether they fit, how to move them if they do not, and what the evidence is.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from pmlcore import progress
from pmlcore.diagnostics import efficiency, pareto_smooth
from pmlcore.errors import ConvergenceError
from pmlcore.inference.gaussian.dense import DenseGaussian, cubature, improve
from pmlcore.inference.independence import Independence
from pmlcore.inference.mode import ROUGH, Mode, find_mode, from_sample, newton_step
from pmlcore.inference.multilevel import sample_terms, with_statistics
from pmlcore.inference.proposals import Proposal
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import sample
from pmlcore.inference.scanned_smooths import approximate_by_scans
from pmlcore.inference.subsampling import Subsampling, cheap_estimator
from pmlcore.inference.unbounded import Unbounded
from pmlcore.model import Model

# From within this squared distance in sds, Newton's last step needs no scan to confirm it.
NEAR = 0.1
# Proposals that are this efficient on the sample need no refining on the table.
GOOD_ENOUGH = 0.8
REFINEMENTS, ADAPTATIONS = 2, 3
LEAST_WEIGHTS = 200  # for the evidence's error to be known

ADVICE = (
    "The posterior is too far from Gaussian for the proposals that a partitioned table allows. "
    "Merge rare levels, drop terms or tighten the prior, or fit a sample of the rows in memory."
)


def sample_by_scans(model: Model, settings: Settings) -> Result:
    rng, tried = settings.generator(), list[Independence]()
    generators = rng.spawn(settings.chains)

    def attempt(proposal: Proposal) -> Independence:
        """It subsamples the rows where that pays, until a bound has failed."""
        is_sound = all(last.estimator.check().passed for last in tried if type(last) is Subsampling)
        if is_sound and (estimator := cheap_estimator(model, proposal, rng)):
            tried.append(Subsampling(model, proposal, generators, estimator=estimator))
        else:
            tried.append(Independence(model, proposal, generators))
        return tried[-1]

    def ladder(proposal: Proposal) -> Iterator[Independence]:
        """Each sampler learns from the last one's weights."""
        for _ in range(1 + ADAPTATIONS):
            yield (sampler := attempt(proposal))
            proposal = _reweighted(sampler)

    def around_mode() -> Iterator[Independence]:
        """The weights show whether the sample's guess at the mode was as good as it seemed."""
        guess = from_sample(model)
        if guess and guess.error < NEAR and not model.flat:
            yield attempt(Proposal(_around(model, guess.mode, rng)))
        mode = find_mode(model, NEAR, guess.mode.point if guess else None)
        yield from ladder(Proposal(_around(model, mode, rng)))

    if model.is_regression:
        result = sample(model, around_mode(), settings, ADVICE)
    elif model.rows.source.is_whole:
        return sample_terms(model.sampled(), settings)
    else:
        gaussian = approximate_by_scans(model, rng)
        result = with_statistics(
            gaussian, sample(model, ladder(Proposal.of(gaussian)), settings, ADVICE)
        )
    log_weights = tried[-1].log_weights
    if result.failures or not model.proper or len(log_weights) < LEAST_WEIGHTS:
        return result
    evidence = {
        "log_evidence": float(logsumexp(log_weights) - math.log(len(log_weights))),
        "log_evidence_se": math.sqrt(max(1 / efficiency(log_weights) - 1, 0) / len(log_weights)),
    }
    return replace(result, statistics=result.statistics | evidence)


def _around(model: Model, mode: Mode, rng: np.random.Generator) -> DenseGaussian:
    around = replace(mode.laplace(), mean=mode.point + newton_step(mode.expansion)[0])
    if not _is_nearly_gaussian(model.sampled(), mode.point, rng):
        progress.stage("Refining the proposals")
        z = cubature(model.size, max(1, 32 // model.size), rng)
        for _ in range(REFINEMENTS):
            around, change = improve(model, around, z, rate=0.7)
            if change < 0.01 * model.size:
                break
    return around


def _is_nearly_gaussian(sampled: Model, start: np.ndarray, rng: np.random.Generator) -> bool:
    """The sample holds rare levels and events whole, so its posterior is skewed where they skew."""
    with suppress(Unbounded, ConvergenceError):
        proposal = Proposal(find_mode(sampled, ROUGH, start).laplace())
        return proposal.efficiency(sampled, rng) >= GOOD_ENOUGH
    return False


def _reweighted(sampler: Independence) -> Proposal:
    """A proposal with heavier tails, moved towards the last ones as they are weighted."""
    proposal, points = replace(sampler.proposal, heavy=True), sampler.proposed
    weights = softmax(pareto_smooth(sampler.log_weights)[0])
    if isinstance(around := proposal.around, DenseGaussian):
        return replace(proposal, around=around.reweighted(around.whiten(points), weights))
    return proposal.matched(points, weights)
