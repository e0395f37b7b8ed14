"""Keep a search away from the spikes of a spread that has terms, as REML does.

Where the mean can pass through a row, the joint density rises for ever as that row's spread
shrinks, though the posterior has next to no mass there. Integrating the mean's coefficients out
takes that gain back: each row's score in its log precision loses half of its leverage.
"""

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.model import Expansion, Model
from pmlcore.model.row_blocks import as_blocks

MOST_ROWS = 20_000  # in a regression whose leverages are worth a look
LEAST_PRECISION, WIDEST = 1e-10, 30.0  # of the prior, and a log weight's distance from zero


def precision_rates(model: Model) -> np.ndarray:
    """How fast each linear predictor raises the logarithm of a row's precision."""
    return np.array([own.spike / own.unit for own in model.predictors])


def leverage_tilt(model: Model, leverages: np.ndarray) -> np.ndarray:
    """What the rows' leverages add to the gradient at a state."""
    by_row = as_blocks(np.outer(leverages, -precision_rates(model) / 2))
    return model.likelihood.density().transposed_times(by_row, model.index.size)


def restricted_expansion(model: Model, point: np.ndarray) -> Expansion:
    """A regression's expansion, less half the log determinant of the mean's precision matrix.

    That takes the rows' weights to depend on their spreads alone.
    """
    here, rates, rows = model.expansion(point), precision_rates(model), model.likelihood
    if not rates.any() or model.flat or rows.count > MOST_ROWS:
        return here
    centres = np.array([own.null_model.centre for own in model.predictors])
    logs = (rates @ (model.linear_predictors(point) - centres[:, None])).clip(-WIDEST, WIDEST)
    has_say = rows.density().derivatives(model.start)[2] != 0
    weights = has_say * rows.frequencies() * model.null_model.information * np.exp(logs)
    X, own = rows.dense(), model.predictors[0].columns
    scaled, prior = X[:, own] * np.sqrt(weights)[:, None], model.prior_precision(point)[own]
    root = np.linalg.qr(np.vstack([scaled, np.diag(prior + LEAST_PRECISION) ** 0.5]), mode="r")
    leverages = np.sum(solve_triangular(root, scaled.T, trans="T", check_finite=False) ** 2, axis=0)
    Z, curvature = X * rates[[*rows.owners]], here.curvature.copy()
    curvature[model.index.dense, model.index.dense] += (Z.T * leverages * (1 - leverages)) @ Z / 2
    value = here.value - np.log(np.abs(np.diag(root))).sum()
    return Expansion(value, here.gradient + leverage_tilt(model, leverages), curvature)
