"""How the prediction moves with each variable."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pmlcore.pages import effect_plots, sizes, wording
from pmlcore.pages.ratios import varies_by_row
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.changes import Change
from pmlcore.prediction.curves import curve_groups
from pmlcore.prediction.interactions import Interaction
from pmlcore.prediction.spans import Span
from pmlcore.prediction.variables import Variable
from pmlcore.report import Block, Figures, Folded, Panel, Section, Table

UNKNOWN = ["not determined", "", ""]

Line = tuple[str, Change, Change | None]  # of the table: a change's words, itself and its log ratio


def section(subject: Subject) -> Section | None:
    if not subject.has_rows:
        return Section("Effects", [NEEDS_ROWS])
    blocks: list[Block] = []
    for effects in subject.stated:
        blocks += _figures(effects, effects.drawn_first if effects is subject.stated[0] else None)
        own = [c for c in effects.changes if effects.focused in (None, c.variable)]
        blocks.append(_table(effects, own))
    if subject.is_focused:
        tables = [
            _table(effects, others)
            for effects in (subject.effects, *subject.further)
            if (others := [c for c in effects.changes if c.variable != effects.focused])
        ]
        blocks += [Folded("The variables that are adjusted for", tables)] if tables else []
    return Section("Effects", blocks) if blocks else None


def target(effects: StatedEffects) -> str:
    """What all the effects are changes in."""
    if effects.fit.family.linear_predictors:
        return wording.target(effects.fit, effects.quantity)
    return sizes.changed(effects, effects.changes[0])


def _figures(effects: StatedEffects, drawn: Variable | None) -> list[Figures]:
    """The plots of the leading variables, but for one that is `drawn` already."""
    if all(sizes.is_negligible(effects, c) for c in effects.changes):
        return []
    shown = {_pair(effects, drawn)} if drawn else set()
    variables = []
    for change in effects.leading:
        pair = _pair(effects, change.variable)
        if pair not in shown and _is_worth_a_plot(effects, change):
            shown.add(pair)
            variables.append(change.variable)
    return [curves(effects, variables)] if variables else []


def _is_worth_a_plot(effects: StatedEffects, change: Change) -> bool:
    """A line that may be flat, or the averages at two levels, would add nothing to its finding."""
    variable = change.variable
    if variable.levels is None:
        has_shape = change.is_clear or effects.has_curve(variable)
    else:
        has_shape = len(variable.levels) > 2
    return bool(has_shape or effects.split(variable)) and effects.has_plot(variable)


def _pair(effects: StatedEffects, variable: Variable) -> frozenset[str]:
    """The names in a variable's plot. Two variables that interact have one plot between them."""
    split = effects.split(variable)
    return frozenset([variable.name, split.pair.by.name if split else variable.name])


def curves(effects: StatedEffects, variables: Sequence[Variable]) -> Figures:
    fit, of = effects.fit, effects.quantity
    what = wording.target(fit, of) + " in a typical group" * (curve_groups(fit, of) == "typical")
    given = (
        "the values shown" if len(variables) > 1 or effects.split(variables[0]) else "that value"
    )
    caption = (
        f"The predicted {what}, averaged over {wording.averaged_rows(fit)} as if each had {given}, "
        f"with {wording.intervals(fit)}."
    )
    caption += " Each plot has its own scale." * (len(variables) > 1)
    if not all(c.is_determined for c in effects.changes if c.variable in variables):
        caption += " A gap is where the rows determine nothing."
    return Figures([_panel(effects, variable) for variable in variables], caption)


def _panel(effects: StatedEffects, variable: Variable) -> Panel:
    """An interaction of a factor and a number has the number on its axis."""
    fit, of = effects.fit, effects.quantity
    if not (split := effects.split(variable)):
        return effect_plots.of_curves(fit, {variable: effects.curves[variable]}, of)[0]
    pair, outcome = split.pair, next(iter(split.stated.values())).outcome
    if variable.levels is not None and pair.by.levels is None:
        pair = Interaction(fit, pair.by, variable)
    found = split.curves if pair is split.pair else pair.curves(of)
    return effect_plots.of_interaction(pair, found, of, outcome)


def _lines(effects: StatedEffects, change: Change) -> Iterator[Line]:
    """A line for a change, and one for each value of any variable that it depends on."""
    outcome = "" if change.outcome is None else f"{change.outcome}: "
    if not (split := effects.split(change.variable)):
        yield outcome + change.words, change, effects.log_ratios.get(change.words)
        return
    if not split.is_curved:
        yield f"{outcome}{change.words}, on average", change, effects.log_ratios.get(change.words)
    for label, own in split.changes.items():
        for c in own:
            if c.outcome == change.outcome and (
                c.variable.levels is None or c.words == change.words
            ):
                words = outcome + split.labelled(label, c).words
                yield words, c, split.log_ratios.get((label, c.words))


def _table(effects: StatedEffects, changes: Sequence[Change]) -> Table:
    lines = [line for change in changes for line in _lines(effects, change)]
    rows = [sizes.numbers(effects, c) if c.is_determined else UNKNOWN for _, c, _ in lines]
    names = pd.Index([words for words, _, _ in lines], name="Change")
    cells = pd.DataFrame(rows, names, ["Effect", "2.5%", "97.5%"])
    if any(log for _, _, log in lines):
        beside = [sizes.as_ratio(log) if log else "" for _, _, log in lines]
        cells[wording.ratio_in_full(effects.fit).capitalize()] = beside
    return Table(cells, _caption(effects, changes, lines), words=[*cells.columns[3:]])


def _caption(effects: StatedEffects, changes: Sequence[Change], lines: Sequence[Line]) -> str:
    fit, of, (variables, total, _) = effects.fit, effects.quantity, effects.variables
    logs = [log for _, _, log in lines if log]
    unit = ", in percentage points" * effects.in_points
    caption = f"The average change in the predicted {wording.target(fit, of)}{unit}."
    if effects.in_ratios:
        what = wording.target(fit, of) if of == "link" else sizes.changed(effects, changes[0])
        caption = f"The factor by which the {what} is multiplied."
    with_ratios = changes if of == "link" else logs
    if any(varies_by_row(change.variable) for change in with_ratios):
        caption += " A ratio that differs between rows is given as its geometric mean."
    if any(map(sizes.is_open_ended, logs)):
        caption += " Where a ratio is too extreme for the rows to measure, only its bound is given."
    if any(isinstance(change, Span) for _, change, _ in lines):
        caption += " A curve goes from its lowest point to its highest, outermost rows aside."
    if total > len(variables) and changes[0].variable is not effects.focused:
        caption += f" These are the {len(variables)} clearest of {total:,} variables."
    factors = {change.variable for change in changes if change.variable.is_factor}
    if any(len(v.levels) < len(pd.unique(v.values)) for v in factors):
        caption += " Of a factor's many levels, the commonest are shown."
    return caption
