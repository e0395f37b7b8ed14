"""What a printed fit says: its labelled lines, its rounded summary and its measures of fit."""

from collections import defaultdict

import pandas as pd

from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.errors import listing
from pmlcore.formula.owners import split_formulas
from pmlcore.pages import wording
from pmlcore.posterior import Posterior
from pmlcore.posterior.follow_up import FollowUp
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report.digits import format_summary
from pmlcore.report.display import Page

METHOD_NAMES = {
    "independence": "independence Metropolis-Hastings",
    "subsampling": "exact subsampling of the rows",
    "slice": "slice sampling",
    "hmc": "split Hamiltonian Monte Carlo",
    "gibbs": "Gibbs sampling",
    "groups": "joint sampling of coefficients and group effects",
    "sweeps": "joint sampling of the terms and their scales",
    "exact": "the posterior in closed form",
    "mle": "maximum likelihood",
    "reml": "restricted maximum likelihood",
    "map": "the posterior mode, with Laplace uncertainty",
    "em": "the posterior mode by EM, with Laplace uncertainty",
    "vb": "variational Bayes",
    "bootstrap": "maximum likelihood, with bootstrap uncertainty",
}


def describe(fit: Posterior) -> dict[str, str]:
    """What was fitted to what, and how, as labelled lines."""
    lines = {"Model": formula_line(fit)}
    lines["Family"] = fit.family.describe(fit.encoder.response_name)
    lines["Rows"] = describe_rows(fit.rows, fit.dropped)
    if fit.encoder.missing != "drop":
        lines["Missing"] = describe_gaps(fit)
    if is_time_to_event(fit):
        lines["Events"] = describe_events(fit)
    elif fit.follow_up:
        lines["Values"] = describe_values(fit.follow_up)
    for role, expression in fit.encoder.expressions.items():
        given = "an array" if expression.name == ARRAY_COLUMNS.get(role) else expression.name
        if given != "0":
            lines[role.replace("_", " ").capitalize()] = given
    if fit.design_df is not None:
        lines["Design"] = describe_design(fit)
    if sizes := {term.name: len(term.levels) for term in fit.encoder.groups}:
        lines["Groups"] = listing((f"{name} ({n:,} levels)" for name, n in sizes.items()), most=30)
    if fit.edf:
        lines["Smooths"] = listing(
            (f"{name} (edf {x:.1f})" for name, x in fit.edf.items()), most=30
        )
    if fit.formula:
        kinds = (f"{name} ({kind})" for name, kind in fit.encoder.types.items())
        lines["Columns"] = listing(kinds, most=30)
    if fit.redundant:
        lines["Redundant"] = f"{listing(fit.redundant, most=30)} (dropped)"
    lines["Prior"] = fit.prior_description
    lines["Method"] = METHOD_NAMES.get(fit.method, fit.method)
    if fit.result.closed_form is None:
        chains, draws = fit.result.values.shape[:2]
        runs = f"{chains} chains of {draws:,}" if fit.result.diagnostics else f"{chains * draws:,}"
        lines["Method"] += f", {runs} draws, seed {fit.seed}"
    if fit.groups and fit.result.effects_every > 1 and fit.result.closed_form is None:
        lines["Method"] += f"; group effects kept in 1 draw of {fit.result.effects_every:,}"
    return lines


def describe_design(fit: Posterior) -> str:
    """The sampling design of a fit with weights, clusters or strata."""
    survey = fit.result.statistics["survey"]
    text = f"{survey['clusters']:,} clusters" if survey["clusters"] else "rows sampled singly"
    text += f" in {survey['strata']:,} strata" * (survey["strata"] > 1)
    if "weights" in fit.encoder.roles:
        text += f"; an effective sample size of {fit.effective_rows:,.0f}"
    return f"{text}; design-based intervals with {fit.design_df:,} degrees of freedom"


def formula_line(fit: Posterior) -> str:
    """Formulas that were written on several lines are joined by semicolons."""
    if fit.formula is None:
        return f"{len(fit.encoder.terms):,} columns of an array"
    if "\n" not in fit.formula:
        return fit.formula
    sides = split_formulas(fit.formula).items()
    texts = (f"{owner.parameter} ~ {side}" if owner.position else side for owner, side in sides)
    return " ".join("; ".join(texts).split())


def describe_rows(rows: int, dropped: dict[str, int]) -> str:
    counts = listing((f"{name} in {count:,}" for name, count in dropped.items()), most=10)
    return f"{rows:,} used" + (f"; left out for a missing value: {counts}" if dropped else "")


def describe_gaps(fit: Posterior) -> str:
    """What the rows used lacked, and what was done about it."""
    if not fit.gaps:
        return "nothing in the rows used; new rows may have gaps"
    counts = defaultdict(list)
    for name, count in fit.gaps.items():
        counts[treatment_of_gaps(fit, name)].append(f"{name} in {count:,}")
    return "; ".join(f"{listing(own, most=10)} ({what})" for what, own in counts.items())


def treatment_of_gaps(fit: Posterior, name: str) -> str:
    formula = fit.encoder.parsed
    assert formula is not None
    if name in formula.grouping_columns:
        return "a group of their own"
    if fit.imputations:
        return f"imputed {fit.imputations} times"
    return "a typical value" + " and an indicator" * (name in formula.indicated)


def describe_events(fit: Posterior) -> str:
    """Which label is the event, how many there were, and how long the rows were watched."""
    seen, condition = fit.follow_up, wording.event_condition(fit)
    assert seen is not None
    text = f"{seen.events:,}" + f" where {condition}" * bool(condition)
    kinds = {"exact": seen.exact, "left-censored": seen.left, "in an interval": seen.within}
    if seen.events > seen.exact:
        text += f" ({listing(f'{count:,} {kind}' for kind, count in kinds.items() if count)})"
    text += f"; {seen.right:,} right-censored; watched "
    text += f"from {seen.first:,.6g} " * bool(seen.first) + f"up to {seen.last:,.6g}"
    return text + f"; {seen.strata:,} strata" * (seen.strata > 1)


def describe_values(seen: FollowUp) -> str:
    """How many of some numbers with limits are exact, and how many are censored."""
    kinds = {
        "exact": seen.exact,
        "left-censored (at most their limit)": seen.left,
        "in an interval": seen.within,
        "right-censored (above their limit)": seen.right,
    }
    return "; ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)


def rounded_summary(
    fit: Posterior, level: float = 0.95, exponentiate: bool = False
) -> pd.DataFrame:
    summary = fit.summary(level, exponentiate=exponentiate)
    return format_summary(summary, simulated=fit.result.closed_form is None)


def criteria(fit: Posterior) -> dict[str, str]:
    """The measures of fit that the method gives. A survey's design leaves none."""
    if fit.design_df is not None:
        return {}
    name = "log likelihood" + " conditional on the group effects" * bool(fit.groups)
    if kind := fit.result.statistics.get("likelihood"):
        name = f"{kind} log likelihood"
    name = name.replace("log", "partial log") if fit.family.has_baseline else name
    found = {name: fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic, "ELBO": fit.elbo}
    return {name: f"{x:,.2f}" for name, x in found.items() if x is not None}


def fit_page(fit: Posterior) -> Page:
    figures = ", ".join(map(" ".join, criteria(fit).items()))
    note = f"95% intervals; {figures}" if figures else "95% intervals"
    return Page(describe(fit), rounded_summary(fit), note, fit.checks, fit.cautions)
