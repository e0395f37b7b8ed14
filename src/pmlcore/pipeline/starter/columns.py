"""The columns of a table that a model could use, and why each of the others could not."""

import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io import kind_of
from pmlcore.pipeline.tables import Table

FEW_ROWS = 5  # A fold might hold all of them out.
NARROW = 6  # levels
SKEWED = 1.5
IDS = {"id", "uid", "uuid", "key", "code", "zip", "zipcode", "postcode", "rownames", "unnamed"}
TIMES = {"year", "yr", "time", "day", "week", "month"}


@dataclass(frozen=True, eq=False)
class Column:
    """What all the rows show of a column, and its `values` in a sample of them.

    Attributes:
        text: how a formula writes it as a plain term.
        levels: how many labels it has, or 0 for a quantity. Any two values count as labels.
        is_grouping: whether its levels are too many, or too rare, for a coefficient each.
        logarithm: the function that `text` applies to a skewed number, if any.
        gaps: the share of the rows that lack it.
    """

    name: str
    values: pd.Series
    text: str
    levels: int = 0
    is_grouping: bool = False
    logarithm: str = ""
    gaps: float = 0.0

    @classmethod
    def of(cls, whole: pd.Series, sample: np.ndarray) -> Self:
        name, counts = str(whole.name), _counts(whole)
        values, text, gaps = whole.iloc[sample], spelt(name), float(whole.isna().mean())
        if len(counts) == 2 or _holds_labels(whole):
            is_code = kind_of(whole) == "number" and len(counts) > 2
            rare = len(counts) > 2 and counts.min() < FEW_ROWS
            text = f"C({text})" if is_code else text
            return cls(name, values, text, len(counts), rare or len(counts) > NARROW, gaps=gaps)
        logarithm = _logarithm(whole.dropna()) if kind_of(whole) == "number" else ""
        text = f"{logarithm}({text})" if logarithm else text
        return cls(name, values, text, logarithm=logarithm, gaps=gaps)

    @property
    def is_date(self) -> bool:
        return kind_of(self.values) == "date"

    @cached_property
    def numbers(self) -> np.ndarray:
        """As its term gives them, with NaN in the gaps. Labels are numbered from the commonest."""
        if self.levels:
            codes = pd.Index(_counts(self.values).index).get_indexer(self.values)
            return np.where(codes < 0, np.nan, codes)
        if self.is_date:
            epoch = pd.Timestamp(0, tz=self.values.dt.tz)
            return ((self.values - epoch) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
        x = self.values.to_numpy(float, na_value=np.nan)
        return getattr(np, self.logarithm)(x) if self.logarithm else x

    @cached_property
    def filled(self) -> np.ndarray:
        """With a typical value in each gap."""
        return np.nan_to_num(self.numbers, nan=0 if self.levels else np.nanmedian(self.numbers))


def read_columns(table: Table, names: Sequence[str]) -> Iterator[tuple[str, pd.Series | str]]:
    """Each column, or why it cannot be read. A folder has only one in memory at a time."""
    if len(names) == 1 or not table.is_folder:
        try:
            whole = table.read(names)
        except DataError as error:
            if len(names) == 1:
                yield names[0], str(error).removeprefix(str(table.path)).lstrip(",: ")
                return
        else:
            yield from ((name, whole[name]) for name in names)
            return
    yield from read_columns(table, names[: len(names) // 2])
    yield from read_columns(table, names[len(names) // 2 :])


def objection(column: pd.Series) -> str | None:
    """Why no model should use a column, whatever the response is."""
    name, counts = str(column.name), _counts(column)
    if not can_be_spelt(name):
        return "a formula cannot spell the name."
    if len(counts) < 2:
        return "constant."
    if _is_identifier(column, counts):
        return "an identifier or free text, which new rows would not share."
    if counts.iloc[1:].sum() < min(FEW_ROWS, len(column) / 10):
        return "nearly constant, or nearly empty."
    if column.isin([np.inf, -np.inf]).any():
        return "some values are infinite."
    return None


def can_be_spelt(name: str) -> bool:
    return bool(name) and "`" not in name and name.isprintable()


def spelt(name: str) -> str:
    """A column's name as a formula writes it."""
    is_word = keyword.iskeyword(name) or name in ("TRUE", "FALSE")
    return name if name.isidentifier() and not is_word else f"`{name}`"


def words(name: str) -> list[str]:
    """Those of a name such as `loan_id` or `LoanID`, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_whole(numbers: pd.Series) -> bool:
    return bool((numbers.dropna() % 1 == 0).all())


def _counts(column: pd.Series) -> pd.Series:
    """The rows that have each value, from the commonest down."""
    counts = column.value_counts()
    return counts[counts > 0]


def _holds_labels(column: pd.Series) -> bool:
    if (kind := kind_of(column)) != "number":
        return kind != "date"
    return bool(IDS.intersection(words(str(column.name))[-1:])) and is_whole(column)


def _is_identifier(column: pd.Series, counts: pd.Series) -> bool:
    """Labels that seldom recur, or whole numbers that count the rows."""
    if _holds_labels(column):
        return len(counts) > max(2, 0.6 * counts.sum())
    if kind_of(column) != "number" or len(counts) < len(column) or not is_whole(column):
        return False
    is_dense = column.max() - column.min() < 1.5 * len(column) and len(column) >= 20
    return is_dense and TIMES.isdisjoint(words(str(column.name)))


def _logarithm(x: pd.Series) -> str:
    """The function that removes most of a strong skew. Counts may be 0 in new rows."""
    if x.min() < 0 or not x.skew() > SKEWED:
        return ""
    name = "log1p" if x.min() == 0 or (is_whole(x) and x.min() < 10) else "log"
    return name if abs(getattr(np, name)(x).skew()) < 0.75 * x.skew() else ""
