"""The samplers for several terms that draw from an approximation, and then weigh the draws.

They subsample the rows where that pays.
"""

from collections.abc import Iterator

import numpy as np

from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.independence import Independence
from pmlcore.inference.proposals import Proposal, even_proposal, evened
from pmlcore.inference.sampling import Sampler
from pmlcore.inference.subsampling import Reweighted, Subsampling, cheap_estimator, small_surrogate
from pmlcore.inference.sweeps import WARM_UP, Sweeps
from pmlcore.inference.tall_smooths import is_tall


def weighted_samplers(
    gaussian: ArrowGaussian, generators: list[np.random.Generator], rng: np.random.Generator
) -> Iterator[Sampler]:
    """The samplers to try in turn: independent proposals, then sweeps over few of many rows."""
    model, estimator = gaussian.model, None
    if tall := is_tall(model):  # Its posterior may be too near to Gaussian to need a refit.
        estimator = cheap_estimator(model, first := Proposal.of(gaussian), rng)
        if estimator and (proposal := evened(first, estimator.surrogate(), rng)):
            yield Subsampling(model, proposal, generators, estimator=estimator)
    if proposal := even_proposal(gaussian, rng):
        if estimator := estimator or cheap_estimator(model, proposal, rng):
            yield Subsampling(model, proposal, generators, estimator=estimator)
        if not (estimator and estimator.check().passed):
            yield Independence(model, proposal, generators)
    if tall and model.family.has_bounds:
        surrogate = small_surrogate(model, first, rng)
        around = ArrowGaussian.around(surrogate, gaussian.blocks, gaussian.centre[None])
        chains = Sweeps(around, generators).warm_up(WARM_UP)
        if estimator and estimator.check().passed:
            yield Reweighted(chains, surrogate.log_posterior, estimator, rng)
        else:
            yield Reweighted(chains, surrogate.log_posterior, model, rng, chains.name)
