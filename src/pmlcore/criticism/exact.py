"""What the evidence, leave-one-out and sensitivity start from: draws of the exact posterior."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.inference import Result, Settings, infer
from pmlcore.inference.draws import Draws
from pmlcore.model import Model
from pmlcore.posterior import Posterior

R = TypeVar("R")


def once_per_fit(work: Callable[..., R]) -> Callable[..., R]:
    """Remember the answer for as long as the fit, which is the first argument, lives."""
    answers: WeakKeyDictionary[Posterior, R] = WeakKeyDictionary()

    @wraps(work)
    def remembering(fit: Posterior, *rest: object) -> R:
        if fit not in answers:
            answers[fit] = work(fit, *rest)
        return answers[fit]

    return remembering


def bayesian_model(fit: Posterior, purpose: str, otherwise: str = "") -> Model:
    """The fit's model, unless its method used no prior. `otherwise` is what serves that method."""
    if loss := fit.family.working:
        raise ModelError(
            f"This fit claims only one quantile of the response, and {purpose} needs all of its "
            f"distribution. Use pml.cross_validate with losses.Pinball({loss.level:g})."
        )
    if not fit.specification.uses_prior:
        raise ModelError(
            f"A fit by method={fit.specification.method!r} has no prior, and {purpose} needs one. "
            f'Fit with method="auto"{otherwise and ", or " + otherwise}.'
        )
    return fit.model(purpose)


def model_and_prior(fit: Posterior, purpose: str, otherwise: str = "") -> Model:
    """The `bayesian_model`, for a purpose that needs the very prior behind the draws."""
    if fit.specification.widths is None:
        raise ModelError(
            f"An earlier pmlcore widened this fit's prior in a way that it did not save, and "
            f"{purpose} needs that prior. Fit the model again."
        )
    return bayesian_model(fit, purpose, otherwise)


def require_full_likelihood(fit: Posterior, purpose: str, otherwise: str) -> None:
    if fit.family.has_baseline:
        raise ModelError(
            f"A cox model has no prior on its baseline hazard, and {purpose} needs one. {otherwise}"
        )


def require_observed(fit: Posterior, purpose: str) -> None:
    """Refuse to judge a model by rows that were completed to suit it."""
    if fit.imputations:
        raise ModelError(
            f"This fit's gaps were imputed from each row's own response, which {purpose} must not "
            'see. Use pml.cross_validate(fit, data, loss="log"), which imputes within each fold.'
        )


def require_simple_sample(fit: Posterior, purpose: str) -> None:
    if fit.design_df is not None:
        raise ModelError(
            f"With weights, clusters or strata the likelihood only locates the estimates, and "
            f"{purpose} takes it for the rows' real distribution. To judge this model, use "
            'pml.cross_validate(fit, data, loss="log"), which follows the design. To see what a '
            "prior does, fit again with another."
        )


def posterior_draws(fit: Posterior, model: Model) -> Draws:
    """Draws of the exact posterior, in the model's own coordinates."""
    return Draws.of(model, posterior_result(fit, model))


@once_per_fit
def posterior_result(fit: Posterior, model: Model) -> Result:
    """If the fit only approximated the posterior, it is sampled now."""
    if fit.specification.is_exact:
        return fit.result
    if fit.imputations:
        raise ModelError(
            f"A fit by method={fit.method!r} to imputed tables has no draws of the exact "
            'posterior. Fit with method="auto".'
        )
    result = infer(model, "auto", Settings(fit.seed))
    if result.failures:
        raise ConvergenceError(
            f"A fit by method={fit.method!r} has no draws of the exact posterior, and sampling it "
            f"failed the checks. {result.advice}"
        )
    return result
