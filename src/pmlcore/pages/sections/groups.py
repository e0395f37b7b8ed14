"""How much the groups differ."""

import numpy as np
import pandas as pd

from pmlcore.design.groups import GroupEncoder
from pmlcore.formula.owners import MEAN
from pmlcore.pages import plots, wording
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Figures, Finding, Section, Table
from pmlcore.report.digits import interval

MOST_FINDINGS = 4


def section(subject: Subject) -> Section | None:
    if not subject.fit.groups:
        return None
    lines = [
        (term.name, term.owner.named(component), f"{len(term.levels):,}", *interval(*sd))
        for term, component, sd in _spreads(subject)
    ]
    columns = ["Grouping", "Varies", "Levels", "SD", "2.5%", "97.5%"]
    table = Table(
        pd.DataFrame(lines, columns=columns).set_index("Grouping"),
        "The standard deviation between groups, on the scale of the coefficients.",
        words=["Varies"],
    )
    if subject.studies:  # The forest plot shows them.
        return Section("Groups", [table])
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
    fit, found = subject.fit, []
    for term, component, sd in _spreads(subject)[:MOST_FINDINGS]:
        estimate, lower, upper = interval(*sd)
        what = "baseline" if component == "Intercept" else f"coefficient of {component}"
        what += " of each class" * bool(fit.family.linear_predictors)
        if term.owner != MEAN:
            scale = wording.link_scale(fit, owner=term.owner)
            what = scale if component == "Intercept" else f"{what} in the {scale}"
        text = f"Between the {len(term.levels):,} levels of {term.name}, the {what} varies with "
        text += f"an sd of {estimate} ({lower} to {upper})"
        if component == "Intercept" and (slopes := term.components[1:]):
            text += f", where {wording.in_turn(slopes)} {'are' if slopes[1:] else 'is'} 0"
        text += "."
        if component == "Intercept" and (ratio := wording.ratio(fit, term.owner)) and sd[0] < 10:
            text += f" One sd up is worth a{'n' * (ratio[0] in 'aeiou')} {ratio} "
            text += f"of {np.exp(sd[0]):,.2f}{wording.part(fit) * (term.owner == MEAN)}."
        found.append(Finding(f"SD {estimate}", text))
    return found


def _spreads(subject: Subject) -> list[tuple[GroupEncoder, str, np.ndarray]]:
    """Each sd's term and component, and its estimate and interval."""
    layout, table = subject.fit.layout, np.zeros((3, len(subject.fit.centre)))
    table[:, layout.listed] = subject.summary[["estimate", "lower", "upper"]].T
    by_key = layout.split(table)
    return [
        (group.term, component, by_key[key])
        for group in subject.fit.groups
        for component, key in zip(group.term.components, group.sd_keys, strict=False)
    ]
