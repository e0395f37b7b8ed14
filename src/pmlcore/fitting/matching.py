"""Choosing a family for a design, and adapting it to the response."""

from typing import Any

from pmlcore.design import Design, Times
from pmlcore.errors import ModelError
from pmlcore.families import Cox, Family, Logit
from pmlcore.families.censored import Censored
from pmlcore.families.default import default_family
from pmlcore.families.distributional import with_formulas
from pmlcore.formula.expressions import Call, columns_of
from pmlcore.inference import find_method
from pmlcore.nonparametric.subjects import first_rows
from pmlcore.priors import PRIORS, Default, Prior, ScalePrior


def chosen_family(
    design: Design,
    method: str = "auto",
    prior: Prior | None = None,
    scale_prior: ScalePrior | None = None,
    group_prior: ScalePrior | None = None,
) -> Family:
    """The default family. Counts are gaussian if a prior or the method is made for numbers."""
    assert design.response is not None
    if design.encoder.has_times:
        return Cox()
    if design.trials is not None:
        return Logit()
    any_family = PRIORS.resolve(prior or Default()).suits_any_family
    counts = any_family and not (scale_prior or group_prior or find_method(method).latent)
    counts = counts and "sigma" not in design.encoder.modelled
    offset = design.encoder.expressions.get("offset")
    exposed = isinstance(offset, Call) and offset.function == "log"
    return default_family(design.response, design.row_weights(design.weights), counts, exposed)


def match_family(design: Design, family: Family, event: Any) -> tuple[Design, Family]:
    """The family with its classes, censoring, trials and formulas, and the design that it needs."""
    assert design.response is not None
    family = family.base.uncensored
    family = family.with_times() if design.encoder.has_times else family
    if isinstance(family, Censored) and design.encoder.parsed:
        family.refuse_strata(columns_of(*design.encoder.parsed.strata))
    family = family if design.trials is None else family.with_trials()
    family = with_formulas(family.learn(design.response, event), design.encoder.modelled)
    if design.encoder.has_times and design.survey and design.survey.clusters is None:
        _require_one_row_each(Times.of(family.encode(design.response)))
    return design.with_intercept() if family.cutpoints or family.has_baseline else design, family


def _require_one_row_each(times: Times) -> None:
    if first_rows(times) is not None:
        raise ModelError(
            "These start-stop rows continue one another, so they were not sampled one by one. "
            "Name the column of the subjects, or of larger sampling units, in `cluster`."
        )
