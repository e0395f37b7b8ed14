"""What a fit predicts, and which of its terms stand out, as its figures and its report put it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.errors import listing
from pmlcore.families import Lognormal
from pmlcore.families.counts import Count
from pmlcore.families.zeros import AmountHurdle, WithZeros, ZeroInflated
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.io.labels import Label, in_words
from pmlcore.nonparametric.subjects import first_rows
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import (
    has_classes,
    has_events_in_exposure,
    is_binary,
    is_time_to_event,
    training_times,
)
from pmlcore.prediction.quantities import Of, Timed
from pmlcore.prediction.smooths import smooths_of


class Meaning(NamedTuple):
    """A parameter in plain words, and what a rise and a fall in it do if that needs saying."""

    noun: str
    rise: str = ""
    fall: str = ""


WIDER, NARROWER = "widens the spread", "narrows the spread"
MEANINGS = {
    "sigma": Meaning("spread (sigma)"),
    "shape": Meaning("shape", NARROWER, WIDER),
    "precision": Meaning("precision", NARROWER, WIDER),
    "dispersion": Meaning("dispersion", WIDER, NARROWER),
    "df": Meaning("degrees of freedom", "makes outliers rarer", "makes outliers commoner"),
}


def meaning(fit: Posterior, parameter: str) -> Meaning:
    if parameter == "zero":
        structural = "structural " * isinstance(fit.family.base, ZeroInflated)
        return Meaning(f"chance of a {structural}zero")
    if parameter == "sigma" and _is_lognormal(fit):
        return Meaning("spread of the logarithm (sigma)")
    return MEANINGS.get(parameter, Meaning(parameter))


def _is_lognormal(fit: Posterior) -> bool:
    base = fit.family.base.uncensored
    return isinstance(base.inner if isinstance(base, WithZeros) else base, Lognormal)


def response_name(fit: Posterior) -> str:
    """The response's name. That of a Surv(...) is the column with the times, if there is one."""
    if not (call := fit.encoder.parsed and fit.encoder.parsed.survival):
        return str(fit.encoder.response_name)
    if call.options["type"] == "interval2":
        return "time" if is_time_to_event(fit) else "response"
    return call.arguments[call.options["type"] == "counting"].name


def event_condition(fit: Posterior) -> str | None:
    """What marks the event in a Surv(...), if a column or an expression does."""
    call = fit.encoder.parsed.survival if fit.encoder.parsed else None
    if not call or call.options["type"] not in ("right", "counting") or len(call.arguments) < 2:
        return None
    flag = call.arguments[-1].name
    is_named = fit.event is not True or flag in fit.encoder.types
    return flag + f" is {in_words(fit.event)}" * is_named


def the_event(fit: Posterior) -> str:
    """The event of a Surv(...) in words, as in "the event (status is 2)"."""
    return f"the event ({condition})" if (condition := event_condition(fit)) else "the event"


def moment(fit: Posterior, time: float) -> str:
    """A time, with the column whose units it is in."""
    name = response_name(fit)
    return f"{name}{' =' * (name != 'time')} {time:,.6g}"


def event_name(fit: Posterior, label: Label | None = None) -> str:
    """A class in words. By default it is the event."""
    if not has_classes(fit):
        return f"a success in {fit.encoder.response_name}"
    return f"{fit.encoder.response_name} = {in_words(fit.event if label is None else label)}"


def predicts_probability(fit: Posterior, of: Of = "mean") -> bool:
    """Whether the quantity is a probability. An ordinal fit's mean is a score, and so is none."""
    if of != "mean":
        return of == "zero" or isinstance(of, Timed)
    return is_binary(fit) or bool(fit.family.linear_predictors)


def target(fit: Posterior, of: Of = "mean") -> str:
    """What the model's prediction is, in words."""
    family, name = fit.family, response_name(fit)
    if isinstance(of, Timed):
        return f"share without {the_event(fit)} at {moment(fit, of.time)}"
    if of == "link":
        return f"hazard of {the_event(fit)}"
    if of != "mean":
        return meaning(fit, of).noun
    trials = fit.encoder.expressions.get("trials")
    if is_binary(fit) and trials and trials.name != ARRAY_COLUMNS["trials"]:
        return f"share {name} / {trials.name}"
    if is_binary(fit):
        return f"probability of {event_name(fit)}"
    if family.linear_predictors:
        return f"probability of each class of {name}"
    if has_events_in_exposure(fit):
        return f"count of {name} over each row's exposure"
    if family.scores:
        first, *_, last = family.scores.values()
        return f"score of {name} ({first:g} to {last:g})"
    if fit.follow_up:
        return f"uncensored {name}"
    if family.working:
        level = family.working.level
        return f"median {name}" if level == 0.5 else f"{level:g} quantile of {name}"
    return name


