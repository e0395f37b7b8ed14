"""The one verdict on a fit: whether its computation is sound, and whether it describes the data."""

from pmlcore.pages import wording
from pmlcore.pages.drafts import in_doubt
from pmlcore.pages.sections import misfits, prior, survival, survival_checks
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Verdict


def verdict(subject: Subject) -> Verdict:
    """It is green only if the model was checked against its rows, and nothing was found."""
    result, concerns = subject.fit.result, _concerns(subject)
    if result.failures:
        faults = " ".join(f"{check.name}: {check.detail}." for check in result.failures)
        headline = "The fit failed its checks, so do not rely on the numbers below."
        return Verdict("bad", headline, f"{faults} {result.advice}", points=concerns)
    if concerns:
        return in_doubt(concerns)
    if found := _agreement(subject):
        how = "It converged" if result.checks else "It has a closed form"
        return Verdict("good", "The fit passed its checks.", f"{how}, and {found}.")
    detail = f"How well it describes the data was not checked, because {_obstacle(subject)}."
    return Verdict("quiet", "The computation passed its checks.", detail)


def _concerns(subject: Subject) -> list[Verdict]:
    return [
        *misfits.concerns(subject),
        *survival_checks.concerns(subject),
        *prior.concerns(subject),
        *survival.concerns(subject),
    ]


def _agreement(subject: Subject) -> str:
    """What the checks against the rows found, or nothing if none could be made."""
    if not subject.simulates:
        return survival_checks.passed(subject)
    if subject.replicates.statistics.empty:
        return "its residuals follow none of the formula's columns"
    return "tables simulated from it look like the real one"


def _obstacle(subject: Subject) -> str:
    if not subject.has_rows:
        return "this fit holds none of the rows"
    if subject.fit.family.has_baseline:
        return "it has no hazard ratio that can be tested over time"
    return str(wording.without_outcomes(subject.fit))
