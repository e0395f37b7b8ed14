"""Where the search starts in a model with several terms: at the fit of its regression."""

import numpy as np

from pmlcore.inference.mode import rough_mode
from pmlcore.inference.student import has_student_sweeps, median_start, student_modes
from pmlcore.model import Model
from pmlcore.model.building import embedded


def first_state(model: Model) -> np.ndarray:
    """The regression's fit, with the other terms at zero and scales that could explain the rest."""
    if model.near_mode:
        return model.start.copy()
    point = _regression_point(model.regression)
    return embedded(point, model, unexplained(model.regression, point))


def unexplained(model: Model, state: np.ndarray) -> float:
    """Sigma, or the size of a large change in the linear predictor if that is less."""
    sigma = np.inf if model.index.sigma is None else np.exp(state[model.index.sigma])
    for k, own in enumerate(model.family.modelled, 1):
        if own.name == "sigma":
            sigma = own.link.constrain(np.median(model.linear_predictors(state)[k]))
    return min(sigma, model.null_model.unit)


def _regression_point(model: Model) -> np.ndarray:
    if shrinkage := model.prior.shrinkage:
        if model.likelihood.count < 2 * model.size or model.linear:
            return model.start
        model = model.with_prior(shrinkage.barely_shrunk())
    if has_student_sweeps(model):
        return modes[0].point if (modes := student_modes(model)) else median_start(model)
    return model.start if model.linear else rough_mode(model.sampled()).point
