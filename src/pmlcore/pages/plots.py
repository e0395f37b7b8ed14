"""A fit's figures, by kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmlcore.criticism.meta_analysis import Studies, is_meta_analysis
from pmlcore.criticism.prior_predictive import prior_predictive
from pmlcore.criticism.replicates import ROWS, Calibration, Replicates, binned_shares
from pmlcore.criticism.survival.proportional_hazards import without_hazard_ratios
from pmlcore.errors import ModelError, listing, shown, suggestion
from pmlcore.io.labels import Label
from pmlcore.pages import effect_plots, smooths, survival_plots
from pmlcore.pages.horizon import stated_quantity
from pmlcore.pages.wording import (
    clearest,
    event_name,
    predicts_probability,
    response_name,
    slope_names,
    smooth_names,
    target,
    without_outcomes,
)
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary, responses, sample_rows
from pmlcore.prediction.draws import thinned
from pmlcore.prediction.smooths import smooths_of
from pmlcore.prediction.variables import variables_of
from pmlcore.report import Panel, as_figure, forests, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_INTERVALS = 30
MOST_TRACES = 6
MOST_GROUP_PANELS, MOST_GROUPS = 9, 150


def plot(fit: Posterior, kind: str, x: str | None = None, by: str | None = None) -> Figure:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ModelError(f"There is no plot {shown(kind)}. {suggestion(kind, KINDS)}")
    if reason := KINDS[kind].obstacle(fit):
        others = listing(map(repr, available(fit)), most=len(KINDS)) or "none"
        raise ModelError(f"This fit has no {shown(kind)} plot, because {reason}. It has {others}.")
    if x is None and by is None:
        return as_figure(KINDS[kind].panels(fit))
    if kind != "effects" or x is None:
        raise ModelError('`x` and `by` are for plot("effects", x=...), and `by` needs an `x`.')
    return as_figure(effect_plots.along(fit, x, by))


def available(fit: Posterior) -> list[str]:
    """The kinds of plot that this fit can draw."""
    return [
        name
        for name, kind in KINDS.items()
        if not (kind.needs_rows and fit.design is None) and not kind.obstacle(fit)
    ]


def coefficients(fit: Posterior, truth: Mapping[str, float] | None = None) -> list[Panel]:
    """The intercept is on another scale, so it is drawn only if alone or to meet its true value."""
    summary = fit.summary()
    slopes = (
        slope_names(fit) or summary.index.difference(smooth_names(fit)).tolist() or summary.index
    )
    table = summary[summary.index.isin([*slopes, *(truth or {})])]
    label = "Estimate and 95% interval"
    if len(table) > MOST_INTERVALS:
        label = f"The {MOST_INTERVALS} clearest of {len(table):,} estimates"
    return [panels.intervals(clearest(table, MOST_INTERVALS), label, truth)]


def trace(fit: Posterior, most: int = MOST_TRACES) -> list[Panel]:
    """The chains of the `most` parameters that mixed worst."""
    r_hat = np.nan_to_num(fit.result.diagnostics["r_hat"], nan=np.inf)
    worst, names = np.sort(np.argsort(-r_hat, kind="stable")[:most]), fit.layout.names
    values = fit.result.values[..., fit.layout.listed]
    return [panels.trace(names[j], values[..., j]) for j in worst]


def predictive(fit: Posterior, replicates: Replicates | None = None) -> list[Panel]:
    replicates = replicates or Replicates.of(fit)
    means = replicates.group_means
    observed, simulated, title = replicates.observed, replicates.simulated, "Simulated from the fit"
    name, fitted = str(fit.encoder.response_name), replicates.order @ replicates.groups
    if replicates.rates is not None:
        return [panels.residuals(f"rate of {name}", fitted, means[0], means[1:])]
    if has_classes(fit):
        overall = _class_shares(fit, title, observed, simulated)
        focus = None if replicates.focus is None else [*fit.family.scores][replicates.focus]
        name = f"P({event_name(fit, focus)})" if predicts_probability(fit) else target(fit)
    else:
        overall = panels.distribution(title, name, *binned_shares(observed, simulated))
    return [overall, panels.residuals(name, fitted, means[0], means[1:])]


def calibration(fit: Posterior, classes: Mapping[Label, Calibration] | None = None) -> list[Panel]:
    classes = classes or Calibration.by_class(fit)
    return [panels.calibration(event_name(fit, x), each.table()) for x, each in classes.items()]


def groups(fit: Posterior) -> list[Panel]:
    """Each term's effects in order of size. Of many levels, evenly spaced ranks stand for all."""
    found = []
    components = [(group, *pair) for group in fit.groups for pair in enumerate(group.components)]
    for group, k, component in components[:MOST_GROUP_PANELS]:
        positions = group.positions(k)
        ranks = thinned(np.arange(len(positions)), MOST_GROUPS)
        table = group.describe(positions[np.argsort(group.means[positions])[ranks]], 0.95)
        label = f"{component} by {group.term.name}"
        if len(positions) <= MOST_INTERVALS:
            found.append(panels.intervals(table[::-1], label, own_scales=False))
        else:
            found.append(panels.caterpillar(label, table.set_axis(ranks + 1)))
    return found


