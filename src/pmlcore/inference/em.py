"""The mode by EM on the family's latent variables, accelerated by SQUAREM."""

from dataclasses import replace

import numpy as np

from pmlcore import progress
from pmlcore.diagnostics import Check
from pmlcore.inference.empirical_bayes import maximize_evidence
from pmlcore.inference.mode import (
    LONGEST_LOG_STEP,
    Mode,
    newton_step,
    rough_mode,
    starting_point,
)
from pmlcore.inference.optimizing import laplace_result, mode_obstacle
from pmlcore.inference.result import Result, Settings
from pmlcore.model import Expansion, Model

MAX_CYCLES = 2000
TOLERANCE = 1e-4  # the squared distance to the mode, in posterior sds, that still counts as there


def em_obstacle(model: Model) -> str | None:
    if model.multilevel:
        return "its joint mode would put the sds of smooths and group effects at zero"
    if model.prior.hierarchical and (shrinkage := model.prior.shrinkage):
        if model.family.cutpoints or model.family.working:
            return f"maximizing the evidence would misstate the {model.family.name} family's errors"
        return (
            None if shrinkage.normal else f"the evidence under {shrinkage.mixture} has no formula"
        )
    if _latent_weights(model, model.start) is None:
        fault = model.family.at_fault(model.family.base.has_latent_weights)
        return f"{fault} has no latent Gaussian form"
    return mode_obstacle(model)


def em(model: Model, settings: Settings) -> Result:
    if model.prior.hierarchical:
        return maximize_evidence(model, settings)
    if model.flat:
        rough_mode(model)  # EM would crawl after a separated mode for ever.
    point, trace = iterate(model, starting_point(model))
    mode = Mode(point, model.expansion(point))
    result = laplace_result("em", mode, model, settings, {"trace": trace})
    distance = mode.expansion.gradient @ newton_step(mode.expansion)[0]
    if distance < TOLERANCE:
        return result
    check = Check("Optimum", False, f"EM stopped {distance**0.5:.2g} sds short of the mode")
    return replace(result, checks=(check,), advice='method="map" finds it by Newton steps.')


def iterate(model: Model, point: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return the mode, and the log posterior after each cycle.

    A cycle extrapolates from two EM steps (Varadhan and Roland 2008), and keeps the result only if
    it beats them, so the trace never falls.
    """
    progress.stage("Climbing by EM")
    trace = [_height(model, point)]
    for _ in range(MAX_CYCLES):
        first = _step(model, point)
        best = second = _step(model, first)
        change, bend = first - point, second - 2 * first + point
        reach = np.sqrt((change @ change) / (bend @ bend)) if bend.any() else 1.0
        height = _height(model, second)
        while reach > 1.2:
            trial = point + 2 * reach * change + reach**2 * bend
            if _height(model, trial) > trace[-1] - 1:
                trial = _step(model, trial)
                if (higher := _height(model, trial)) >= height:
                    best, height = trial, higher
                    break
            reach = (reach + 1) / 2
        if height < trace[-1]:  # Only rounding is left.
            break
        point = best
        trace.append(height)
        if height == trace[-2]:
            break
    return point, trace


def _step(model: Model, point: np.ndarray) -> np.ndarray:
    """Maximize the expected complete-data log posterior in theta, and then improve the extras.

    By Fisher's identity that expectation has the log posterior's own gradient, and its curvature
    comes from the latent variables' expected weights.
    """
    theta, others = model.index.coefficients, model.index.parameters
    weights = _latent_weights(model, point)
    assert weights is not None
    curvature = model.likelihood.weighted(weights).gram() + np.diag(model.prior_precision(point))
    step = np.zeros_like(point)
    step[theta] = np.linalg.solve(curvature, model.gradients(point[None])[0, theta])
    if model.prior.penalty:  # The guarantee of a rise covers only Gaussian priors.
        step = _shortened(model, point, step)
    point = point + step
    if model.family.parameters:
        value, gradient, curvature = model.expansion(point)
        step[theta] = 0
        step[others], _ = newton_step(Expansion(value, gradient[others], curvature[others, others]))
        point += _shortened(model, point, step)
    return point


def _shortened(model: Model, point: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The best of a step's first few halvings. Far from the mode, Newton's may be huge."""
    steps = np.outer(0.5 ** np.arange(8), step / max(1, np.abs(step).max() / LONGEST_LOG_STEP))
    return steps[model.log_posterior(point + steps).argmax()]


def _latent_weights(model: Model, point: np.ndarray) -> np.ndarray | None:
    rows = model.likelihood
    eta = rows.linear_predictor(point[: rows.x.shape[1]])
    parameters = list(np.exp(point[model.index.parameters]))
    return model.family.latent_weights(rows.response(), eta, parameters)


def _height(model: Model, point: np.ndarray) -> float:
    return float(model.log_posterior(point[None])[0])
