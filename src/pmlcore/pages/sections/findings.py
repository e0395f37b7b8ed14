"""What was found, in plain words, and whether to trust it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.pages import wording
from pmlcore.pages.sections import groups, prior, scores, smooths, survival
from pmlcore.pages.sections.subject import Subject
from pmlcore.pages.stated_effects import MOST_FINDINGS, StatedEffects
from pmlcore.posterior.training import is_time_to_event
from pmlcore.prediction.effects import Change, cycle_of, default_groups, why_undetermined
from pmlcore.prediction.quantities import Timed
from pmlcore.prediction.spans import Span
from pmlcore.report import Block, Finding, Findings, Text
from pmlcore.report.digits import counted, interval, ratios

SHAPES = {  # by whether a curve peaks, and whether it dips
    (False, False): "",
    (True, False): ", which rises to a peak and falls again",
    (False, True): ", which falls to a trough and rises again",
    (True, True): ", which goes both up and down",
}


def blocks(subject: Subject) -> list[Block]:
    blocks: list[Block] = [*survival.notices(subject), *prior.notices(subject)]
    found = _from_effects(subject.effects) if subject.has_rows else _from_terms(subject)
    if found:
        blocks.append(Text(_lead(subject.effects)))
    if items := [
        *found,
        *survival.baselines(subject),
        *groups.findings(subject),
        *scores.findings(subject),
    ]:
        blocks.append(Findings(items))
    for other in subject.further:
        blocks += [Text(_lead(other)), Findings(_from_effects(other))]
    if found or subject.further:
        blocks.append(Text(_caveat(subject), "quiet"))
    elif subject.summary.empty:
        blocks.append(Text("The model has no coefficients, only baseline hazards.", "quiet"))
    elif not subject.fit.groups:
        blocks.append(Text("The model has no predictors, so see its estimates below."))
    return blocks


def _lead(effects: StatedEffects) -> str:
    if effects.fit.design is None:
        what = "terms" if effects.fit.edf else "coefficients"
        if is_time_to_event(effects.fit):
            return f"The clearest {what}. {survival.reading(effects.fit)}"
        scales = "scales" if effects.fit.family.modelled else "scale"
        return f"The clearest {what}, on the {effects.fit.family.name} model's own {scales}:"
    groups = " and the population of groups" * (default_groups(effects.fit) == "population")
    rows = wording.averaged_rows(effects.fit)
    how = f"averaged over {rows}{groups}, with the other variables as they are"
    what = wording.target(effects.fit, effects.quantity)
    if effects.of != "mean":
        if effects.variables.total > MOST_FINDINGS:
            how += f" (the {MOST_FINDINGS} clearest of {effects.variables.total:,})"
        return f"What each variable does to the {what}, {how}:"
    if effects.in_ratios and not effects.fit.follow_up:
        what = f"{wording.multiplied(effects.fit)} of {effects.fit.encoder.response_name}"
    return f"What each variable does to the predicted {what}, {how}:"


def _caveat(subject: Subject) -> str:
    text = (
        f"Brackets give {subject.intervals}. These are associations in the data: they show causes "
        "only if the study's design does, as a randomized experiment's would."
    )
    if subject.has_rows and any(
        change.variable in subject.effects.steps for change in subject.effects.leading
    ):
        text += " A step in a number is centred on each row's value, and kept within the data."
    text += survival.caveat(subject)
    total = (
        subject.effects.variables.total
        if subject.has_rows
        else len(wording.slope_names(subject.fit))
    )
    if total > MOST_FINDINGS:
        text += f" These are the {MOST_FINDINGS} clearest of {total:,}"
        text += ", and among so many some stand out by chance." if total >= 20 else "."
    return text


def _from_effects(effects: StatedEffects) -> list[Finding]:
    """A surface's two variables may have one finding between them."""
    return list(dict.fromkeys(_finding(effects, change) for change in effects.leading))


def _finding(effects: StatedEffects, change: Change) -> Finding:
    if not change.is_determined:
        text = f"The effect of {change.variable.name} is unknown. {why_undetermined(effects.fit)}"
        return Finding("?", text, "quiet")
    if centred := smooths.centred_finding(effects, change.variable):
        return centred
    is_telling = change.is_clear and effects.is_plausible(change)
    if not is_telling and (surface := smooths.surface_finding(effects, change.variable.name)):
        return surface
    if not effects.is_plausible(change):
        text = (
            f"The model gives no sound figure for {change.variable.name}. Changing it and nothing "
            "else moves the predictions by more than the whole range of "
            f"{effects.fit.encoder.response_name}, since they run off where rows are few. Use "
            "fewer terms or interactions, or the logarithm of a column that has a long tail."
        )
        return Finding("?", text, "quiet")
    if others := smooths.partners(effects, change.variable.name):
        found = _average_finding(effects, change)
        text = f"{found.text} This is an average, and may change with {listing(others)}: see the "
        return replace(found, text=f"{text}smooths below.")
    return _average_finding(effects, change)