def forest(fit: Posterior, studies: Studies | None = None) -> list[Panel]:
    studies = studies or Studies(fit)
    return [forests.studies(response_name(fit), studies.table, studies.pooled, studies.new_study)]


def prior(fit: Posterior) -> list[Panel]:
    rows = sample_rows(fit, ROWS, fit.training_rows("the prior's plot").weights)
    observed, most = responses(fit, "the prior's plot")[rows], 400 if has_classes(fit) else 60
    simulated = prior_predictive(fit, most, None, rows)
    if has_classes(fit):
        return [_class_shares(fit, "Simulated from the prior", observed, simulated)]
    shares = (np.arange(50) + 0.5) / 50
    quantiles = np.quantile(observed, shares), np.quantile(simulated, shares, axis=1).T
    return [panels.simulations(str(fit.encoder.response_name), *quantiles)]


def _class_shares(fit: Posterior, title: str, observed: np.ndarray, simulated: np.ndarray) -> Panel:
    if is_binary(fit):
        name = f"Share with {event_name(fit)}"
        return panels.statistic(title, name, observed.mean(), simulated.mean(axis=1))
    shares = {
        label: [np.mean(observed == x), *np.quantile((simulated == x).mean(axis=1), [0.025, 0.975])]
        for label, x in fit.family.scores.items()
    }
    return panels.classes(title, pd.DataFrame(shares, ["observed", "lower", "upper"]).T)


def _without_prior(fit: Posterior) -> str | None:
    if not fit.specification.uses_prior:
        return f"the method {fit.method!r} uses no prior"
    if reason := without_outcomes(fit):
        return reason
    proper = fit.design is None or fit.model("the prior's plot").proper
    return None if proper else "an improper prior cannot be drawn from"


def _without_variables(fit: Posterior) -> str | None:
    if fit.design is None:
        return None
    if stated_quantity(fit) == "link":
        return "its strata have no survival curves up to a common time"
    if any(variables_of(fit, of) for of in ("mean", *fit.encoder.modelled)):
        return None
    return "it has no predictor that varies"


def _without_parameters(fit: Posterior) -> str | None:
    return None if fit.layout.names else "it has no coefficients"


def _without_chains(fit: Posterior) -> str | None:
    if fit.result.diagnostics:
        return _without_parameters(fit)
    return f"the method {fit.method!r} runs no chains"


def _without_groups(fit: Posterior) -> str | None:
    return None if fit.groups else "its formula has no group term such as (1 | g)"


def _without_smooths(fit: Posterior) -> str | None:
    return None if smooths_of(fit) else "its formula has no smooth term such as s(x)"


def _without_studies(fit: Posterior) -> str | None:
    if is_meta_analysis(fit):
        return None
    return "it is no meta-analysis: that needs the rows, known sds, and no smooths or group slopes"


def _without_classes(fit: Posterior) -> str | None:
    return None if fit.family.scores else f"the {fit.family.name} family has no classes"


@dataclass(frozen=True)
class Kind:
    """`obstacle` says why a fit has no such plot, or None if it has."""

    panels: Callable[[Posterior], list[Panel]]
    obstacle: Callable[[Posterior], str | None] = lambda fit: None
    needs_rows: bool = True


KINDS = {
    "coefficients": Kind(coefficients, _without_parameters, needs_rows=False),
    "trace": Kind(trace, _without_chains, needs_rows=False),
    "predictive": Kind(predictive, without_outcomes),
    "calibration": Kind(calibration, _without_classes),
    "effects": Kind(effect_plots.panels, _without_variables),
    "smooths": Kind(smooths.panels, _without_smooths, needs_rows=False),
    "groups": Kind(groups, _without_groups, needs_rows=False),
    "forest": Kind(forest, _without_studies),
    "prior": Kind(prior, _without_prior),
    "survival": Kind(survival_plots.curves, survival_plots.without_curves),
    "hazards": Kind(survival_plots.hazards, without_hazard_ratios),
}
