"""Maximum likelihood and the posterior mode, with uncertainty from the curvature."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pmlcore.diagnostics import Check
from pmlcore.inference.closed import conjugate_posterior, draws_from
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.mode import Mode, find_mode, newton_step
from pmlcore.inference.result import ClosedForm, Result, Settings
from pmlcore.model import Expansion, Model
from pmlcore.model.risk_blocks import RiskBlocks

CONVERGED = Check("Optimum", True, "the gradient vanishes at a finite maximum")


def mode_obstacle(model: Model) -> str | None:
    if model.linear and model.rows.observations <= model.coefficients:
        return "there are no more rows than coefficients, so the joint mode has sigma = 0"
    return None


def maximum_likelihood(model: Model, settings: Settings) -> Result:
    """The MLE. A linear model reports the unbiased sigma^2, and Student's intervals."""
    if model.linear:
        if model.rows.observations == model.coefficients:
            return _interpolation(model, settings)
        form, _ = conjugate_posterior(model)
        largest = float(model.log_likelihood(model.start[None])[0])
    elif model.family.linear:
        form, largest = _least_squares(model)
    else:
        point = (mode := find_mode(model)).point
        form, largest = closed_form(model, mode.laplace()), model.log_likelihood(point[None])[0]
    return _optimum("mle", form, model, settings, criteria(model, float(largest)))


def criteria(model: Model, log_likelihood: float) -> dict[str, Any]:
    """AIC and BIC.

    Every listed parameter counts, and as in R a partial likelihood's sample is its events.
    """
    count, rows = len(model.layout.names), model.likelihood
    observations = rows.events if isinstance(rows, RiskBlocks) else model.rows.observations
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * count - 2 * log_likelihood,
        "bic": count * math.log(observations) - 2 * log_likelihood,
    }


def closed_form(model: Model, gaussian: DenseGaussian) -> ClosedForm:
    """A Gaussian over points, as one over the model's reported parameters."""
    location = model.layout.unconstrain(model.constrain(gaussian.mean))
    return ClosedForm(location, model.directions(gaussian.root.T).T)


def _least_squares(model: Model) -> tuple[ClosedForm, float]:
    """Fit a linear model with wide factors. A second Newton step mends the first's rounding."""
    point, theta, sigma = model.start.copy(), model.index.coefficients, model.index.sigma
    for _ in range(2):
        value, gradient, curvature = model.expansion(point)
        point[theta] += newton_step(Expansion(value, gradient[theta], curvature[theta, theta]))[0]
    rows, score = model.rows.observations, model.likelihood.gradients(point[None])[0, sigma]
    df, ratio = (
        rows - model.layout.family_parameters(model.family).start,
        max(1 + score / rows, 1e-30),
    )
    point[sigma] += np.log(ratio) / 2
    largest = float(model.log_likelihood(point[None])[0])
    point[sigma] += np.log(rows / df) / 2
    root = DenseGaussian.from_precision(point[theta], curvature[theta, theta]).root
    root = np.vstack([root * np.sqrt(ratio * rows / df), np.zeros(len(root))])
    return replace(closed_form(model, DenseGaussian(point, root)), df=df), largest


def _interpolation(model: Model, settings: Settings) -> Result:
    """With a coefficient for every row, they are known and their errors are not."""
    location, rows = np.append(model.coordinates.origin, np.nan), model.rows.observations
    form = ClosedForm(location, np.full((model.size, 1), np.nan))
    statistics: dict[str, Any] = {"log_likelihood": math.inf, "aic": -math.inf, "bic": -math.inf}
    statistics["cautions"] = [
        f"{rows} coefficients fit the {rows} rows exactly, so sigma and the standard "
        "errors cannot be estimated. Use fewer terms, or a prior."
    ]
    return _optimum("mle", form, model, settings, statistics)


def posterior_mode(model: Model, settings: Settings) -> Result:
    """The posterior mode in the coefficients and the logarithms of positive parameters."""
    return laplace_result("map", find_mode(model), model, settings, {})


def laplace_result(
    method: str, mode: Mode, model: Model, settings: Settings, statistics: dict[str, Any]
) -> Result:
    return _optimum(method, closed_form(model, mode.laplace()), model, settings, statistics)


def _optimum(
    method: str, form: ClosedForm, model: Model, settings: Settings, statistics: dict[str, Any]
) -> Result:
    return Result(
        method,
        draws_from(form, model, settings),
        estimate=model.layout.constrain(form.location),
        closed_form=form,
        statistics=statistics,
        checks=(CONVERGED,),
    )
