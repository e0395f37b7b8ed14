"""What the findings add for times to an event."""

import numpy as np

from pmlcore.criticism.survival.cohorts import has_sparse_strata
from pmlcore.criticism.survival.curves import ENOUGH, Curve
from pmlcore.pages import wording
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.prediction.quantities import Timed
from pmlcore.prediction.survival import least_follow_up
from pmlcore.report import Finding, Text, Verdict
from pmlcore.report.digits import counted, percent, rounded, score


def concerns(subject: Subject) -> list[Verdict]:
    """A warning if the findings go past the last follow-up."""
    fit, of, seen = subject.fit, subject.effects.quantity, subject.fit.follow_up
    if not (seen and isinstance(of, Timed) and of.time > seen.last):
        return []
    headline = f"The time {of.time:,.6g} is past the last follow-up, {seen.last:,.6g}."
    detail = f"The findings rest on the shape of the {fit.family.name} distribution alone."
    return [Verdict("warning", headline, detail)]


def notices(subject: Subject) -> list[Text]:
    """Why the findings are not in survival."""
    fit, seen = subject.fit, subject.fit.follow_up
    if not (
        seen and subject.has_rows and subject.effects.quantity == "link" and subject.effects.changes
    ):
        return []
    if has_sparse_strata(fit):
        reason = f"The {seen.strata:,} strata are too many or too small for a survival curve each."
    else:
        where = " in one of the strata" * (seen.strata > 1)
        reason = (
            f"The last follow-up{where} is at {wording.moment(fit, least_follow_up(fit))}, and a "
            "cox fit knows nothing of survival after that."
        )
    if subject.time is None:
        return [Text(f"The findings are hazard ratios. {reason}", "quiet")]
    headline = f"There are no findings at {wording.moment(fit, subject.time)}, only hazard ratios."
    return [Text(f"{headline} {reason}")]


def baselines(subject: Subject) -> list[Finding]:
    """The survival in each stratum, or in all rows if there is no variable to speak of."""
    if not (subject.review and isinstance(of := subject.effects.quantity, Timed)):
        return []
    comparison = subject.review.comparisons[0]
    cohorts = comparison.cohorts
    if cohorts.kind != "strata" and (subject.effects.changes or cohorts.kind != "all"):
        return []
    known = [curve for curve in comparison.curves if of.time in curve.fitted.index]
    if not known:
        return []
    table = 100 * np.array([curve.fitted.loc[of.time] for curve in known])
    numbers = [
        rounded(list(row), np.ptp(table, axis=1).max(), subject.effects.finest) for row in table
    ]
    parts = (
        "{}% ({} to {})".format(*own) + _where(cohorts.name, curve)
        for curve, own in zip(known, numbers, strict=True)
    )
    text = f"The {wording.target(subject.fit, of)} is {', '.join(parts)}"
    text += f", of those who reached {comparison.start:,.6g}" * comparison.conditional
    text += ", with the other variables as they are in each" * bool(subject.effects.changes)
    sizes = np.array([curve.observed.rows for curve in known])
    ordered = sorted(np.array(numbers)[sizes >= min(ENOUGH, sizes.max()), 0], key=float)
    figure = "\N{EN DASH}".join(dict.fromkeys([ordered[0], ordered[-1]]))
    return [Finding(f"{figure}%", f"{text}.")]


def _where(name: str, curve: Curve) -> str:
    """A stratum of few rows is said to be one."""
    rows = round(curve.observed.rows)
    few = f" (only {counted(rows, 'row')})" * (rows < ENOUGH)
    return f" where {name} = {curve.label}{few}" * bool(name)


def concordance(subject: Subject) -> list[Finding]:
    fit, review = subject.fit, subject.review
    if not (review and is_time_to_event(fit)) or np.isnan(share := review.concordance):
        return []
    within = " of one stratum" * bool(fit.follow_up and fit.follow_up.strata > 1)
    model = "the model" + " without its group effects" * bool(fit.groups)
    text = (
        f"Of two rows{within} whose order is known, {model} picks the one with the earlier event "
        f"{percent(share)} of the time, in the rows it was fitted to. Guessing gives 50%. Expect "
        "less in new rows."
    )
    return [Finding(f"C {score(share)}", text)]


def reading(fit: Posterior) -> str:
    side = "sooner" if fit.family.has_baseline else "later"
    return f"A {wording.ratio(fit)} above 1 means that {wording.the_event(fit)} comes {side}."


def caveat(subject: Subject) -> str:
    """How to read the ratios, and where the curves start."""
    fit, seen = subject.fit, subject.fit.follow_up
    if not (seen and is_time_to_event(fit) and subject.has_rows):
        return ""
    text = f" {reading(fit)}"
    call = fit.encoder.parsed.survival if fit.encoder.parsed else None
    if isinstance(subject.effects.quantity, Timed) and call and call.options["type"] == "counting":
        text += " A share supposes that a row's predictors never change"
        if seen.first and fit.family.has_baseline:
            text += f", and is of those who reached the first entry, at {seen.first:,.6g}"
        elif seen.first:
            text += f", and runs from 0, though no row was watched before {seen.first:,.6g}"
        text += "."
    return text


def ratio_names(fit: Posterior) -> list[str]:
    """The summary's rows that a report gives as hazard ratios or time ratios."""
    further = tuple(f"{parameter}: " for parameter in fit.encoder.modelled)
    names = wording.slope_names(fit) if is_time_to_event(fit) else []
    return [name for name in names if not name.startswith(further)]
