"""The kinds and labels of a partitioned table's columns, which no single partition can tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.errors import FormulaError
from pmlcore.io.columns import kind_of, match_names
from pmlcore.io.partitions import Partitions
from pmlcore.io.precision import widened
from pmlcore.io.reading import as_table

# Text with more spellings than this can only be numbers, dates or an ID.
MOST_SPELLINGS = 20_000
# The spellings are judged in a table of about this many rows, in their true proportions.
JUDGED_ROWS = 100_000
_STORED = {"b": "yes/no", "M": "date"}


@dataclass(frozen=True, eq=False)
class Spellings:
    """How often each value of a column of text or of categories occurs."""

    counts: pd.Series
    categories: pd.CategoricalDtype | None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        column = widened(column)
        counts = column.value_counts(sort=False).iloc[: MOST_SPELLINGS + 1]
        declared = column.dtype if isinstance(column.dtype, pd.CategoricalDtype) else None
        return cls(counts.set_axis(counts.index.astype(object)).astype(np.int64), declared)

    def __add__(self, other: Self) -> Self:
        counts = pd.concat([self.counts, other.counts]).groupby(level=0, sort=False).sum()
        categories = _joined(self.categories, other.categories)
        return type(self)(counts.iloc[: MOST_SPELLINGS + 1], categories)

    def column(self) -> pd.Series:
        """A short column that reads as the whole one would."""
        counts = self.counts.to_numpy()
        share = min(1, JUDGED_ROWS / max(counts.sum(), 1))
        repeats = np.maximum(np.minimum(counts, 2), np.round(share * counts).astype(int))
        values = pd.Series(self.counts.index.repeat(repeats))
        declared = self.categories and self.counts.index.isin(self.categories.categories).all()
        return values.astype(self.categories) if declared else values


def _joined(
    first: pd.CategoricalDtype | None, second: pd.CategoricalDtype | None
) -> pd.CategoricalDtype | None:
    """A declared order stands. Lists that partitions made of their own labels are sorted."""
    if first is None or second is None:
        return first or second
    for whole, part in ((first, second), (second, first)):
        if part.categories.isin(whole.categories).all():
            return whole
    return pd.CategoricalDtype(first.categories.union(second.categories))


@dataclass(frozen=True, eq=False)
class Schema:
    """`labels` gives, for each column of labels, the level that each spelling stands for."""

    types: dict[str, str]
    labels: dict[str, pd.Series]
    conventions: dict[str, Any]

    @classmethod
    def learn(cls, table: Partitions, columns: Sequence[str], threads: int) -> Self:
        """Scan the columns of text and of categories, if there are any."""
        options, declared = dict(table.options), table.options.get("types") or {}
        given = {match_names([name], table.header)[name]: kind for name, kind in declared.items()}
        options["types"] = given = {name: given[name] for name in columns if name in given}
        dtypes = table.frame.dtypes.rename(index=str)
        open_ = [name for name in columns if dtypes[name].kind not in "biufmM" or name in given]
        spellings = (table.scan(_spell, open_, threads) if open_ else None) or {}
        short = {name: spelt.column() for name, spelt in spellings.items()}

        judged, labels = as_table(pd.DataFrame(short), short, **options), {}
        types = {name: _STORED.get(dtypes[name].kind, "number") for name in columns}
        for name in short:
            types[name] = kind_of(judged[name])
            if types[name] in ("factor", "yes/no"):
                if len(spellings[name].counts) > MOST_SPELLINGS:
                    raise FormulaError(
                        f"The factor {name!r} has more than {MOST_SPELLINGS:,} levels. "
                        f"If it is an ID, leave it out, as in `. - {name}`."
                    )
                levels = judged[name][: len(short[name])].set_axis(short[name].astype(object))
                labels[name] = levels[~levels.index.duplicated()]
        return cls(types, labels, judged.attrs.get("conventions", {}))

    def read(self, partition: pd.DataFrame) -> pd.DataFrame:
        """Type a partition as the whole table would be typed."""
        columns = {name: partition[name] for name in self.types}
        columns |= {name: _levels(columns[name], known) for name, known in self.labels.items()}
        untyped = {
            name: kind
            for name, kind in self.types.items()
            if name not in self.labels and columns[name].dtype != np.float64
        }
        if untyped:
            columns |= dict(as_table(partition, untyped, untyped, **self.conventions).items())
        arrays = {name: getattr(values, "array", values) for name, values in columns.items()}
        return pd.DataFrame(arrays, partition.index, copy=False)


def _spell(partition: pd.DataFrame, _: int) -> Mapping[str, Spellings]:
    return {name: Spellings.of(column) for name, column in partition.items()}


def _levels(column: pd.Series, known: pd.Series) -> pd.Categorical:
    positions, spellings = pd.factorize(widened(column))
    codes = known.cat.codes.reindex(spellings.astype(object), fill_value=-1)
    return pd.Categorical.from_codes(np.concatenate([codes, [-1]])[positions], dtype=known.dtype)
