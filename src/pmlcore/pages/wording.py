"""What a fit predicts, and which of its terms stand out, as its figures and its report put it."""

import numpy as np
import pandas as pd

from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary, is_survival
from pmlcore.prediction.smooths import smooths_of


def event_name(fit: Posterior, label: Label | None = None) -> str:
    """A class in words. By default it is the event."""
    if not has_classes(fit):
        return f"a success in {fit.encoder.response_name}"
    return f"{fit.encoder.response_name} = {fit.event if label is None else label}"


def predicts_probability(fit: Posterior) -> bool:
    """An ordinal fit has probabilities too, but what it predicts is a score."""
    return is_binary(fit) or bool(fit.family.linear_predictors)


def target(fit: Posterior) -> str:
    """What the model's prediction is, in words."""
    family, name = fit.family, str(fit.encoder.response_name)
    if is_binary(fit):
        return f"probability of {event_name(fit)}"
    if family.linear_predictors:
        return f"probability of each class of {name}"
    if is_survival(fit):
        return f"count of {name} over each row's exposure"
    if family.scores:
        first, *_, last = family.scores.values()
        return f"score of {name} ({first:g} to {last:g})"
    return f"{family.working.level:g} quantile of {name}" if family.working else name


def link_scale(fit: Posterior, article: str = "") -> str:
    """What the linear predictor is, in a few words. All but a column's name take the `article`."""
    family, name = fit.family, str(fit.encoder.response_name)
    if family.log_link:
        return f"{article}log of mean {name}"
    if family.scores:
        return article + ("log odds" if family.ratio == "odds ratio" else "linear predictor")
    return name


def without_outcomes(fit: Posterior) -> str | None:
    """Why no response can be simulated from the fit, or None if one can."""
    if fit.family.working:
        return "the model locates one quantile, and makes no claim about the rest of the response"
    return None


def slope_names(fit: Posterior) -> list[str]:
    """The summary's rows for the coefficients, but for intercepts and the parts of smooths."""
    terms = fit.terms * (len(fit.family.linear_predictors) or 1)
    pairs, parts = zip(fit.layout.names, terms, strict=False), set(smooth_names(fit))
    return [name for name, term in pairs if term != "Intercept" and name not in parts]


def smooth_names(fit: Posterior) -> list[str]:
    """The summary's rows for the smooths' straight parts and scales, which mean little alone."""
    marks = [
        mark
        for name in (smooth.name for smooth in smooths_of(fit))
        for mark in (f"{name}[", f"({name})", f"({name}: ")
    ]
    return [name for name in fit.layout.names if any(mark in name for mark in marks)]


def clearest(summary: pd.DataFrame, most: int) -> pd.DataFrame:
    """The rows that lie the most sds from zero, in their own order."""
    clarity = (summary["estimate"] / summary["sd"]).abs().fillna(0).to_numpy()
    return summary.iloc[np.sort(np.argsort(-clarity, kind="stable")[:most])]
