"""Independent proposals under a ridge prior whose scale is learned.

With many rows the coefficients are nearly Gaussian given that scale, as a smooth's are.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.inference.gaussian.arrow import approximate
from pmlcore.inference.independence import Independence
from pmlcore.inference.proposals import Proposal, even_proposal
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import Sampler, sample
from pmlcore.inference.subsampling import Subsampling, cheap_estimator
from pmlcore.model import Model

LEAST_ROWS, ROWS_PER_PARAMETER = 1000, 10
LINEAR_SIZE = 40  # A smaller linear model's Gibbs steps are cheaper.


def sample_tall_ridge(model: Model, settings: Settings) -> Result | None:
    """Sample a tall ridge regression. Give None for another model, or if the checks fail."""
    shrinkage, rows = model.prior.shrinkage, model.rows.observations
    if not (shrinkage and shrinkage.normal) or model.family.working:
        return None
    if rows < max(LEAST_ROWS, ROWS_PER_PARAMETER * model.size):
        return None
    if model.linear and model.size < LINEAR_SIZE:
        return None
    rng = settings.generator()
    generators = rng.spawn(settings.chains)
    with suppress(ModelError, ConvergenceError, np.linalg.LinAlgError):
        if proposal := even_proposal(approximate(model, rng), rng):
            result = sample(model, _ladder(model, proposal, rng, generators), settings, "")
            return None if result.failures else result
    return None


def _ladder(
    model: Model,
    proposal: Proposal,
    rng: np.random.Generator,
    generators: list[np.random.Generator],
) -> Iterator[Sampler]:
    if not model.linear and (estimator := cheap_estimator(model, proposal, rng)):
        yield Subsampling(model, proposal, generators, estimator=estimator)
    yield Independence(model, proposal, generators)
    yield Independence(model, replace(proposal, heavy=True), generators)
