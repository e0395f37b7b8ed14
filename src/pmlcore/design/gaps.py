"""Which rows a formula can use, when is.na, ifelse or `missing` let some values be missing."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.columns import ColumnPlan
from pmlcore.design.evaluation import Learned, evaluate, is_missing
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError
from pmlcore.formula.expressions import NA, Column, Expression, columns_of, guarded_parts, walk
from pmlcore.formula.parsing import Formula
from pmlcore.formula.transforms import Typical
from pmlcore.io.files import name_rows, row_error

# Gaps that are fewer than this count and this share of the rows cannot show an effect of their own.
FEW_GAPS, FEW_SHARE = 5, 0.01
NO_LABEL = "(missing)"  # the group of the rows that have none


def usable_rows(
    table: pd.DataFrame,
    needs: Sequence[Expression],
    learned: Learned,
    training: bool = False,
    spared: Collection[str] = (),
) -> tuple[Selection, np.ndarray, dict[str, int]]:
    """The rows where all of `needs` have values, their mask, and by column the gaps in the rest.

    A row that lacks no column's value, and is dropped for an NA, is counted by its expression.
    A gap in a column that is `spared` costs no row.
    """
    guarded = set(chain.from_iterable(map(guarded_parts, needs))) - set(needs)
    optional = [name for name in table if Column(name) in guarded and name not in spared]
    rows, kept, dropped = Selection.complete(table, training, [*optional, *spared])
    doubtful = [need for need in needs if NA in walk(need) or not guarded.isdisjoint(walk(need))]
    if not (doubtful and len(rows)):
        return rows, kept, dropped
    positions, unexplained = np.asarray(rows.positions), table.notna().all(axis=1).to_numpy()
    whole = _as_if_known(rows, spared)
    for need in doubtful:
        lacking = positions[is_missing(need, whole, learned)]
        kept[lacking] = False
        dropped[need.name] = int(unexplained[lacking].sum())
    dropped |= {name: int(table[name][~kept].isna().sum()) for name in optional}
    rows = replace(rows, positions=np.flatnonzero(kept))
    return rows, kept, {name: count for name, count in dropped.items() if count}


def _as_if_known(rows: Selection, names: Collection[str]) -> Selection:
    """The rows with some value in these columns' gaps, so that only other gaps show."""
    filled = {}
    for name in filter(rows.columns.__contains__, names):
        values = typical_for_missing(rows.columns[name])
        filled[name] = np.zeros(len(values)) if pd.isna(values).all() else values
    return replace(rows, columns={**rows.columns, **filled})


def with_group_labels(formula: Formula, rows: Selection) -> Selection:
    """The rows with `NO_LABEL` in each gap among their groups' labels."""
    labelled = {}
    for name in filter(rows.columns.__contains__, formula.grouping_columns):
        if formula.missing != "drop" and pd.isna(rows.column(name)).any():
            labels = pd.Categorical(rows.columns[name])
            labels = labels if NO_LABEL in labels.categories else labels.add_categories(NO_LABEL)
            labelled[name] = labels.fillna(NO_LABEL)
    return replace(rows, columns={**rows.columns, **labelled})


def require_defined(formula: Formula, layout: ColumnPlan, rows: Selection) -> None:
    """Refuse rows in which a typical value does not suit the others, as in log(a - b)."""
    joined = (x for x in formula.variables if len(columns_of(x)) > 1 and formula.filled)
    for variable in joined:
        own = filter(rows.columns.__contains__, columns_of(variable))
        lacking = np.any([pd.isna(rows.column(name)) for name in own], axis=0)
        if (faulty := lacking & ~layout.defined_in([variable], rows)).any():
            note = f"{variable.name} is undefined at the typical values that fill the gaps"
            advice = "Make it a column of the table, with gaps of its own."
            raise row_error(f"{note} of {name_rows(rows, faulty)}. {advice}", rows, faulty, note)


def learn_gaps(formula: Formula, rows: Selection) -> tuple[Formula, Learned, dict[str, int]]:
    """The formula with its indicators, each filled column's typical value, and the gaps' counts."""
    counts = {name: int(pd.isna(rows.column(name)).sum()) for name in formula.spared}
    if empty := [name for name, count in counts.items() if count == len(rows)]:
        raise DataError(f"{empty[0]!r} has no value in any row used. Leave it out of the formula.")
    typical: Learned = {
        name: Typical.learn(evaluate(Column(name), rows, {}), name in formula.label_columns)
        for name in formula.filled
    }
    if formula.missing == "indicate":
        least = min(FEW_GAPS, FEW_SHARE * len(rows))
        formula = formula.indicating([name for name in typical if counts.get(name, 0) >= least])
    return formula, typical, {name: count for name, count in counts.items() if count}


def typical_for_missing(values: Any) -> Any:
    """A column with its median, or its commonest label, in place of each missing value."""
    absent = pd.isna(values)
    if absent.all() or not absent.any():
        return values
    seen, filled = values[~absent], values.copy()
    labelled = isinstance(values, pd.Categorical)
    filled[absent] = seen.value_counts().idxmax() if labelled else np.sort(seen)[len(seen) // 2]
    return filled
