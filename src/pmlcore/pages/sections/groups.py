"""How much the groups differ."""

import numpy as np
import pandas as pd

from pmlcore.pages import plots
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Figures, Finding, Section, Table
from pmlcore.report.digits import interval

MOST_FINDINGS = 4


def section(subject: Subject) -> Section | None:
    if not subject.fit.groups:
        return None
    lines = [
        (name, component, f"{levels:,}", *interval(*sd))
        for name, component, levels, sd in _spreads(subject)
    ]
    columns = ["Grouping", "Varies", "Levels", "SD", "2.5%", "97.5%"]
    table = Table(
        pd.DataFrame(lines, columns=columns).set_index("Grouping"),
        "The standard deviation between groups, on the scale of the coefficients.",
        words=["Varies"],
    )
    intervals = subject.intervals if subject.uses_prior else "95% prediction intervals"
    caption = (
        f"How far each group lies from the average one, with {intervals}. A group with "
        "few rows is drawn towards zero. group_effects() lists them all."
    )
    if subject.fit.family.linear_predictors:
        reference = next(iter(subject.fit.family.scores))
        caption += f" Each class has its own effects against {reference}, which share one SD."
    return Section("Groups", [table, Figures(plots.groups(subject.fit), caption)])


def findings(subject: Subject) -> list[Finding]:
    family, found = subject.fit.family, []
    for name, component, levels, sd in _spreads(subject)[:MOST_FINDINGS]:
        estimate, lower, upper = interval(*sd)
        what = "baseline" if component == "Intercept" else f"coefficient of {component}"
        what += " of each class" * bool(family.linear_predictors)
        text = f"Between the {levels:,} levels of {name}, the {what} varies with an sd of "
        text += f"{estimate} ({lower} to {upper})."
        if component == "Intercept" and family.ratio and sd[0] < 10:
            text += f" One sd up is worth a{'n' * (family.ratio[0] in 'aeiou')} {family.ratio} "
            text += f"of {np.exp(sd[0]):,.2f}."
        found.append(Finding(f"SD {estimate}", text))
    return found


def _spreads(subject: Subject) -> list[tuple[str, str, int, np.ndarray]]:
    """Each sd's grouping, component and number of levels, and its estimate and interval."""
    table = subject.summary[["estimate", "lower", "upper"]].to_numpy()
    unlisted = len(subject.fit.centre) - len(table)
    by_key = subject.fit.layout.split(np.pad(table.T, [(0, 0), (0, unlisted)]))
    return [
        (group.term.name, component, len(group.term.levels), by_key[key])
        for group in subject.fit.groups
        for component, key in zip(group.term.components, group.sd_keys, strict=False)
    ]
