"""The rows and columns from which a first model is chosen."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.pipeline.starter.columns import Column, objection, read_columns, words
from pmlcore.pipeline.tables import Table

MOST_ROWS, LEAST_ROWS, MOST_CELLS = 15_000, 3000, 1_500_000
BIRTHS = {"birth", "birthday", "birthdate", "born", "dob"}
SAME = 0.9999  # a correlation
FOLDER_GAPS, FOLDER_LEVELS = 0.02, 30


@dataclass(eq=False)
class Sample:
    """Some of the rows that have a response, in a random order that is always the same.

    Attributes:
        response: in all the rows that have one. `y` is that of the sample.
        left_out: the reason for each column that is not among the `columns`.
        time: the first column of dates that every row has, other than those of birth.
    """

    response: pd.Series
    y: pd.Series
    columns: list[Column] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    time: Column | None = None

    @classmethod
    def of(cls, table: Table, response: pd.Series, has_classes: bool) -> Self:
        names = [name for name in table.header() if name != response.name]
        known = response.notna().to_numpy()
        size = np.clip(MOST_CELLS // max(len(names), 1), LEAST_ROWS, MOST_ROWS)
        rows = _drawn(response[known], size, has_classes)
        sample = cls(response[known], response[known].iloc[rows].reset_index(drop=True))
        for name, whole in read_columns(table, names) if names else ():
            if isinstance(whole, str):
                sample.left_out[name] = whole
            elif reason := objection(whole[known]) or _too_rare(whole[known].iloc[rows]):
                sample.left_out[name] = reason
            else:
                sample._add(Column.of(whole[known], rows), table.is_folder)
        return sample

    def _add(self, column: Column, is_folder: bool) -> None:
        if is_folder and column.gaps > FOLDER_GAPS:
            self.left_out[column.name] = "a folder's rows that have gaps cannot be fitted."
        elif is_folder and column.levels > FOLDER_LEVELS:
            self.left_out[column.name] = "too many labels, since a folder takes no group terms."
        elif original := next((c for c in self.columns if _is_copy(column, c)), None):
            self.left_out[column.name] = f"it repeats {original.name!r}."
        else:
            self.columns.append(replace(column, is_grouping=False) if is_folder else column)
            is_time = column.is_date and not column.gaps and BIRTHS.isdisjoint(words(column.name))
            self.time = self.time or (column if is_time else None)


def _is_copy(column: Column, other: Column) -> bool:
    """Whether they put the rows in the same order, as one quantity in two units does."""
    same_kind = column.levels == other.levels and column.is_date == other.is_date
    return same_kind and abs(column.direction @ other.direction) > SAME


def _too_rare(sampled: pd.Series) -> str | None:
    return "nearly constant, or nearly empty." if sampled.nunique() < 2 else None


def _drawn(response: pd.Series, size: int, has_classes: bool) -> np.ndarray:
    """Rare classes are kept whole, which changes only the intercepts of their log odds."""
    order = np.random.default_rng(1).permutation(len(response))
    if not has_classes:
        return order[:size]
    codes = pd.Series(pd.factorize(response)[0][order])
    turns = codes.groupby(codes).cumcount().to_numpy()
    return order[np.sort(np.argsort(turns, kind="stable")[:size])]
