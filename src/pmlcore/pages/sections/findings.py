"""What else was found, after the answer and the verdict."""

import pandas as pd

from pmlcore.formula.expressions import columns_of
from pmlcore.pages import sentences, sizes, wording
from pmlcore.pages.focus import terms_of
from pmlcore.pages.sections import groups, left_out, meta_analysis, prior, smooths, survival, truth
from pmlcore.pages.sections.subject import Subject
from pmlcore.pages.stated_effects import MOST_FINDINGS, StatedEffects
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.smooths import PartialEffect
from pmlcore.report import Block, Finding, Findings, Text
from pmlcore.report.digits import effect_interval

MANY = 20  # variables, among which some stand out by chance


def blocks(subject: Subject) -> list[Block]:
    """The findings that the answer has not given, and then the notes on how to read them."""
    found: list[Block] = [Findings(gap)] if (gap := left_out.findings(subject.fit)) else []
    for effects in subject.stated:
        others = [change for change in effects.leading if change is not subject.stated[0].first]
        if own := [sentences.statement(effects, change).finding for change in others]:
            found += [Text(_lead(effects, effects is subject.stated[0])), Findings(own)]
    items = without_effects(subject)[not (subject.stated or subject.studies) :]
    if items := [*items, *truth.findings(subject)]:
        found.append(Findings(items))
    notes = [*survival.notices(subject), *prior.notices(subject), Text(_caveat(subject), "quiet")]
    return [*found, *notes]


def _lead(effects: StatedEffects, is_first: bool) -> str:
    if not is_first:
        return f"The {wording.target(effects.fit, effects.quantity)} has a formula of its own:"
    if not effects.first:
        return "The variables, beginning with the nearest to being clear:"
    if len(effects.leading) == 2:
        return "The other variable:"
    gaps = ", and then missing values" * any(
        c.variable.absence_of is not None for c in effects.leading
    )
    return f"The other variables, in order of their effects over their usual ranges{gaps}:"


def without_effects(subject: Subject) -> list[Finding]:
    """The findings that are not average effects."""
    if studies := subject.studies:
        pooled = [meta_analysis.pooled(studies).finding] if subject.stated else []
        return [*pooled, *meta_analysis.heterogeneity(studies)]
    terms = [] if subject.has_rows else _from_terms(subject)
    return [*terms, *survival.baselines(subject), *groups.findings(subject)]


def _caveat(subject: Subject) -> str:
    fit, text = subject.fit, f"Brackets give {subject.intervals}."
    if subject.stated:
        text += f" {_averaging(subject.stated[0])}"
    elif subject.has_rows or not (wording.slope_names(fit) or fit.edf):
        return text
    elif is_time_to_event(fit):
        text += f" {survival.reading(fit)}"
    else:
        text += f" Without its rows, the findings are on the {fit.family.name} model's own scale."
    text += (
        " These are associations in the data: they show causes only if the study's design does, "
        "as a randomized experiment's would."
    )
    return text + survival.caveat(subject) + _selection(subject)


def _averaging(effects: StatedEffects) -> str:
    groups = " and the population of groups" * (default_groups(effects.fit) == "population")
    text = f"An effect is averaged over {wording.averaged_rows(effects.fit)}{groups}"
    has_offset = "offset" in effects.fit.encoder.expressions and not effects.in_ratios
    kept = ["the other variables"] * (effects.variables.total > 1) + ["the offsets"] * has_offset
    text += f", with {wording.in_turn(kept)} as they are" if kept else ""
    stepped = (change.variable for change in effects.leading if change.variable in effects.steps)
    if any(effects.focused or not effects.split(variable) for variable in stepped):
        text += ". A step in a number is centred on each row's value, and kept within the data"
    return f"{text}."


def _selection(subject: Subject) -> str:
    """How the findings were picked, if there were more than there is room for."""
    if subject.is_focused:
        return ""
    gaps = ""
    if subject.stated:
        total, how = subject.stated[0].variables.total, "variables that matter most"
        gaps = " with the indicators of gaps" * (total > len(subject.stated[0].names))
    else:
        total, how = len(wording.slope_names(subject.fit)), "clearest coefficients"
    if total <= MOST_FINDINGS:
        return ""
    chance = ", and among so many some stand out by chance" * (total >= MANY)
    return f" These are the {MOST_FINDINGS} {how}, of {total:,}{gaps}{chance}."


def _from_terms(subject: Subject) -> list[Finding]:
    findings = [smooths.finding(subject.fit, effect) for effect in leading_smooths(subject)]
    as_ratios = survival.ratio_names(subject.fit)
    for row in leading_terms(subject).itertuples():
        estimate, lower, upper = effect_interval(row.estimate, row.lower, row.upper)
        text = f"The coefficient of {row.Index} is {estimate} ({lower} to {upper})."
        ratio = sizes.as_ratio(row)
        if row.Index in as_ratios:
            text = f"The {wording.ratio(subject.fit)} of {row.Index} is {ratio}."
            estimate = sizes.TIMES + ratio.partition(" (")[0]
        elif _is_log_ratio(subject.fit, str(row.Index)):
            text += f" Its {wording.ratio_in_full(subject.fit)} is {ratio}."
        clear = row.lower > 0 or row.upper < 0
        findings.append(Finding(estimate, text, "plain" if clear else "quiet"))
    return findings


def _is_log_ratio(fit: Posterior, name: str) -> bool:
    """Whether a coefficient is the logarithm of the family's ratio, for one unit of its term."""
    return bool(wording.ratio(fit)) and not fit.family.linear_predictors and ":" not in name


def leading_smooths(subject: Subject) -> list[PartialEffect]:
    """The smooths of the focus, or else the first few."""
    effects = subject.partial_effects
    if subject.is_focused:
        effects = [e for e in effects if subject.focus in columns_of(*e.smooth.term)]
    return effects[:MOST_FINDINGS]


def leading_terms(subject: Subject) -> pd.DataFrame:
    """The summary's rows for the slopes of the focus, or else for any. The clearest come first."""
    slopes = subject.summary.loc[wording.slope_names(subject.fit)]
    if subject.is_focused:
        own = terms_of(subject.fit, str(subject.focus))
        slopes = slopes[slopes.index.isin(own)]
    clarity = (slopes["estimate"] / slopes["sd"]).abs().fillna(0)
    return slopes.loc[clarity.nlargest(MOST_FINDINGS).index]
