"""What the evidence, leave-one-out and sensitivity start from: draws of the exact posterior."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.families import WorkingLikelihood
from pmlcore.inference import Result, Settings, infer
from pmlcore.model import Model
from pmlcore.model.groups import GroupedModel

if TYPE_CHECKING:
    from pmlcore.fitted.fit import Fit

R = TypeVar("R")


def once_per_fit(work: Callable[..., R]) -> Callable[..., R]:
    """Remember the answer for as long as the fit, which is the first argument, lives."""
    answers: WeakKeyDictionary[Fit, R] = WeakKeyDictionary()

    @wraps(work)
    def remembering(fit: Fit, *rest: object) -> R:
        if fit not in answers:
            answers[fit] = work(fit, *rest)
        return answers[fit]

    return remembering


def bayesian_model(fit: Fit, purpose: str, otherwise: str = "") -> Model | GroupedModel:
    """The fit's model, unless its method used no prior. `otherwise` is what serves that method."""
    if isinstance(fit.family, WorkingLikelihood):
        raise ModelError(
            f"This fit claims only one quantile of the response, and {purpose} needs all of its "
            f"distribution. Use pml.cross_validate with losses.Pinball({fit.family.level:g})."
        )
    if not fit.specification.uses_prior:
        raise ModelError(
            f"A fit by method={fit.specification.method!r} has no prior, and {purpose} needs one. "
            f'Fit with method="auto"{otherwise and ", or " + otherwise}.'
        )
    return fit.model(purpose)


def model_and_prior(fit: Fit, purpose: str, otherwise: str = "") -> Model | GroupedModel:
    """The `bayesian_model`, for a purpose that needs the very prior behind the draws."""
    if fit.specification.widths is None:
        raise ModelError(
            f"An earlier pmlcore widened this fit's prior in a way that it did not save, and "
            f"{purpose} needs that prior. Fit the model again."
        )
    return bayesian_model(fit, purpose, otherwise)


def fixed_part(model: Model | GroupedModel) -> Model:
    return model.fixed if isinstance(model, GroupedModel) else model


def describe_prior(model: Model | GroupedModel) -> str:
    prior = fixed_part(model).prior
    on_sigma = f"; sigma: {prior.scale_prior}" if prior.scale_prior else ""
    on_groups = f"; {model.description}" if isinstance(model, GroupedModel) else ""
    return f"{prior.description}{on_sigma}{on_groups}"


def is_proper(model: Model | GroupedModel) -> bool:
    if isinstance(model, GroupedModel):
        return model.fixed.prior.proper and model.sd_prior.scale_form().proper
    return model.prior.proper


def sample_prior(model: Model | GroupedModel, rng: np.random.Generator, count: int) -> np.ndarray:
    """Points, as (draw, coordinate)."""
    if isinstance(model, GroupedModel):
        return model.sample_prior(rng, count)
    return model.prior.sample(rng, count)


def require_proper(model: Model | GroupedModel, purpose: str) -> None:
    if not is_proper(model):
        raise ModelError(
            f"The prior ({describe_prior(model)}) is improper, so {purpose} is not "
            "defined. Use the default prior, or another proper one such as Normal(mean, sd)."
        )


def posterior_values(fit: Fit, model: Model | GroupedModel) -> np.ndarray:
    """(chain, draw, parameter)."""
    return posterior_result(fit, model).values


@once_per_fit
def posterior_result(fit: Fit, model: Model | GroupedModel) -> Result:
    """If the fit only approximated the posterior, it is sampled now."""
    if fit.specification.is_exact:
        return fit.result
    result = infer(model, "auto", Settings(fit.seed))
    if result.failures:
        raise ConvergenceError(
            f"A fit by method={fit.method!r} has no draws of the exact posterior, and sampling it "
            f"failed the checks. {result.advice}"
        )
    return result


def own_stream(fit: Fit, name: str) -> np.random.Generator:
    """Random numbers that follow from the fit's seed, and are independent of its draws."""
    return np.random.default_rng(np.random.SeedSequence(fit.seed, spawn_key=tuple(name.encode())))
