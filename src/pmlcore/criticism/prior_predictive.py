"""What the prior expects of the training rows' responses, before it has seen them."""

from dataclasses import replace

import numpy as np

from pmlcore.criticism.exact import model_and_prior, require_full_likelihood
from pmlcore.errors import ModelError
from pmlcore.inference import Result
from pmlcore.inference.result import require_whole
from pmlcore.memory import memory_bytes
from pmlcore.model import Model
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.draws import CELLS, PosteriorDraws

PURPOSE = "the prior predictive distribution"


def prior_predictive(
    fit: Posterior, draws: int, seed: int | None, chosen: np.ndarray | slice = slice(None)
) -> np.ndarray:
    require_whole("draws", draws, 1)
    if seed is not None:
        require_whole("seed", seed, 0)
    rng = own_stream(fit, "prior predictive") if seed is None else np.random.default_rng(seed)
    require_full_likelihood(fit, PURPOSE, 'Try the prior with family="weibull".')
    with serial_blas():
        model = model_and_prior(fit, PURPOSE)
        model.require_proper(PURPOSE)
        inputs = fit.kept_columns(fit.training_rows(PURPOSE).inputs[chosen])
        if draws > (most := memory_bytes() // (16 * (len(inputs) + model.index.size))):
            raise ModelError(
                f"{draws:,} draws of {len(inputs):,} rows would not fit in memory. "
                f"Set `draws` to at most {most:,}."
            )
        result = _prior_result(model, draws, rng)
        prior = PosteriorDraws(replace(fit, result=result), plug_in=False)
        outcomes, step = np.empty((draws, len(inputs))), max(1, CELLS // draws)
        for start in range(0, len(inputs), step):
            predictive = prior.over_draws(inputs[start : start + step])
            outcomes[:, start : start + step] = predictive.simulate(rng, draws).T
    return outcomes


def _prior_result(model: Model, draws: int, rng: np.random.Generator) -> Result:
    """Every level of every group term gets an effect in each draw of the parameters."""
    roots = model.roots(points := model.sample_prior(rng, draws)[None])
    normals = (rng.standard_normal((draws, *term.coefficients.shape)) for term in model.groups)
    effects = tuple(z @ root.mT for z, root in zip(normals, roots, strict=True))
    return Result("prior", model.constrain(points), effects=effects, roots=roots)
