"""What was found, in plain words, and whether to trust it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.information import entropy
from pmlcore.pages import wording
from pmlcore.pages.sections import groups, prior, smooths, survival
from pmlcore.pages.sections.subject import MOST_FINDINGS, Subject
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary, is_time_to_event, responses
from pmlcore.prediction.draws import ParameterPoints
from pmlcore.prediction.effects import Change, cycle_of, default_groups, why_undetermined
from pmlcore.prediction.quantities import Timed
from pmlcore.prediction.spans import Span
from pmlcore.report import Block, Finding, Findings, Text
from pmlcore.report.digits import counted, interval, ratios

WORSE_THAN_AVERAGE = -0.05  # an R² that no prior's pull or sampling error explains
SHAPES = {  # by whether a curve peaks, and whether it dips
    (False, False): "",
    (True, False): ", which rises to a peak and falls again",
    (False, True): ", which falls to a trough and rises again",
    (True, True): ", which goes both up and down",
}


def blocks(subject: Subject) -> list[Block]:
    blocks: list[Block] = [*survival.notices(subject), *prior.notices(subject)]
    found = _from_effects(subject) if subject.has_rows else _from_terms(subject)
    if found:
        blocks.append(Text(_lead(subject)))
    scores = [*_accuracy(subject), *survival.concordance(subject), *_information(subject)]
    scores += _recovery(subject)
    if items := [*found, *survival.baselines(subject), *groups.findings(subject), *scores]:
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


def _lead(subject: Subject) -> str:
    if not subject.has_rows:
        what = "terms" if subject.partial_effects else "coefficients"
        if is_time_to_event(subject.fit):
            return f"The clearest {what}. {survival.reading(subject.fit)}"
        scales = "scales" if subject.fit.family.modelled else "scale"
        return f"The clearest {what}, on the {subject.fit.family.name} model's own {scales}:"
    groups = " and the population of groups" * (default_groups(subject.fit) == "population")
    rows = wording.averaged_rows(subject.fit)
    how = f"averaged over {rows}{groups}, with the other variables as they are"
    what = wording.target(subject.fit, subject.quantity)
    if subject.of != "mean":
        if subject.variables.total > MOST_FINDINGS:
            how += f" (the {MOST_FINDINGS} clearest of {subject.variables.total:,})"
        return f"What each variable does to the {what}, {how}:"
    if subject.in_ratios and not subject.fit.follow_up:
        what = f"{wording.multiplied(subject.fit)} of {subject.fit.encoder.response_name}"
    return f"What each variable does to the predicted {what}, {how}:"


def _caveat(subject: Subject) -> str:
    text = (
        f"Brackets give {subject.intervals}. These are associations in the data: they show causes "
        "only if the study's design does, as a randomized experiment's would."
    )
    if subject.has_rows and any(change.variable in subject.steps for change in subject.leading):
        text += " A step in a number is centred on each row's value, and kept within the data."
    text += survival.caveat(subject)
    total = subject.variables.total if subject.has_rows else len(wording.slope_names(subject.fit))
    if total > MOST_FINDINGS:
        text += f" These are the {MOST_FINDINGS} clearest of {total:,}"
        text += ", and among so many some stand out by chance." if total >= 20 else "."
    return text


def _from_effects(subject: Subject) -> list[Finding]:
    """A surface's two variables may have one finding between them."""
    return list(dict.fromkeys(_finding(subject, change) for change in subject.leading))


