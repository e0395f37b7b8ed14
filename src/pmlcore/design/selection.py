"""Rows of a typed table, chosen without copying it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.formula.limits import BLOCK_ROWS
from pmlcore.io.columns import Kind, kind_of


@dataclass(frozen=True)
class Selection:
    """The rows at `positions`. A value that is undefined is an error only where it is `needed`."""

    columns: Mapping[str, np.ndarray | pd.Categorical]
    kinds: Mapping[str, Kind]
    labels: pd.Index
    positions: range | np.ndarray
    training: bool
    attrs: Mapping[str, Any] = field(default_factory=dict)
    needed: np.ndarray | bool = True

    @classmethod
    def of(cls, table: pd.DataFrame, training: bool = False) -> Self:
        """All the rows."""
        columns, kinds = {}, {}
        for name, series in table.items():
            kinds[name] = kind_of(series)
            coded = isinstance(series.dtype, pd.CategoricalDtype | pd.Int64Dtype)
            columns[name] = series.array if coded else series.to_numpy()
        return cls(columns, kinds, table.index, range(len(table)), training, table.attrs)

    @classmethod
    def complete(
        cls, table: pd.DataFrame, training: bool = False, optional: Collection[str] = ()
    ) -> tuple[Self, np.ndarray, dict[str, int]]:
        """The rows with no missing value, their mask, and the count of the missing by column.

        The `optional` columns are not looked at.
        """
        rows, missing = cls.of(table, training), {}
        kept = np.ones(len(table), dtype=bool)
        for name, values in rows.columns.items():
            if name not in optional and (count := np.count_nonzero(absent := pd.isna(values))):
                missing[name] = int(count)
                kept &= ~absent
        return replace(rows, positions=np.flatnonzero(kept)) if missing else rows, kept, missing

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def indexer(self) -> slice | np.ndarray:
        rows = self.positions
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows

    @property
    def index(self) -> pd.Index:
        """The user's labels of these rows."""
        return self.labels[self.indexer]

    def column(self, name: str) -> Any:
        """A column's values as the table holds them. Whole numbers are floats only beside a gap."""
        values = self.columns[name][self.indexer]
        return values.to_numpy() if isinstance(values, pd.arrays.IntegerArray) else values

    def needing(self, mask: np.ndarray | bool) -> Self:
        """The same rows, of which only those in `mask` are still needed."""
        return replace(self, needed=self.needed & mask)

    def take(self, some: slice | np.ndarray) -> Self:
        """Some of the rows, by their places among these."""
        rows = self.positions
        if isinstance(some, slice):
            return replace(self, positions=rows[some])
        return replace(self, positions=rows.start + some if isinstance(rows, range) else rows[some])

    def gathered(self, some: np.ndarray, names: Iterable[str], changed: Mapping[str, Any]) -> Self:
        """A table of some rows, which may repeat, with the named columns and the `changed` ones."""
        rows = self.take(some).positions
        columns = {
            name: changed[name] if name in changed else self.columns[name][rows] for name in names
        }
        return type(self)(columns, self.kinds, pd.RangeIndex(len(some)), range(len(some)), False)

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        """The rows in small runs, each with its place among them all."""
        for start in range(0, len(self), BLOCK_ROWS):
            place = slice(start, start + BLOCK_ROWS)
            yield place, self.take(place)