def intervals(fit: Posterior) -> str:
    if not fit.specification.uses_prior:
        return "95% confidence intervals"
    return f"{'' if fit.specification.is_exact else 'approximate '}95% credible intervals"


def averaged_rows(fit: Posterior) -> str:
    """The rows that an effect is averaged over, in words."""
    is_split = fit.follow_up and first_rows(training_times(fit, "a report")) is not None
    return "the subjects' first rows" if is_split else "the rows"


def multiplied(fit: Posterior) -> str:
    """What a report's ratios are ratios of."""
    if fit.family.has_baseline:
        return "hazard"
    return "rate" if isinstance(fit.family.base, Count) else "mean"


def link_scale(fit: Posterior, article: str = "", owner: Owner = MEAN) -> str:
    """What a linear predictor is, in a few words. All but a column's name take the `article`."""
    family, name = fit.family.base, response_name(fit)
    if owner.parameter == "zero":
        return f"{article}log odds of a {'structural ' * isinstance(family, ZeroInflated)}zero"
    if owner != MEAN:
        link = fit.family.modelled[owner.position - 1].link
        return f"{article}{'log' if np.isinf(link.high) else 'logit'} of {owner.parameter}"
    if isinstance(family, WithZeros) and not isinstance(family, AmountHurdle):
        return f"{article}log rate of the count part"
    if is_time_to_event(fit):
        return article + ("log hazard" if family.has_baseline else "log time")
    if family.log_link:
        centre = "median" if _is_lognormal(fit) else "mean"
        return f"{article}log of {centre} {name}{' above 0' * isinstance(family, AmountHurdle)}"
    if family.scores:
        return article + ("log odds" if family.ratio == "odds ratio" else "linear predictor")
    return f"{article}logit of mean {name}" if family.ratio else name


def ratio(fit: Posterior, owner: Owner = MEAN) -> str | None:
    """What the exponential of a linear predictor's coefficient is, if it is anything."""
    if owner != MEAN:
        link = fit.family.modelled[owner.position - 1].link
        return "ratio" if np.isinf(link.high) else "odds ratio"
    # A lognormal's mean also moves with sigma.
    if _is_lognormal(fit) and "sigma" in fit.encoder.modelled and not fit.follow_up:
        return "median ratio"
    return fit.family.ratio


def ratio_in_full(fit: Posterior) -> str:
    """The `ratio` of the first formula, with what it is of where that needs saying."""
    within = " within a group" * bool(fit.groups and fit.family.ratio == "odds ratio")
    return f"{ratio(fit)}{' for a higher class' * bool(fit.family.cutpoints)}{part(fit)}{within}"


def part(fit: Posterior) -> str:
    """The rows that the first formula is for, if they are not all, to follow a `ratio`."""
    if isinstance(fit.family.base, AmountHurdle):
        return " among the amounts above 0"
    return " in the count part" * isinstance(fit.family.base, WithZeros)


def further_scales(fit: Posterior) -> list[str]:
    """A sentence on the coefficients of each parameter that has a formula."""
    return [
        f"The coefficients marked “{owner.parameter}:” add to {link_scale(fit, 'the ', owner)}."
        for owner in fit.encoder.further
    ]


def without_outcomes(fit: Posterior) -> str | None:
    """Why no response can be simulated from the fit, or None if one can."""
    if fit.family.working:
        return "the model locates one quantile, and makes no claim about the rest of the response"
    if fit.follow_up:
        return "the model does not say when rows are censored, so no table can be simulated from it"
    return None


def slope_names(fit: Posterior) -> list[str]:
    """The summary's rows for the coefficients, but for intercepts and the parts of smooths."""
    terms = fit.terms * (len(fit.family.linear_predictors) or 1)
    pairs, parts = zip(fit.layout.names, terms, strict=False), set(smooth_names(fit))
    intercepts = {owner.named("Intercept") for owner in (MEAN, *fit.encoder.further)}
    return [name for name, term in pairs if term not in intercepts and name not in parts]


def smooth_names(fit: Posterior) -> list[str]:
    """The summary's rows for the smooths' straight parts and scales, which mean little alone."""
    marks = [
        mark
        for name in (smooth.name for smooth in smooths_of(fit))
        for mark in (f"{name}[", f"({name})", f"({name}: ")
    ]
    return [name for name in fit.layout.names if any(mark in name for mark in marks)]


def in_turn(items: Iterable[str], most: int = 6) -> str:
    """As a sentence lists them: "a, b and c"."""
    if 1 < len(words := list(items)) <= most:
        return f"{', '.join(words[:-1])} and {words[-1]}"
    return listing(words, most - 1)


def clearest(summary: pd.DataFrame, most: int) -> pd.DataFrame:
    """The rows that lie the most sds from zero, in their own order."""
    clarity = (summary["estimate"] / summary["sd"]).abs().fillna(0).to_numpy()
    return summary.iloc[np.sort(np.argsort(-clarity, kind="stable")[:most])]