def _finding(subject: Subject, change: Change) -> Finding:
    if not change.is_determined:
        text = f"The effect of {change.variable.name} is unknown. {why_undetermined(subject.fit)}"
        return Finding("?", text, "quiet")
    if centred := smooths.centred_finding(subject, change.variable):
        return centred
    is_telling = change.is_clear and subject.is_plausible(change)
    if not is_telling and (surface := smooths.surface_finding(subject, change.variable.name)):
        return surface
    if not subject.is_plausible(change):
        text = (
            f"The model gives no sound figure for {change.variable.name}. Changing it and nothing "
            "else moves the predictions by more than the whole range of "
            f"{subject.fit.encoder.response_name}, since they run off where rows are few. Use "
            "fewer terms or interactions, or the logarithm of a column that has a long tail."
        )
        return Finding("?", text, "quiet")
    if others := smooths.partners(subject, change.variable.name):
        found = _average_finding(subject, change)
        text = f"{found.text} This is an average, and may change with {listing(others)}: see the "
        return replace(found, text=f"{text}smooths below.")
    return _average_finding(subject, change)


def _average_finding(subject: Subject, change: Change) -> Finding:
    if isinstance(change, Span):
        return _curve(subject, change)
    if survival.is_negligible(subject, change):
        text = f"{change.words} changes the {_changed(subject, change)} by less than "
        text += f"{survival.NEGLIGIBLE} points.{survival.ratio(subject, change)}"
        return Finding("\N{ALMOST EQUAL TO}\N{NO-BREAK SPACE}0 pts", text, "quiet")
    figure, text = (_ratio if subject.in_ratios else _difference)(subject, change)
    text += survival.shares(subject, change) if change.is_clear else ", so its direction is unclear"
    text += f".{survival.ratio(subject, change)}"
    turns = change.variable.levels is None and _turns(
        subject.curves[change.variable][change.outcome]
    )
    if turns:
        text += " That average hides a curve that goes both up and down: see the effects below."
    elif change.variable.is_factor and (others := len(change.variable.levels) - 2):
        text += f" The effects below give {counted(others, 'more level')}."
    return Finding(figure, text, "plain" if change.is_clear or turns else "quiet")


def _curve(subject: Subject, span: Span) -> Finding:
    """A smooth that bends has no one slope, so its range is given."""
    points, values = subject.in_points, [span.estimate, span.lower, span.upper]
    if subject.in_ratios:
        size, lower, upper = ratios(values)
        figure, reach = f"\N{MULTIPLICATION SIGN}{size}", f"a factor of {size}"
    else:
        size, lower, upper = interval(
            *(x * (100 if points else 1) for x in values), finest=subject.finest
        )
        figure, reach = size + " pts" * points, f"a range of {size}{' points' * points}"
    what = _changed(subject, span)
    name, reach = span.variable.name, f"{reach} ({lower} to {upper})"
    if not span.is_clear:
        text = f"The {what} may not change with {name}. Its curve has {reach}, as noise could."
        return Finding(figure, text, "quiet")
    shape = SHAPES[span.peaks, span.dips]
    if period := cycle_of(subject.fit, span.variable):
        shape = f", which repeats every {period:g}{' days' * (span.variable.kind == 'date')}"
    text = (
        f"The {what} follows a curve in {name}{shape}. It is lowest near {span.lowest} and highest "
        f"near {span.highest}, {reach}."
    )
    if rise := wording.meaning(subject.fit, subject.of).rise:
        text += f" A higher value {rise}."
    return Finding(f"\N{UP DOWN ARROW}\N{NO-BREAK SPACE}{figure}", text)


def _changed(subject: Subject, change: Change) -> str:
    """What it is a change in."""
    if subject.of != "mean":
        return wording.target(subject.fit, subject.of)
    if subject.in_ratios:
        return wording.multiplied(subject.fit)
    if isinstance(subject.quantity, Timed):
        return "share without the event"
    what = "probability" if subject.in_points else "prediction"
    return what if change.outcome is None else f"{what} of {change.outcome}"


def _ratio(subject: Subject, change: Change) -> tuple[str, str]:
    """The figure and the sentence for a change in a log mean."""
    estimate, lower, upper = ratios([change.estimate, change.lower, change.upper])
    what = _changed(subject, change)
    text = f"{change.words} multiplies the {what} by {estimate} ({lower} to {upper})"
    return f"\N{MULTIPLICATION SIGN}{estimate}", text


