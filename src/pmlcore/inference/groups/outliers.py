"""Far responses in a model with groups: they may be outliers, or a far group's usual rows."""

from dataclasses import replace

import numpy as np

from pmlcore.families import WorkingLikelihood
from pmlcore.inference.groups.stand_in import StandIn, climb
from pmlcore.inference.groups.surrogate import row_weights
from pmlcore.model.groups import GroupedModel
from pmlcore.model.outliers import pull_in
from pmlcore.model.pilot import Pilot
from pmlcore.model.row_blocks import as_blocks

# In spreads. It is generous, since the residuals of small groups are too small at the mode.
FAR = 30.0
LOSS_SLACK = 3.0


def pull_in_far_rows(
    stand_in: StandIn, family: WorkingLikelihood, rng: np.random.Generator
) -> tuple[StandIn, float]:
    """The rows' weights make up for a sigma that outliers inflate tenfold, not a thousandfold."""
    model = stand_in.model
    pilot, counts = Pilot.of(model.rows), row_weights(model)
    offset = model.rows.linear_predictor(np.zeros(model.rows.x.shape[1]))

    def predictor(found: StandIn) -> np.ndarray:
        return found.model.likelihood().row_scores(found.centre)[0] - offset

    def refit(y: np.ndarray) -> StandIn:
        sigma = family.mean_loss(y - np.median(y), counts)
        return climb(_with_responses(model, y + offset, sigma), rng)

    # Where outliers have set the scales, the effects are noise, and the fixed terms fit better.
    guesses = predictor(stand_in), pilot.rough_quantile(family.level)
    eta = min(guesses, key=lambda eta: np.median(np.abs(pilot.y - eta)))
    residuals = pilot.y - eta
    reach = FAR * pilot.spreads(residuals)
    near = residuals.clip(-reach, reach)
    if family.mean_loss(residuals, counts) <= LOSS_SLACK * family.mean_loss(near, counts):
        return stand_in, 0.0
    pulled, _ = pull_in(pilot, eta, lambda y: predictor(refit(y)), FAR)
    return refit(pulled), family.mean_loss(pilot.y - pulled, counts)


def _with_responses(model: GroupedModel, y: np.ndarray, sigma: float) -> GroupedModel:
    rows, start = replace(model.rows, y=as_blocks(y)), model.fixed.start.copy()
    start[len(model.fixed.prior.root)] = np.log(sigma)
    fixed = replace(model.fixed, likelihood=rows, observed=lambda: rows, start=start)
    return replace(model, fixed=fixed, rows=rows)
