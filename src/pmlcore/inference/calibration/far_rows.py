"""Far responses in a multilevel model: outliers, or the usual rows of a far group or peak."""

from dataclasses import replace

import numpy as np

from pmlcore.families.working import WorkingLoss
from pmlcore.inference.calibration.multilevel import pilot_of
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate
from pmlcore.model import Model
from pmlcore.model.outliers import pull_in
from pmlcore.model.row_blocks import as_blocks

# In spreads. It is generous, since the residuals of small groups are too small at the mode.
FAR = 30.0
LOSS_SLACK = 3.0


def pull_in_far_rows(
    gaussian: ArrowGaussian, family: WorkingLoss, rng: np.random.Generator
) -> tuple[ArrowGaussian, float]:
    """Refit with extreme responses pulled in, and give the mean loss that this took away.

    The rows' weights make up for a sigma that outliers inflate tenfold, not a thousandfold.
    """
    model = gaussian.model
    pilot, counts = pilot_of(model), model.likelihood.frequencies()
    offset = model.likelihood.linear_predictor(np.zeros(model.likelihood.x.shape[1]))

    def predictor(found: ArrowGaussian) -> np.ndarray:
        return found.model.linear_predictor(found.centre) - offset

    def refit(y: np.ndarray) -> ArrowGaussian:
        sigma = family.mean_loss(y - np.median(y), counts)
        return approximate(_with_responses(model, y + offset, sigma), rng)

    # Where outliers have set the scales, the effects are noise, and the fixed terms fit better.
    guesses = predictor(gaussian), pilot.rough_quantile(family.level)
    eta = min(guesses, key=lambda eta: np.median(np.abs(pilot.y - eta)))
    residuals = pilot.y - eta
    reach = FAR * pilot.spreads(residuals)
    near = residuals.clip(-reach, reach)
    if family.mean_loss(residuals, counts) <= LOSS_SLACK * family.mean_loss(near, counts):
        return gaussian, 0.0
    pulled, _ = pull_in(pilot, eta, lambda y: predictor(refit(y)), FAR)
    return refit(pulled), family.mean_loss(pilot.y - pulled, counts)


def _with_responses(model: Model, y: np.ndarray, sigma: float) -> Model:
    def on_y(model: Model) -> Model:
        start = model.start.copy()
        start[model.index.sigma] = np.log(sigma)
        return replace(model.on(replace(model.likelihood, y=as_blocks(y))), start=start)

    return replace(on_y(model), without_terms=on_y(model.regression), near_mode=False)