def _difference(subject: Subject, change: Change) -> tuple[str, str]:
    points, what = subject.in_points, f"the {_changed(subject, change)}"
    scale, unit = (100, " points") if points else (1, "")
    values = scale * np.array([change.estimate, change.lower, change.upper])
    estimate, lower, upper = interval(*values, finest=subject.finest)
    cause = survival.cause(subject, change)
    figure = f"{'+' * bool(change.estimate > 0)}{estimate}{' pts' * points}"
    if change.is_clear:
        size, *ends = interval(abs(values[0]), *sorted(np.abs(values[1:])), finest=subject.finest)
        verb = "raises" if change.lower > 0 else "lowers"
        text = f"{cause} {verb} {what} by {size}{unit} ({' to '.join(ends)})"
        _, rise, fall = wording.meaning(subject.fit, subject.of)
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


def _percent(share: float) -> str:
    """Only the whole is called 100%."""
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _accuracy(subject: Subject) -> list[Finding]:
    if not subject.simulates or not subject.changes:
        return []
    flatters = "in the rows it was fitted to. Expect less in new rows."
    if is_binary(subject.fit):
        if np.isnan(auc := subject.calibration[subject.fit.event].auc()):
            return []
        text = (
            f"Of two cases, one with {wording.event_name(subject.fit)} and one without, the model "
            f"gives the first the higher probability {_percent(auc)} of the time, {flatters}"
        )
        return [Finding(f"AUC {auc:.2f}", text)]
    replicates = subject.replicates
    if (
        replicates.has_classes
        or replicates.rates is not None
        or not (variance := replicates.observed.var())
    ):
        return []
    share = 1 - np.mean((replicates.observed - replicates.predicted) ** 2) / variance
    name = subject.fit.encoder.response_name
    if share < WORSE_THAN_AVERAGE:
        text = (
            f"Some rows' predictions are so far off that the plain average of {name} has a smaller "
            "squared error. If a column has a long tail, try its logarithm."
        )
        return [Finding("R² < 0", text, "warning")]
    share = max(0, share)
    text = f"The model accounts for {_percent(share)} of the variance of {name}, {flatters}"
    return [Finding(f"R² {share:.2f}", text)]


def _information(subject: Subject) -> list[Finding]:
    """The entropy of the classes, less the model's log loss."""
    fit = subject.fit
    if fit.design is None or not has_classes(fit) or not subject.changes:
        return []
    counts = np.bincount(pd.factorize(responses(fit, "a report"))[0], fit.design.frequency)
    whole = entropy(counts, base=2)
    learned = max(0, whole + _fitted_log_likelihood(fit) / counts.sum() / np.log(2))
    text = (
        f"Without the model, {fit.encoder.response_name} holds {whole:.2f} bits of uncertainty per "
        f"row. The model removes {_percent(learned / whole)} of that, in the rows it was "
        "fitted to."
    )
    return [Finding(f"{learned:.2f} bits", text)]


def _fitted_log_likelihood(fit: Posterior) -> float:
    """That at the estimates of every term. A marginal one has integrated some terms out."""
    if not fit.result.statistics.get("likelihood"):
        return fit.log_likelihood
    design, at = fit.training_rows("a report"), ParameterPoints.at_estimate(fit)
    logs = at.log_density(fit.kept_columns(design.inputs), responses(fit, "a report"))
    return float(logs.sum() if design.frequency is None else logs @ design.frequency)


def _recovery(subject: Subject) -> list[Finding]:
    held = subject.holds_truth
    if held.empty:
        return []
    text = f"The table was simulated, and {held.sum():,} of {counted(len(held), 'interval')} "
    text += f"{'holds' if held.sum() == 1 else 'hold'} the true value."
    if not held.all():
        text += f" Missed: {listing(held.index[~held])}. About 1 in 20 should miss by chance."
    return [Finding(f"{held.sum():,} of {len(held):,}", text, "good" if held.all() else "plain")]
