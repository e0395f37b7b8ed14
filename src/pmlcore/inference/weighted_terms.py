"""The samplers for several terms that draw from their Gaussian approximation, and weigh the draws.

They subsample the rows where that pays.
"""

from collections.abc import Iterator

import numpy as np

from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.independence import Independence
from pmlcore.inference.proposals import Proposal, even_proposal, evened, refitted
from pmlcore.inference.sampling import Sampler
from pmlcore.inference.subsampling import Reweighted, Subsampling, cheap_estimator
from pmlcore.inference.sweeps import Sweeps
from pmlcore.inference.tall_smooths import is_tall

WARM_UP = 10, 20, 40


def weighted_samplers(
    gaussian: ArrowGaussian, generators: list[np.random.Generator], rng: np.random.Generator
) -> Iterator[Sampler]:
    model = gaussian.model
    if is_tall(model):
        yield from _for_tall_table(gaussian, generators, rng)
    if not (proposal := even_proposal(gaussian, rng)):
        return
    if estimator := cheap_estimator(model, proposal, rng):
        yield Subsampling(model, proposal, generators, estimator=estimator)
    if not (estimator and estimator.check().passed):
        yield Independence(model, proposal, generators)


def _for_tall_table(
    gaussian: ArrowGaussian, generators: list[np.random.Generator], rng: np.random.Generator
) -> Iterator[Sampler]:
    """Where no proposal follows the scales' tails, chains do, and they visit no rows."""
    model, first = gaussian.model, Proposal.of(gaussian)
    if not (estimator := cheap_estimator(model, first, rng)):
        return
    if proposal := evened(first, estimator.surrogate(), rng):
        yield Subsampling(model, proposal, generators, estimator=estimator)
    if estimator.check().passed:
        gaussian = refitted(gaussian, rng)
        quadratic = _Quadratic(model, gaussian.parts, gaussian.centre)
        chains = Sweeps(quadratic, generators).warm_up(WARM_UP)
        yield Reweighted(chains, quadratic.log_density, estimator)


class _Quadratic(ArrowGaussian):
    """An approximation that its chains take for the posterior."""

    @property
    def is_exact(self) -> bool:
        return True

    def log_density(self, states: np.ndarray) -> np.ndarray:
        z, narrowness = self.scores(states)
        marginals = self.conditional().marginals(states.take(self.blocks[0].scales, axis=1))
        return marginals + narrowness - np.vecdot(z, z) / 2
