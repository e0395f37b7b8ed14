"""How the prediction moves with each variable."""

import pandas as pd

from pmlcore.pages import plots, wording
from pmlcore.pages.ratios import varies_by_row
from pmlcore.pages.sections import survival
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.effects import Change, curve_groups
from pmlcore.prediction.spans import Span
from pmlcore.report import Block, Figures, Section, Table
from pmlcore.report.digits import interval, ratios


def section(subject: Subject) -> Section | None:
    if not subject.has_rows:
        return Section("Effects", [NEEDS_ROWS])
    blocks = [block for each in (subject.effects, *subject.further) for block in _blocks(each)]
    return Section("Effects", blocks) if blocks else None


def _blocks(effects: StatedEffects) -> list[Block]:
    if not effects.changes:
        return []
    if effects.quantity == "link" or all(
        survival.is_negligible(effects, c) for c in effects.changes
    ):
        return [_table(effects)]
    return [_curves(effects), _table(effects)]


def _curves(effects: StatedEffects) -> Figures:
    fit, of = effects.fit, effects.quantity
    tables = (table for curve in effects.curves.values() for table in curve.values())
    gaps = any(table["estimate"].isna().any() for table in tables)
    what = wording.target(fit, of) + " in a typical group" * (curve_groups(fit, of) == "typical")
    return Figures(
        plots.effect_panels(fit, effects.curves, of),
        f"The predicted {what}, averaged over {wording.averaged_rows(fit)}, if every row had "
        f"the given value of one variable and kept its others. Bands and bars are "
        f"{wording.intervals(effects.fit)}. Each plot has its own scale."
        + " A gap is where the rows determine nothing."
        * gaps,
    )


def _table(effects: StatedEffects) -> Table:
    fit, of, (variables, total) = effects.fit, effects.quantity, effects.variables
    scale, unit = (100, ", in percentage points") if effects.in_points else (1, "")
    lines, as_ratios = {}, effects.in_ratios
    for c in effects.changes:
        values = [scale * x for x in (c.estimate, c.lower, c.upper)]
        name = c.words if c.outcome is None else f"{c.outcome}: {c.words}"
        numbers = ratios(values) if as_ratios else interval(*values, finest=effects.finest)
        lines[name] = numbers if c.is_determined else ["not determined", "", ""]
    cells = pd.DataFrame(lines, ["Effect", "2.5%", "97.5%"]).T.rename_axis("Change")
    if effects.log_ratios:
        beside = {words: _ratio(change) for words, change in effects.log_ratios.items()}
        cells[str(wording.ratio(fit)).capitalize()] = [beside.get(name, "") for name in lines]
    caption = f"The average change in the predicted {wording.target(fit, of)}{unit}."
    if as_ratios:
        what = f"{wording.multiplied(fit)} of {fit.encoder.response_name}"
        what = wording.target(fit, of) if of == "link" else what
        caption = f"The factor by which the {what} is multiplied."
    with_ratios = effects.changes if of == "link" else effects.log_ratios.values()
    if any(varies_by_row(change.variable) for change in with_ratios):
        caption += " A ratio that differs between rows is given as its geometric mean."
    if any(isinstance(change, Span) for change in effects.changes):
        caption += " A smooth that bends is taken from its lowest point to its highest."
    if total > len(variables):
        caption += f" These are the {len(variables)} clearest of {total:,} variables."
    if any(v.is_factor and len(v.levels) < len(pd.unique(v.values)) for v in variables):
        caption += " Of a factor's many levels, the commonest are shown."
    return Table(cells, caption, words=[*cells.columns[3:]])


def _ratio(change: Change) -> str:
    return "{} ({} to {})".format(*ratios([change.estimate, change.lower, change.upper]))
