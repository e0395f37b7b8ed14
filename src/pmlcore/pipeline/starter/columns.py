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
from pmlcore.io import kind_of, read_table
from pmlcore.pipeline.tables import Table

FEW_ROWS = 5  # A fold might hold all of them out.
NARROW = 8  # levels
SKEWED = 1.5
NEARLY_CONSTANT = "nearly constant, or nearly empty."
IDS = {"id", "uid", "uuid", "key", "code", "zip", "zipcode", "postcode", "rownames", "unnamed"}
UNITS = {"subject", "patient", "person", "customer", "user", "store", "shop", "branch", "firm"}
TIMES = {"year", "yr", "time", "day", "week", "month"}


@dataclass(frozen=True, eq=False)
class Column:
    """What all the rows show of a column, and its `values` in a sample of them.

    Attributes:
        text: how a formula writes it as a plain term.
        levels: how many labels it has, or 0 for a quantity. Any two values count as labels.
        is_grouping: whether its levels are too many, or too rare, for a coefficient each.
        shift: what is added to a skewed number before its logarithm is taken. Others have None.
        gaps: the share of the rows that lack it.
        stays_plain: whether it must do without curves and interactions.
    """

    name: str
    values: pd.Series
    text: str
    levels: int = 0
    is_grouping: bool = False
    shift: float | None = None
    gaps: float = 0.0
    stays_plain: bool = False

    @classmethod
    def of(cls, whole: pd.Series, sample: np.ndarray) -> Self:
        name, counts = str(whole.name), _counts(whole)
        values, text, gaps = whole.iloc[sample], spelt(name), float(whole.isna().mean())
        if len(counts) == 2 or _holds_labels(whole):
            is_code = kind_of(whole) == "number" and len(counts) > 2
            rare = len(counts) > 2 and counts.min() < FEW_ROWS
            text = f"C({text})" if is_code else text
            return cls(name, values, text, len(counts), rare or len(counts) > NARROW, gaps=gaps)
        shift = _shift(whole.dropna()) if kind_of(whole) == "number" else None
        if shift is not None:
            short = {0.0: f"log({text})", 1.0: f"log1p({text})"}
            text = short.get(shift, f"log({text} + {shift:g})")
        return cls(name, values, text, shift=shift, gaps=gaps)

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
        return x if self.shift is None else np.log(x + self.shift)

    @cached_property
    def filled(self) -> np.ndarray:
        """With a typical value in each gap."""
        return np.nan_to_num(self.numbers, nan=0 if self.levels else np.nanmedian(self.numbers))

    @cached_property
    def direction(self) -> np.ndarray:
        """Its centred ranks, of length 1. The product of two is Spearman's correlation."""
        ranks = pd.Series(self.numbers).rank(na_option="bottom").to_numpy()
        return (ranks - ranks.mean()) / (ranks.std() * len(ranks) ** 0.5)


def read(table: Table, names: Sequence[str] | None) -> pd.DataFrame:
    """Some columns in memory, a folder's too."""
    return read_table(table.path, columns=names, **table.options)


def read_columns(table: Table, names: Sequence[str]) -> Iterator[tuple[str, pd.Series | str]]:
    """Each column, or why it cannot be read. A folder has only one in memory at a time."""
    if len(names) == 1 or not table.is_folder:
        try:
            whole = read(table, names)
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
        return NEARLY_CONSTANT
    if column.isin([np.inf, -np.inf]).any():
        return "some values are infinite."
    return None


def can_be_spelt(name: str) -> bool:
    return bool(name) and "`" not in name and name.isprintable()


def spelt(name: str) -> str:
    """A column's name as a formula writes it."""
    is_word = keyword.iskeyword(name) or name in ("TRUE", "FALSE")
    is_plain = all(part.isidentifier() for part in name.split("."))
    return name if is_plain and not is_word else f"`{name}`"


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
    """Whole numbers do if their name says so, as `zip`, `loan_id` and `store` do."""
    if (kind := kind_of(column)) != "number":
        return kind != "date"
    *first, last = words(str(column.name)) or [""]
    return (last in IDS or (last in UNITS and not first)) and is_whole(column)


def _is_identifier(column: pd.Series, counts: pd.Series) -> bool:
    """Labels that seldom recur, or whole numbers that count the rows."""
    if _holds_labels(column):
        return len(counts) > max(2, 0.6 * counts.sum())
    if kind_of(column) != "number" or len(counts) < len(column) or not is_whole(column):
        return False
    is_dense = column.max() - column.min() < 1.5 * len(column) and len(column) >= 20
    return is_dense and TIMES.isdisjoint(words(str(column.name)))


def _shift(x: pd.Series) -> float | None:
    """None unless a logarithm lessens a strong skew. It is above 0 if new rows may well have 0."""
    if x.min() < 0 or not x.skew() > SKEWED:
        return None
    small = x[x > 0].quantile(0.1)
    is_far = x.min() > small / 4 and not (is_whole(x) and x.min() < 10)
    shift = 0.0 if is_far else float(10 ** np.floor(np.log10(small)))
    return shift if abs(np.log(x + shift).skew()) < 0.75 * x.skew() else None
