"""The rows and columns from which a first model is chosen."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.pipeline.starter.columns import NEARLY_CONSTANT, Column, objection, read_columns, words
from pmlcore.pipeline.tables import Table

MOST_ROWS, LEAST_ROWS, MOST_CELLS = 15_000, 3000, 1_500_000
BIRTHS = {"birth", "birthday", "birthdate", "born", "dob"}
SAME = 0.9999  # a correlation
FOLDER_GAPS, FOLDER_LEVELS = 0.02, 30


@dataclass(eq=False)
class Sample:
    """Some of the rows that have a response, in a random order that is always the same.

    Attributes:
        response: in all the rows that have one. `rows` are the sample's positions among those.
        left_out: the reason for each column that is not among the `columns`.
        times: like `response`, the first dates that every row has, other than those of birth.
    """

    response: pd.Series
    rows: np.ndarray
    columns: list[Column] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    times: pd.Series | None = None

    @classmethod
    def of(cls, table: Table, response: pd.Series, has_classes: bool) -> Self:
        names = [name for name in table.header() if name != response.name]
        known = response.notna().to_numpy()
        size = np.clip(MOST_CELLS // max(len(names), 1), LEAST_ROWS, MOST_ROWS)
        sample = cls(response[known], _drawn(response[known], size, has_classes))
        for name, whole in read_columns(table, names) if names else ():
            reason = whole if isinstance(whole, str) else sample._add(whole[known], table.is_folder)
            if reason:
                sample.left_out[name] = reason
        return sample

    @cached_property
    def y(self) -> pd.Series:
        return self.response.iloc[self.rows].reset_index(drop=True)

    def _add(self, whole: pd.Series, is_folder: bool) -> str | None:
        """Take a column in, or say why not."""
        if reason := objection(whole):
            return reason
        column = Column.of(whole, self.rows)
        if column.values.nunique() < 2:
            return NEARLY_CONSTANT
        if is_folder and column.gaps > FOLDER_GAPS:
            return "a folder's rows that have gaps cannot be fitted."
        if is_folder and column.levels > FOLDER_LEVELS:
            return "too many labels, since a folder takes no group terms."
        if original := next((other for other in self.columns if _is_copy(column, other)), None):
            return f"it repeats {original.name!r}."
        self.columns.append(replace(column, is_grouping=False) if is_folder else column)
        is_time = column.is_date and not column.gaps and BIRTHS.isdisjoint(words(column.name))
        if is_time and self.times is None:
            self.times = whole
        return None


def _is_copy(column: Column, other: Column) -> bool:
    """Whether they put the rows in the same order, as one quantity in two units does."""
    same_kind = column.levels == other.levels and not (column.is_date or other.is_date)
    return same_kind and abs(column.direction @ other.direction) > SAME


def _drawn(response: pd.Series, size: int, has_classes: bool) -> np.ndarray:
    """Rare classes are kept whole, which changes only the intercepts of their log odds."""
    order = np.random.default_rng(1).permutation(len(response))
    if not has_classes:
        return order[:size]
    codes = pd.Series(pd.factorize(response)[0][order])
    turns = codes.groupby(codes).cumcount().to_numpy()
    return order[np.sort(np.argsort(turns, kind="stable")[:size])]
