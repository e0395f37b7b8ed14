"""A meta-analysis: the pooled estimate, how far the studies disagree, and the forest plot."""

import numpy as np

from pmlcore.criticism.meta_analysis import Studies
from pmlcore.pages import plots, wording
from pmlcore.pages.sections.subject import Subject
from pmlcore.pages.sentences import Statement
from pmlcore.report import Figures, Finding, Section
from pmlcore.report.digits import interval


def pooled(studies: Studies) -> Statement:
    fit, (estimate, lower, upper) = studies.fit, interval(*studies.pooled)
    where = ", at their average moderators" * bool(wording.slope_names(fit))
    headline = (
        f"Pooled over {len(studies.table):,} estimates{where}, "
        f"{wording.response_name(fit)} is {estimate} ({lower} to {upper})."
    )
    if studies.new_study is None:
        return Statement(estimate, headline, "The model takes them all to share one true value.")
    _, low, high = interval(*studies.new_study)
    detail = f"A new study's true value would lie between {low} and {high}, 95 times in 100."
    if _includes_zero(studies.new_study) and not _includes_zero(studies.pooled):
        detail += " So it could have the other sign."
    return Statement(estimate, headline, detail)


def _includes_zero(figures: np.ndarray) -> bool:
    _, lower, upper = figures
    return bool(lower < 0 < upper)


def heterogeneity(studies: Studies) -> list[Finding]:
    if np.isnan(studies.i_squared[0]):
        return []
    share, *ends = (f"{x:.0%}" for x in studies.i_squared)
    left = " that the moderators leave" * bool(wording.slope_names(studies.fit))
    text = f"Of the variance between the estimates{left}, {share} "
    if studies.tau is None:
        return [Finding(f"I² {share}", f"{text}is more than their standard errors explain.")]
    tau, lower, upper = interval(*studies.tau)
    text += (
        f"({' to '.join(ends)}) is real difference, and the rest is sampling error. The true "
        f"values vary with an sd (tau) of {tau} ({lower} to {upper})."
    )
    return [Finding(f"I² {share}", text)]


def figure(studies: Studies) -> Figures:
    caption = (
        "Each estimate with its own 95% interval. A larger square has more weight. The diamond "
        "spans the interval of the pooled estimate."
    )
    return Figures(plots.forest(studies.fit, studies), caption)


def section(subject: Subject) -> Section | None:
    """The forest plot, unless the page opens with it."""
    if not (subject.studies and subject.stated):
        return None
    return Section("Studies", [figure(subject.studies)])
