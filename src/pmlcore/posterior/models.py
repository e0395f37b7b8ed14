"""Questions that a model answers alike with and without group terms."""

import numpy as np

from pmlcore.errors import ModelError
from pmlcore.model import Model
from pmlcore.model.groups import GroupedModel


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
