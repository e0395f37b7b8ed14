"""The figures that check a fit to a Surv(...) response."""

from functools import partial

import numpy as np
import pandas as pd

from pmlcore.criticism.survival.cohorts import has_sparse_strata
from pmlcore.criticism.survival.curves import Comparison, Curve
from pmlcore.criticism.survival.proportional_hazards import ProportionalHazards
from pmlcore.criticism.survival.review import Review
from pmlcore.errors import ModelError
from pmlcore.pages import wording
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report import Panel, survival

STEPS = 400  # evenly spaced times at which an observed curve is drawn


def curves(fit: Posterior, review: Review | None = None) -> list[Panel]:
    return [_curves(fit, comparison) for comparison in (review or Review(fit)).comparisons]


def hazards(fit: Posterior, check: ProportionalHazards | None = None) -> list[Panel]:
    """The worst term's hazard ratio over time."""
    check = check or ProportionalHazards.of(fit)
    if not check.ranked:
        raise ModelError("The events come at too few times to show a hazard ratio over time.")
    worst, name = check.ranked[0], wording.response_name(fit)
    return [survival.hazard_ratio(worst.contrast, name, worst.fitted, *check.course(worst))]


def without_curves(fit: Posterior) -> str | None:
    if not fit.follow_up:
        return "its response is not written Surv(...)"
    if has_sparse_strata(fit):
        return f"its {fit.follow_up.strata:,} strata are too many or too small for a curve each"
    return None


def observed_name(comparison: Comparison) -> str:
    return "Turnbull" if comparison.has_intervals else "Kaplan-Meier"


def _curves(fit: Posterior, comparison: Comparison) -> Panel:
    cohorts, is_time = comparison.cohorts, is_time_to_event(fit)
    titles = {"all": "All rows", "risk": f"By fitted {'risk' if is_time else 'value'}"}
    title = titles.get(cohorts.kind, f"By {cohorts.name}")
    if comparison.conditional:
        title += f", from {comparison.start:,.6g} on"
    table = "Known to be without it" if comparison.has_intervals else "At risk"
    y = "Share without the event" if is_time else "Share above"
    name = wording.response_name(fit)
    labels = survival.Labels(title, name, y, observed_name(comparison), table * is_time)
    return survival.curves([_cohort(comparison, curve) for curve in comparison.curves], labels)


def _cohort(comparison: Comparison, curve: Curve) -> survival.Cohort:
    times = np.linspace(comparison.start, curve.fitted.index[-1], STEPS)
    observed = pd.Series(curve.observed.at(times)["survival"])
    return survival.Cohort(
        curve.label, curve.fitted, observed, partial(_at_risk, comparison, curve)
    )


def _at_risk(comparison: Comparison, curve: Curve, times: np.ndarray) -> np.ndarray:
    """At the start, those that enter just then count too."""
    entries, exits = curve.waiting.entries, curve.waiting.exits
    at_start = entries.up_to(times) - exits.before(times)
    if comparison.has_intervals:
        at_start = np.full(len(times), curve.observed.rows)
    return np.where(times == comparison.start, at_start, curve.waiting.size(times))
