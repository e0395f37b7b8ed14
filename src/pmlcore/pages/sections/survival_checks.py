"""The checks of a fit to a Surv(...) response: its curves, and its proportional hazards."""

import numpy as np
import pandas as pd

from pmlcore.criticism.misfits.candidates import quoted
from pmlcore.criticism.survival.curves import Comparison
from pmlcore.criticism.survival.proportional_hazards import (
    MATERIAL,
    Drift,
    ProportionalHazards,
    without_hazard_ratios,
)
from pmlcore.criticism.survival.review import Miss
from pmlcore.pages import survival_plots, wording
from pmlcore.pages.rewriting import with_strata
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.prediction.contrasts import round_quantiles
from pmlcore.prediction.variables import Variable, variables_of
from pmlcore.report import Figures, Section, Table, Text, Verdict
from pmlcore.report.digits import format_number, rounded

MOST_NAMED, MOST_ROWS = 3, 20
RANGES = 4  # of a number, as strata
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


def hazards(subject: Subject) -> Section | None:
    title = "Proportional hazards"
    if without_hazard_ratios(subject.fit):
        return None
    if not (subject.review and (check := subject.review.hazards)):
        return Section(title, [NEEDS_ROWS])
    if not check.ranked:
        return Section(title, [Text("The events come at too few times to check that.", "quiet")])
    lead = (
        "The model takes each hazard ratio to be the same at all times. Each term is tested for a "
        "ratio that rises or falls as the events go by."
    )
    caption = (
        "The hazard ratio over time, for the term that is most in doubt. Dots are means of its "
        "scaled Schoenfeld residuals, and the curve smooths those, with a 95% band. If the hazards "
        "are proportional, it stays near the dashed line."
    )
    figures = Figures(survival_plots.hazards(subject.fit, check), caption)
    return Section(title, [Text(lead), _table(check), figures])


def _table(check: ProportionalHazards) -> Table:
    shown = check.drifts if len(check.drifts) <= MOST_ROWS else check.ranked[:MOST_ROWS]
    lines = {drift.name: _line(check, drift) for drift in shown}
    columns = ["Verdict", "Hazard ratio of", "Early", "Late"]
    caption = (
        "Early and late are rough hazard ratios for the first and the second half of the events. "
        "A term fails if its change is beyond chance, given the number of terms, and the two "
        f"differ by a factor of over {MATERIAL:g}, or for a number would over two SDs of it. Few "
        "events can show only a large change."
    )
    if len(shown) < len(check.drifts):
        caption += f" These are the {len(shown)} of {len(check.drifts):,} terms most in doubt."
    cells = pd.DataFrame(lines, columns).T.rename_axis("Term")
    return Table(cells, caption, words=["Verdict", "Hazard ratio of"])


def _line(check: ProportionalHazards, drift: Drift) -> list[str]:
    if not drift.df:
        return ["cannot be tested", "", "", ""]
    verdict = "may change" if drift.p_value < 0.05 else "no clear change"
    if check.is_real(drift):
        verdict = "fails" if drift.is_material else "changes a little"
    p_value = "p < 0.0001" if drift.p_value < 1e-4 else f"p = {drift.p_value:.2g}"
    return [f"{verdict} ({p_value})", drift.contrast, *_ratios(drift)]


def _ratios(drift: Drift) -> list[str]:
    """To two digits, since they are rough."""
    values = np.exp(np.clip([drift.early, drift.late], -700, 700))
    return [format_number(value, value / 10) for value in values]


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
    return [_drifted(subject, subject.review.drifts)] if subject.review.drifts else []


def _drifted(subject: Subject, drifts: list[Drift]) -> Verdict:
    """The remedy is for the worst term."""
    sentences, worst = [*map(_drift, drifts[:MOST_NAMED])], drifts[0]
    if len(drifts) > MOST_NAMED:
        sentences.append(f"The table below has {len(drifts) - MOST_NAMED:,} more.")
    sentences += ["The findings take each ratio to be constant.", *_terms_first(subject)]
    name = quoted(worst.columns_read[0])
    sentences.append(
        f'A time model such as family="weibull", with sigma ~ {name}, lets its ratio change.'
    )
    advice, formula = _stratified(subject.fit, worst)
    detail = " ".join([*sentences, advice]).strip()
    return Verdict("warning", "The hazards are not proportional.", detail, formula)


def _stratified(fit: Posterior, drift: Drift) -> tuple[str, str]:
    """The advice to make strata of a term's first column, and any formula that does so."""
    column = drift.columns_read[0]
    variable = next((v for v in variables_of(fit) if v.name == column), None)
    if variable is None:  # It is among the strata already.
        return "", ""
    name = quoted(column)
    if variable.levels is not None or len(np.unique(variable.seen)) <= RANGES:
        part, strata = "level", f"strata({name})"
        formula = with_strata(fit, strata, drift.term)
    elif variable.kind == "date":
        return f"Or make strata of a column that has the period of {name}.", ""
    else:
        part, strata = "range", f"strata(cut({name}, c(-Inf, {_breaks(variable)}, Inf)))"
        formula = with_strata(fit, strata, None)
    advice = f"Or give each {part} of {name} a baseline hazard of its own"
    return advice + (":" if formula else f", with {strata}."), formula


def _breaks(variable: Variable) -> str:
    """Round quantiles, with rows above the last of them."""
    values = variable.seen
    below_top = values[values < values.max()].max()
    breaks = round_quantiles(variable, [k / RANGES for k in range(1, RANGES)])
    breaks = np.unique(np.where(breaks < values.max(), breaks, below_top))
    return ", ".join(np.format_float_positional(x, trim="-") for x in breaks)


def _terms_first(subject: Subject) -> list[str]:
    sentence = "A missing term can cause this, so try the formula above first."
    return [sentence] if subject.misfit.mean else []


def _drift(drift: Drift) -> str:
    early, late = _ratios(drift)
    course = "grows" if abs(drift.late) > abs(drift.early) else "fades"
    if drift.early * drift.late < 0 and min(abs(drift.early), abs(drift.late)) > np.log(MATERIAL):
        course = "reverses"
    return (
        f"The effect of {drift.name} {course} with time: the hazard ratio of {drift.contrast} "
        f"{'rises' if drift.late > drift.early else 'falls'} from about {early} in the first half "
        f"of the events to {late} in the second."
    )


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
