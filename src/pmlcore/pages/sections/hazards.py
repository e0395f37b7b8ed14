"""The check of proportional hazards: its section, and its banner."""

import numpy as np
import pandas as pd

from pmlcore.criticism.misfits.candidates import quoted
from pmlcore.criticism.survival.proportional_hazards import (
    MATERIAL,
    Drift,
    ProportionalHazards,
    without_hazard_ratios,
)
from pmlcore.pages import survival_plots
from pmlcore.pages.rewriting import with_strata
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.posterior import Posterior
from pmlcore.prediction.contrasts import round_quantiles
from pmlcore.prediction.variables import Variable, variables_of
from pmlcore.report import Figures, Section, Table, Text, Verdict
from pmlcore.report.digits import format_number

MOST_NAMED, MOST_ROWS = 3, 20
RANGES = 4  # of a number, as strata


def section(subject: Subject) -> Section | None:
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


def concern(fit: Posterior, drifts: list[Drift], advice_first: list[str]) -> Verdict:
    """The banner on hazard ratios that change with time, with a remedy for the worst term."""
    sentences, worst = [*map(_drift, drifts[:MOST_NAMED])], drifts[0]
    if len(drifts) > MOST_NAMED:
        sentences.append(f"The table below has {len(drifts) - MOST_NAMED:,} more.")
    sentences += ["The findings take each ratio to be constant.", *advice_first]
    name = quoted(worst.columns_read[0])
    sentences.append(
        f'A time model such as family="weibull", with sigma ~ {name}, lets its ratio change.'
    )
    advice, formula = _stratified(fit, worst)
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
