"""Closed forms of the linear model: the conjugate posterior, and least squares."""

import math

import numpy as np

from pmlcore.errors import ModelError
from pmlcore.inference.result import ClosedForm, Result, Settings
from pmlcore.model import Model


def exact_obstacle(model: Model) -> str | None:
    prior = model.prior
    if model.multilevel:
        return "the sds of smooths and group effects have no conjugate prior"
    if model.linear is None or model.parameter_prior.sigma is None:
        return f"{model.family.at_fault(model.family.base.linear)} has no conjugate prior"
    if not (
        (prior.noise_scaled or prior.flat) and model.parameter_prior.sigma.scale_form().conjugate
    ):
        return "the prior is not conjugate, as NormalInverseGamma, ZellnerG and Jeffreys are"
    return None


def require_proper_sigma(model: Model) -> None:
    """Refuse a linear regression whose posterior for sigma piles up at zero or at infinity."""
    if not (model.linear and model.parameter_prior.sigma):
        return
    form, rows = model.parameter_prior.sigma.scale_form(), model.rows.observations
    if form.growth >= rows - np.count_nonzero(model.prior.root == 0):
        raise ModelError(
            f"{rows} rows leave too few beside the {model.coefficients} coefficients to "
            "estimate sigma. Use fewer terms, or give `scale_prior` a proper prior."
        )
    if form.inner == 0 and model.linear.exact_fit:
        raise ModelError(
            "The predictors reproduce the response exactly, so there is no noise to estimate. "
            "Check whether one of them is computed from the response. If not, "
            'method="mle" gives the coefficients.'
        )


def exact(model: Model, settings: Settings) -> Result:
    form, log_evidence = conjugate_posterior(model)
    statistics = {"log_evidence": log_evidence} if model.proper else {}
    return Result(
        "exact", draws_from(form, model, settings), closed_form=form, statistics=statistics
    )


def conjugate_posterior(model: Model) -> tuple[ClosedForm, float]:
    """The normal-inverse-gamma posterior, and the log evidence if the prior is proper.

    The model's origin is the posterior mean already. With no prior at all, this is the sampling
    distribution of least squares.
    """
    linear, prior = model.linear, model.prior
    assert linear is not None and model.parameter_prior.sigma is not None
    scale = model.parameter_prior.sigma.scale_form()
    precision = linear.curvature + prior.root**2
    df = model.rows.observations - np.count_nonzero(prior.root == 0) - scale.power
    squares = linear.squares + prior.target @ prior.target + 2 * scale.inner
    sigma = math.sqrt(squares / df)

    root = model.coordinates.basis * (sigma / np.sqrt(precision))
    location = np.append(model.coordinates.origin, math.log(sigma))
    log_evidence = (
        scale.constant
        + prior.log_determinant
        - np.log(precision).sum() / 2
        - model.rows.observations * math.log(2 * math.pi) / 2
        + math.lgamma(df / 2)
        - df * math.log(squares / 2) / 2
        - math.log(2)
    )
    return ClosedForm(location, np.vstack([root, np.zeros(len(root))]), df), float(log_evidence)


def draws_from(form: ClosedForm, model: Model, settings: Settings) -> np.ndarray:
    return model.layout.constrain(
        form.sample(settings.generator(), settings.shape, model.layout.sigma)
    )
