"""Which rows a formula can use, when is.na and ifelse let some of their values be missing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.evaluation import Learned, is_missing
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import NA, Column, Expression, guarded_parts, walk


def usable_rows(
    table: pd.DataFrame, needs: Sequence[Expression], learned: Learned, training: bool = False
) -> tuple[Selection, np.ndarray, dict[str, int]]:
    """The rows where all of `needs` have values, their mask, and by column the gaps in the rest.

    A row that lacks no column's value, and is dropped for an NA, is counted by its expression.
    """
    guarded = set(chain.from_iterable(map(guarded_parts, needs))) - set(needs)
    optional = [name for name in table if Column(name) in guarded]
    rows, kept, dropped = Selection.complete(table, training, optional)
    doubtful = [need for need in needs if NA in walk(need) or not guarded.isdisjoint(walk(need))]
    if not (doubtful and len(rows)):
        return rows, kept, dropped
    positions, unexplained = np.asarray(rows.positions), table.notna().all(axis=1).to_numpy()
    for need in doubtful:
        lacking = positions[is_missing(need, rows, learned)]
        kept[lacking] = False
        dropped[need.name] = int(unexplained[lacking].sum())
    dropped |= {name: int(table[name][~kept].isna().sum()) for name in optional}
    rows = replace(rows, positions=np.flatnonzero(kept))
    return rows, kept, {name: count for name, count in dropped.items() if count}


def typical_for_missing(values: Any) -> Any:
    """A column with its median, or its commonest label, in place of each missing value."""
    absent = pd.isna(values)
    if absent.all() or not absent.any():
        return values
    seen, filled = values[~absent], values.copy()
    labelled = isinstance(values, pd.Categorical)
    filled[absent] = seen.value_counts().idxmax() if labelled else np.sort(seen)[len(seen) // 2]
    return filled
