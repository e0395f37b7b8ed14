"""The checks of a fit to a Surv(...) response: its curves, and what the verdict says of them."""

import numpy as np

from pmlcore.criticism.misfits.candidates import quoted
from pmlcore.criticism.survival.curves import Comparison
from pmlcore.criticism.survival.review import Miss
from pmlcore.pages import survival_plots, wording
from pmlcore.pages.sections import hazards
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report import Figures, Section, Text, Verdict
from pmlcore.report.digits import rounded

TIME_MODELS = "weibull", "lognormal", "gamma"


def curves(subject: Subject) -> Section | None:
    fit = subject.fit
    if not fit.follow_up:
        return None
    title = "Survival curves" if is_time_to_event(fit) else "Fitted and observed values"
    if reason := survival_plots.without_curves(fit):
        return Section(title, [Text(f"There are none, because {reason}.", "quiet")])
    if not subject.review:
        return Section(title, [NEEDS_ROWS])
    comparisons = subject.review.comparisons
    what = f"without {wording.the_event(fit)} by each time"
    if not is_time_to_event(fit):
        what = "above each value"
    lead = (
        f"The share of the rows {what}. If the model is right, its dashed curves follow the steps "
        f"of {_estimate(comparisons[0])}, which needs no model."
    )
    figures = survival_plots.curves(fit, subject.review)
    return Section(title, [Text(lead), Figures(figures, _caption(subject, comparisons))])


def _estimate(comparison: Comparison) -> str:
    return f"the {survival_plots.observed_name(comparison)} estimate"


def _caption(subject: Subject, comparisons: list[Comparison]) -> str:
    kinds, is_time = {each.cohorts.kind for each in comparisons}, is_time_to_event(subject.fit)
    text = "A fitted curve is the mean of its rows' curves"
    if any(each.by_hazard for each in comparisons):
        text = "A fitted curve follows the mean fitted hazard of the rows at risk at each time"
    text += ", with their other variables as they are." if "factor" in kinds else "."
    text += (
        f" Bands are its {subject.intervals}. The steps have errors of their own, and may stray "
    )
    text += "outside them where few rows are left." if is_time else "outside them."
    if any(each.conditional for each in comparisons):
        text += " Rows enter late, so both are of those who reached the time in the title."
    if "risk" in kinds:
        text += (
            f" By fitted {'risk' if is_time else 'value'}, the rows are cut into about equal parts"
        )
        text += ", without their group effects." if subject.fit.groups else "."
    if subject.fit.family.has_baseline and kinds & {"all", "strata"}:
        text += " A cox fit learns each baseline from these very rows, so it can hardly miss it."
        text += " Its bands allow for half an event more, which shows where rows are few."
    return text


def passed(subject: Subject) -> str:
    """What the checks found, to follow "It converged, and", or nothing if none could be made."""
    if not (review := subject.review):
        return ""
    if not subject.fit.family.has_baseline:
        return f"its curves do not clearly miss {_estimate(review.comparisons[0])}"
    if not (review.hazards and review.hazards.ranked):
        return ""
    doubtful = [drift.name for drift in review.hazards.ranked if review.hazards.may_fail(drift)]
    doubt = f", though that of {wording.in_turn(doubtful)} may" if doubtful else ""
    return f"no hazard ratio clearly changes much with time{doubt}"


def concerns(subject: Subject) -> list[Verdict]:
    if not subject.review or subject.fit.result.failures:
        return []
    if subject.review.miss:
        return [_missed(subject, subject.review.miss)]
    drifts = subject.review.drifts
    return [hazards.concern(subject.fit, drifts, _terms_first(subject))] if drifts else []


def _terms_first(subject: Subject) -> list[str]:
    sentence = "A missing term can cause this, so try the formula above first."
    return [sentence] if subject.misfit.mean else []


def _missed(subject: Subject, miss: Miss) -> Verdict:
    fit, (comparison, gap) = subject.fit, miss
    cohorts, is_time = comparison.cohorts, is_time_to_event(fit)
    who = {"all": "", "risk": f" of {gap.label} fitted {'risk' if is_time else 'value'}"}
    shares = [100 * gap.fitted, 100 * gap.observed]
    fitted, observed = rounded(shares, 4 * np.ptp(shares))
    when = wording.moment(fit, float(f"{gap.time:.4g}"))
    detail = (
        f"It expects {fitted}% of the rows"
        f"{who.get(cohorts.kind, f' with {cohorts.name} = {gap.label}')} to be "
        f"{'without the event at' if is_time else 'above'} {when}, where {_estimate(comparison)} "
        f"has {observed}%. The curves differ by more than chance."
    )
    advice = f"{'Then try' if subject.misfit.mean else 'Try'} {_remedies(fit, comparison)}."
    headline = f"The {fit.family.name} model misses the observed curves."
    return Verdict("warning", headline, " ".join([detail, *_terms_first(subject), advice]))


def _remedies(fit: Posterior, comparison: Comparison) -> str:
    cohorts, spread = comparison.cohorts, fit.family.base.parameters[0]
    name, is_factor = quoted(cohorts.name), cohorts.kind == "factor"
    if is_time_to_event(fit) and not comparison.has_intervals:
        text = 'family="cox", whose baseline hazard has any shape'
        text += f", with strata({name}) for a shape in each level" * is_factor
    elif is_time_to_event(fit):
        text = "the family " + " or ".join(x for x in TIME_MODELS if x != fit.family.name)
    else:
        text = "another family, or a transform of the response"
    if cohorts.kind == "all" or spread in fit.encoder.modelled:
        return text
    return f"{text}. Or add {f'{spread} ~ {name}' if is_factor else f'a formula for {spread}'}"
