"""The report on a regression fit."""

from collections.abc import Callable, Mapping

from pmlcore.files import PathLike
from pmlcore.pages import printout, wording
from pmlcore.pages.chapters import Chapter, write_chapters
from pmlcore.pages.focus import require_focus
from pmlcore.pages.horizon import require_times
from pmlcore.pages.sections import (
    answer,
    checks,
    data,
    effects,
    estimates,
    findings,
    gaps,
    groups,
    hazards,
    meta_analysis,
    model,
    prior,
    reproduction,
    scores,
    smooths,
    survival_checks,
)
from pmlcore.pages.sections.subject import Subject
from pmlcore.pages.sections.verdict import verdict
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report import Section

# What follows a model's findings, in order.
SECTIONS: tuple[Callable[[Subject], Section | None], ...] = (
    data.section,
    gaps.section,
    model.section,
    survival_checks.curves,
    meta_analysis.section,
    effects.section,
    smooths.section,
    groups.section,
    estimates.section,
    prior.section,
    checks.computation,
    checks.predictive,
    hazards.section,
    checks.calibration,
    reproduction.section,
)


def chapter(
    fit: Posterior,
    truth: Mapping[str, float] | None = None,
    time: float | None = None,
    focus: str | None = None,
) -> Chapter:
    """`truth` has the parameters of a simulated table, and `time` is when to state survival.

    `focus` is the variable that the analysis is about. What the model has no use for is ignored.
    """
    subject = Subject(fit, truth or {}, time=time, focus=focus)
    return Chapter(
        title=_title(subject),
        formula=printout.describe(fit)["Model"],
        family=fit.family.name,
        method=printout.METHOD_NAMES.get(fit.method, fit.method),
        rows=fit.rows,
        answer=answer.blocks(subject),
        verdict=verdict(subject),
        findings=findings.blocks(subject),
        details=[section for make in SECTIONS if (section := make(subject))],
        scores=scores.on_training_rows(subject),
        source=(fit.design and fit.design.encoder.source) or fit.encoder.source,
    )


def _title(subject: Subject) -> str:
    fit, what = subject.fit, wording.response_name(subject.fit)
    if is_time_to_event(fit):
        what = f"the time to {wording.the_event(fit)}"
    elif fit.follow_up and what == "response":
        what = str(fit.encoder.response_name)
    if subject.is_focused:
        return f"The effect of {subject.focus} on {what}"
    return f"A meta-analysis of {what}" if subject.studies else f"What predicts {what}"


def write_report(
    fits: Mapping[str, Posterior],
    path: PathLike,
    *,
    title: str | None = None,
    truth: Mapping[str, float] | None = None,
    time: float | None = None,
    focus: str | None = None,
) -> None:
    """Write one self-contained page on fits, which are given by name."""
    require_times(fits.values(), time)
    require_focus(fits.values(), focus)
    chapters = {name: chapter(fit, truth, time, focus) for name, fit in fits.items()}
    write_chapters(chapters, path, title)
