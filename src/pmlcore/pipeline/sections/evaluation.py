"""What `pmlcore evaluate` says of a saved model on later rows."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.pages.drift import drift_table
from pmlcore.pipeline.calibration import DECILES, Calibration
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.evaluation import Evaluation
from pmlcore.pipeline.kinds import is_sound
from pmlcore.pipeline.measures import Estimate, Measure, measure
from pmlcore.pipeline.sections import actions
from pmlcore.report import Answer, Block, Figures, Section, Table, Text, Verdict, panels
from pmlcore.report.digits import counted, rounded, score, with_error
from pmlcore.shift import Shift

# A miscalibration is named if it is this many errors, since several are tried, and also matters:
# a tenth of the mean or of a typical miss, or this much of a slope of 1 or of a 95% coverage.
CLEAR, LEVEL, SLOPE, COVERAGE = 3.0, 0.1, 0.15, 0.025
FEW_ROWS = 100
MANY_LEFT_OUT = 0.1
HINDSIGHT = "That rival was chosen with hindsight, on these same rows."


def sections(found: Evaluation, shift: Shift | None) -> list[Section]:
    findings: list[Block] = [_answer(found), _verdict(found, shift)]
    notes = [found.realized.left_out, *found.realized.cautions]
    every = [
        Section("Findings", [*findings, *(Text(note, "quiet") for note in notes if note)]),
        Section("Risk", [_risks(found)]),
        Section("Decisions", _decisions(found.decisions) if found.decisions else []),
        Section("Calibration", _calibration(found)),
        Section("Drift", [_drift(shift)]),
    ]
    return [section for section in every if section.blocks]


def _leading(found: Evaluation) -> Measure:
    """The measure to answer with. For a time to an event, the log loss is the last choice."""
    held, losses = found.held, found.baselines or found.held.losses
    return measure(min(losses, key=lambda loss: held.is_censored and loss == "log"), held)


def _answer(found: Evaluation) -> Answer:
    by, held = _leading(found), found.held
    rows = counted(int(held.frequency.sum()), "row")
    name = by.name + f" for the event{held.by_horizon}" * (by.loss == "brier")
    risk = f"{name} is {by.text(by.level(held))}"
    if baseline := found.baselines.get(by.loss):
        risk += f", against {by.text(by.level(baseline))} with hindsight but no predictors"
    if not (own := found.decisions):
        return Answer(f"On {rows}, the model's {risk}.", by.definition)
    cost, blind = (with_error(*own.cost(x)) for x in (own.actions, own.blind))
    headline = (
        f"On {counted(int(own.held.frequency.sum()), 'row')}, acting on the model cost {cost} per "
        f"case, against {blind} for {actions.blind_way(own)}."
    )
    rival = "That is the best way without predictors, as only hindsight could tell."
    gains = " A negative cost is a gain." * (own.cost(own.actions)[0] < 0)
    return Answer(headline, f"{rival}{gains} The model's {risk}.")


def _verdict(found: Evaluation, shift: Shift | None) -> Verdict:
    if not is_sound(found.fitted):
        return Verdict("bad", "This fit failed its checks.", "Fit it again before relying on it.")
    if doubts := list(_doubts(found, shift)):
        headline = f"There are {len(doubts)} reasons for doubt."
        return doubts[0] if len(doubts) == 1 else Verdict("warning", headline, points=doubts)
    signs = {
        "The model beats having no predictors.": bool(found.baselines),
        "It shows no clear miscalibration.": bool(found.calibrations or found.coverage),
        "The rows show no clear drift.": shift is not None,
    }
    detail = " ".join(text for text, was_tried in signs.items() if was_tried)
    if found.held.frequency.sum() < FEW_ROWS:
        return Verdict("quiet", "These rows are so few that only a large fault would show.", detail)
    return Verdict("good", "These rows show no fault.", detail)


def _doubts(found: Evaluation, shift: Shift | None) -> Iterator[Verdict]:
    if found.is_of_training_rows:
        detail = "So these numbers flatter it. Give it later rows, or cross-validate."
        yield Verdict("warning", "The model was fitted to these very rows.", detail)
    yield from _no_gain(found)
    for name, each in found.calibrations.items():
        yield from _miscalibration(name, each)
    if widest := found.coverage.get(0.95):
        excess, error = widest.excess
        if _is_off((min(excess, 0), error), 0, COVERAGE):
            detail = f"The 95% ones held {actions.rate(0.95 + excess)} of the outcomes."
            yield Verdict("warning", "The model's intervals are too narrow.", detail)
    if shift:
        columns = listing(shift.columns, most=10)
        yield Verdict("warning", f"These rows look unlike the training rows in {columns}.")
    notes, unpriced = found.realized.later.notes, found.decisions.unpriced if found.decisions else 0
    for count, fate in ((notes != "").sum(), "could not be judged"), (unpriced, "have no costs"):
        if (share := count / len(notes)) > MANY_LEFT_OUT:
            detail = "The numbers here hold for the rest, which may be unlike them."
            yield Verdict("warning", f"{share:.0%} of the rows {fate}.", detail)


def _no_gain(found: Evaluation) -> Iterator[Verdict]:
    held, by, own = found.held, _leading(found), found.decisions
    if held.labels and np.count_nonzero(held.counts.sum(axis=0)) == 1:
        detail = "So predictors can show no gain on hindsight here."
        yield Verdict("warning", "All of these rows had the same outcome.", detail)
        return
    baseline = found.baselines.get(by.loss)
    if baseline and not by.is_worse(baseline, held):
        how = "clearly worse" if by.is_worse(held, baseline) else "not clearly better"
        headline = f"In {by.name}, the model is {how} than having no predictors."
        yield Verdict("warning", headline, HINDSIGHT)
    if own is None or (own.actions == own.blind).all():
        return
    saving, error = own.saving(own.blind)
    if not own.held.is_clear((saving, error)):
        how = "clearly dearer" if own.held.is_clear((-saving, error)) else "not clearly cheaper"
        headline = f"Acting on the model was {how} than {actions.blind_way(own)}."
        yield Verdict("warning", headline, HINDSIGHT)


def _miscalibration(name: str, own: Calibration) -> Iterator[Verdict]:
    expected, (excess, _) = own.expected, own.excess
    miss = np.sqrt(
        np.average((own.observed - own.cases * own.predicted) ** 2, weights=own.held.shares)
    )
    scale = min(expected, 1 - expected) if own.share else min(abs(expected), miss)
    if _is_off(own.excess, 0, LEVEL * scale):
        side, (predicted, observed) = "low" if excess > 0 else "high", _means(own)
        detail = f"Their mean is {predicted}, and the observed one {observed}."
    elif _is_off(own.slope, 1, SLOPE):
        side = "extreme" if own.slope[0] < 1 else "close to their mean"
        detail = f"The slope of the observed on the predicted is {with_error(*own.slope)}, not 1."
    else:
        return
    yield Verdict("warning", f"The predictions for {name} are too {side}.", detail)


def _is_off(estimate: Estimate, ideal: float, matters: float) -> bool:
    return bool(abs(estimate[0] - ideal) > max(CLEAR * estimate[1], matters))


def _means(own: Calibration) -> tuple[str, str]:
    """The predicted and the observed mean, as text."""
    expected, (excess, error) = own.expected, own.excess
    if own.share:
        return actions.rate(expected), with_error(100 * (expected + excess), 100 * error) + "%"
    return rounded([expected], 4 * error)[0], with_error(expected + excess, error)


def _risks(found: Evaluation) -> Table:
    held, lines = found.held, {}
    measures = [measure(loss, held) for loss in held.losses]
    for by in measures:
        lines[by.heading] = [by.text(by.level(held)), "", ""]
        if baseline := found.baselines.get(by.loss):
            lines[by.heading][1:] = (
                by.text(by.level(baseline)),
                by.text(by.gap(baseline, held), " pts"),
            )
    if own := found.decisions:
        costs = own.cost(own.actions), own.cost(own.blind), own.saving(own.blind)
        lines["Cost per case"] = [with_error(*cost) for cost in costs]
    for name, (record, k) in found.chances.items():
        if not held.is_censored and 0 < record.counts[:, k].sum() < record.counts.sum():
            label = f"AUC for {name}" if len(found.chances) > 1 else "AUC"
            lines[label] = [score(record.roc(k)[1]), "0.50", ""]
    columns = ["The model", "Hindsight, no predictors", "Better by"]
    cells = pd.DataFrame(lines.values(), pd.Index(lines, name="Measure"), columns)
    caption = (
        "± is one standard error. With no predictors, all rows get the one prediction that suits "
        "these rows best, which nobody could have known in advance."
    )
    return Table(cells, " ".join([caption, *(by.definition for by in measures)]))


def _decisions(own: Decisions) -> list[Block]:
    rule = Text(actions.rule(own))
    return [rule, actions.figure(own), *actions.given_costs(own), *actions.what_it_did(own)]


def _calibration(found: Evaluation) -> list[Block]:
    every = found.calibrations
    blocks: list[Block] = [_on_average(every)] if every else []
    if varied := {name: own for name, own in every.items() if len(own.table) > 1}:
        plots = [panels.calibration(name, own.table, own.share) for name, own in varied.items()]
        caption = (
            "Each dot is a group of rows, with a 95% confidence interval, and should lie near the "
            "dashed line."
        )
        blocks.append(Figures(plots, caption))
    if len(varied) == 1 and not found.decisions:  # whose table has the same deciles
        blocks.append(_deciles(*varied.values()))
    if found.coverage:
        blocks.append(_coverage(found.coverage, found.held.is_censored))
    return blocks or [Text("This model gives no probabilities to set against the rows.", "quiet")]


def _on_average(every: Mapping[str, Calibration]) -> Table:
    lines = [_means(own) for own in every.values()]
    cells = pd.DataFrame(lines, pd.Index(every, name="On average"), ["Predicted", "Observed"])
    caption = "± is one standard error."
    if slopes := {k: with_error(*x.slope) for k, x in every.items() if len(x.table) > 1}:
        cells["Slope"] = [slopes.get(name, "") for name in every]
        caption += (
            " The slope of the observed on the predicted should be 1. Under that, the predictions "
            "are too extreme."
        )
    return Table(cells, caption)


def _deciles(own: Calibration) -> Table:
    lines = []
    for predicted, (*numbers, cases) in zip(own.table.index, own.table.to_numpy(), strict=True):
        values = [predicted, *numbers]
        texts = (
            map(actions.rate, values)
            if own.share
            else rounded(values, np.ptp(numbers) or np.ptp(values))
        )
        mean, observed, lower, upper = texts
        lines.append([f"{cases:,.0f}", mean, observed, f"{lower} to {upper}"])
    index = pd.RangeIndex(1, len(lines) + 1, name="Decile" if len(lines) == DECILES else "Group")
    cells = pd.DataFrame(lines, index, ["Cases", "Predicted", "Observed", "95% interval"])
    return Table(cells, "The rows from the lowest prediction to the highest.")


def _coverage(coverage: Mapping[float, Calibration], is_censored: bool) -> Table:
    lines = {
        f"{level:.0%}": with_error(100 * (level + own.excess[0]), 100 * own.excess[1]) + "%"
        for level, own in coverage.items()
    }
    cells = pd.Series(lines, name="Outcomes within it").rename_axis("Interval").to_frame()
    caption = "How often an outcome lay in the model's interval for it."
    caption += " Censored ones are filled in by the model, which flatters it." * is_censored
    return Table(cells, caption)


def _drift(shift: Shift | None) -> Block:
    if shift is None:
        text = "This fit keeps no summary of its training rows. Fit it again to learn of drift."
        return Text(text, "quiet")
    if not shift:
        return Text("These rows' predictors show no clear difference from the training rows'.")
    return drift_table(shift, "Among these rows")