def _average_finding(effects: StatedEffects, change: Change) -> Finding:
    if isinstance(change, Span):
        return _curve(effects, change)
    if survival.is_negligible(effects, change):
        text = f"{change.words} changes the {_changed(effects, change)} by less than "
        text += f"{survival.NEGLIGIBLE} points.{survival.ratio(effects, change)}"
        return Finding("\N{ALMOST EQUAL TO}\N{NO-BREAK SPACE}0 pts", text, "quiet")
    figure, text = (_ratio if effects.in_ratios else _difference)(effects, change)
    text += survival.shares(effects, change) if change.is_clear else ", so its direction is unclear"
    text += f".{survival.ratio(effects, change)}"
    turns = change.variable.levels is None and _turns(
        effects.curves[change.variable][change.outcome]
    )
    if turns:
        text += " That average hides a curve that goes both up and down: see the effects below."
    elif change.variable.is_factor and (others := len(change.variable.levels) - 2):
        text += f" The effects below give {counted(others, 'more level')}."
    return Finding(figure, text, "plain" if change.is_clear or turns else "quiet")


def _curve(effects: StatedEffects, span: Span) -> Finding:
    """A smooth that bends has no one slope, so its range is given."""
    points, values = effects.in_points, [span.estimate, span.lower, span.upper]
    if effects.in_ratios:
        size, lower, upper = ratios(values)
        figure, reach = f"\N{MULTIPLICATION SIGN}{size}", f"a factor of {size}"
    else:
        size, lower, upper = interval(
            *(x * (100 if points else 1) for x in values), finest=effects.finest
        )
        figure, reach = size + " pts" * points, f"a range of {size}{' points' * points}"
    what = _changed(effects, span)
    name, reach = span.variable.name, f"{reach} ({lower} to {upper})"
    if not span.is_clear:
        text = f"The {what} may not change with {name}. Its curve has {reach}, as noise could."
        return Finding(figure, text, "quiet")
    shape = SHAPES[span.peaks, span.dips]
    if period := cycle_of(effects.fit, span.variable):
        shape = f", which repeats every {period:g}{' days' * (span.variable.kind == 'date')}"
    text = (
        f"The {what} follows a curve in {name}{shape}. It is lowest near {span.lowest} and highest "
        f"near {span.highest}, {reach}."
    )
    if rise := wording.meaning(effects.fit, effects.of).rise:
        text += f" A higher value {rise}."
    return Finding(f"\N{UP DOWN ARROW}\N{NO-BREAK SPACE}{figure}", text)


def _changed(effects: StatedEffects, change: Change) -> str:
    """What it is a change in."""
    if effects.of != "mean":
        return wording.target(effects.fit, effects.of)
    if effects.in_ratios:
        return wording.multiplied(effects.fit)
    if isinstance(effects.quantity, Timed):
        return "share without the event"
    what = "probability" if effects.in_points else "prediction"
    return what if change.outcome is None else f"{what} of {change.outcome}"


def _ratio(effects: StatedEffects, change: Change) -> tuple[str, str]:
    """The figure and the sentence for a change in a log mean."""
    estimate, lower, upper = ratios([change.estimate, change.lower, change.upper])
    what = _changed(effects, change)
    text = f"{change.words} multiplies the {what} by {estimate} ({lower} to {upper})"
    return f"\N{MULTIPLICATION SIGN}{estimate}", text


def _difference(effects: StatedEffects, change: Change) -> tuple[str, str]:
    points, what = effects.in_points, f"the {_changed(effects, change)}"
    scale, unit = (100, " points") if points else (1, "")
    values = scale * np.array([change.estimate, change.lower, change.upper])
    estimate, lower, upper = interval(*values, finest=effects.finest)
    cause = survival.cause(effects, change)
    figure = f"{'+' * bool(change.estimate > 0)}{estimate}{' pts' * points}"
    if change.is_clear:
        size, *ends = interval(abs(values[0]), *sorted(np.abs(values[1:])), finest=effects.finest)
        verb = "raises" if change.lower > 0 else "lowers"
        text = f"{cause} {verb} {what} by {size}{unit} ({' to '.join(ends)})"
        _, rise, fall = wording.meaning(effects.fit, effects.of)
        return figure, text + f", which {rise if change.lower > 0 else fall}" * bool(rise)
    return figure, f"{cause} changes {what} by {estimate}{unit} ({lower} to {upper})"


def _turns(curve: pd.DataFrame) -> bool:
    """Whether the curve both rises and falls by more than its intervals can explain."""
    rises = (curve["lower"] > curve["upper"].cummin()).any()
    return bool(rises and (curve["upper"] < curve["lower"].cummax()).any())


def _from_terms(subject: Subject) -> list[Finding]:
    slopes = subject.summary.loc[wording.slope_names(subject.fit)]
    as_ratios = survival.ratio_names(subject.fit)
    findings = smooths.findings(subject)
    for row in wording.clearest(slopes, MOST_FINDINGS).itertuples():
        estimate, lower, upper = interval(row.estimate, row.lower, row.upper)
        text = f"The coefficient of {row.Index} is {estimate} ({lower} to {upper})."
        if row.Index in as_ratios:
            size, lower, upper = ratios([row.estimate, row.lower, row.upper])
            text = (
                f"The {wording.ratio(subject.fit)} of {row.Index} is {size} ({lower} to {upper})."
            )
            estimate = f"\N{MULTIPLICATION SIGN}{size}"
        clear = row.lower > 0 or row.upper < 0
        findings.append(Finding(estimate, text, "plain" if clear else "quiet"))
    return findings
