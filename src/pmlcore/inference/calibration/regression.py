"""Draws from a working likelihood's posterior, given the centre and spread of its estimate."""

from dataclasses import replace

import numpy as np

from pmlcore.inference.calibration.sandwich import expected_expansion, score_covariance, stretch
from pmlcore.inference.closed import draws_from
from pmlcore.inference.mode import Mode, find_mode
from pmlcore.inference.result import Result, Settings
from pmlcore.model import Model


def quantile_calibrated(model: Model, result: Result, settings: Settings) -> Result:
    if not (form := result.closed_form):
        points = _corrected_points(model, model.unconstrain(result.values))
        return result.stretched(model.constrain(points), model.layout.listed)
    mean, root = (
        model.unconstrain(model.layout.constrain(form.location)),
        model.steps(form.root.T).T,
    )
    form = replace(form, root=model.directions((stretch(model, mean, root @ root.T) @ root).T).T)
    return replace(result, values=draws_from(form, model, settings), closed_form=form)


def _corrected_points(model: Model, points: np.ndarray) -> np.ndarray:
    """Draws (chain, draw, coordinate), stretched about their mean."""
    centre = mean = points.mean(axis=(0, 1))
    steps = (points - mean).reshape(-1, model.size)
    covariance, theta = steps.T @ steps / len(steps), model.index.coefficients
    if model.prior.hierarchical:
        return mean + (points - mean) @ stretch(model, mean, covariance).T
    if biased := _is_biased(model, mean):
        mode = find_mode(model)
        centre = np.append(mode.point[theta], mean[model.index.parameters])
    else:
        mode = Mode(mean, expected_expansion(model, mean))
    # In a far tail the draws span a row or two, whose gaps may be small by chance.
    expected = np.linalg.inv(mode.expansion.curvature[theta, theta])
    matrix = stretch(model, mean, covariance, expected, only_wider=not biased)
    return centre + (points - mean) @ matrix.T


def _is_biased(model: Model, mean: np.ndarray) -> bool:
    """Whether the score statistic puts the mean well away from the mode, given the loss's steps.

    One sigma sets the posterior's width in all rows. Where responses tie, or spread far less than
    in other rows, that width takes in the skew of the loss.
    """
    size = model.coefficients
    score = model.gradients(mean[None])[0, model.index.coefficients]
    variance = score_covariance(model, mean) + np.diag(model.prior_precision(mean))
    return (
        score @ np.linalg.solve(variance, score)
        > 1 + 4 * size * (size / model.rows.observations) ** 0.5
    )
