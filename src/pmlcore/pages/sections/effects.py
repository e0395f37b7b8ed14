"""How the prediction moves with each variable."""

from collections.abc import Sequence

import pandas as pd

from pmlcore.pages import plots, sentences, wording
from pmlcore.pages.ratios import varies_by_row
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.pages.sentences import is_negligible
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.changes import Change
from pmlcore.prediction.curves import curve_groups
from pmlcore.prediction.spans import Span
from pmlcore.prediction.variables import Variable
from pmlcore.report import Block, Figures, Folded, Section, Table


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
    return sentences.changed(effects, effects.changes[0])


def _figures(effects: StatedEffects, drawn: Variable | None) -> list[Figures]:
    """The plots of the leading variables, but for one that is `drawn` already."""
    if effects.quantity == "link" or all(is_negligible(effects, c) for c in effects.changes):
        return []
    variables = [variable for variable in effects.curves if variable is not drawn]
    return [curves(effects, variables)] if variables else []


def curves(effects: StatedEffects, variables: Sequence[Variable]) -> Figures:
    fit, of, found = effects.fit, effects.quantity, {v: effects.curves[v] for v in variables}
    tables = (table for curve in found.values() for table in curve.values())
    gaps = any(table["estimate"].isna().any() for table in tables)
    what = wording.target(fit, of) + " in a typical group" * (curve_groups(fit, of) == "typical")
    name = variables[0].name if len(variables) == 1 else "one variable"
    marks = wording.in_turn({"bands" if v.levels is None else "bars": None for v in variables})
    caption = (
        f"The predicted {what}, averaged over {wording.averaged_rows(fit)}, if every row had the "
        f"given value of {name}. {marks.capitalize()} are {wording.intervals(fit)}."
    )
    caption += " Each plot has its own scale." * (len(variables) > 1)
    caption += " A gap is where the rows determine nothing." * gaps
    return Figures(plots.effect_panels(fit, found, of), caption)


def _table(effects: StatedEffects, changes: Sequence[Change]) -> Table:
    fit, of, (variables, total) = effects.fit, effects.quantity, effects.variables
    lines, unit = {}, ", in percentage points" * effects.in_points
    for c in changes:
        name = c.words if c.outcome is None else f"{c.outcome}: {c.words}"
        lines[name] = (
            sentences.numbers(effects, c) if c.is_determined else ["not determined", "", ""]
        )
    cells = pd.DataFrame(lines, ["Effect", "2.5%", "97.5%"]).T.rename_axis("Change")
    logs = {words: log for words, log in effects.log_ratios.items() if words in lines}
    if logs:
        beside = [sentences.as_ratio(logs[name]) if name in logs else "" for name in lines]
        cells[wording.ratio_in_full(fit).capitalize()] = beside
    caption = f"The average change in the predicted {wording.target(fit, of)}{unit}."
    if effects.in_ratios:
        what = f"{wording.multiplied(fit)} of {fit.encoder.response_name}"
        what = wording.target(fit, of) if of == "link" else what
        caption = f"The factor by which the {what} is multiplied."
    with_ratios = changes if of == "link" else logs.values()
    if any(varies_by_row(change.variable) for change in with_ratios):
        caption += " A ratio that differs between rows is given as its geometric mean."
    if any(isinstance(change, Span) for change in changes):
        caption += " A curve is taken from its lowest point to its highest."
    if total > len(variables) and changes[0].variable is not effects.focused:
        caption += f" These are the {len(variables)} clearest of {total:,} variables."
    factors = {change.variable for change in changes if change.variable.is_factor}
    if any(len(v.levels) < len(pd.unique(v.values)) for v in factors):
        caption += " Of a factor's many levels, the commonest are shown."
    return Table(cells, caption, words=[*cells.columns[3:]])
