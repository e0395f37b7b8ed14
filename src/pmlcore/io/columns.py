"""What a column is: a number, a date, a yes/no or a factor.

A number is int64 or float64, or Int64 if it has gaps and more digits than a float holds. A date is
datetime64 without a zone. The other two are categoricals. A yes/no keeps the user's labels, or
False and True.
"""

import unicodedata
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from pmlcore.errors import DataError, listing, suggestion
from pmlcore.io import dates, numbers
from pmlcore.io.cells import (
    VOID,
    Flaw,
    Texts,
    among,
    blanked,
    filled,
    matches,
    share,
    texts_of,
)
from pmlcore.io.conventions import Conventions
from pmlcore.io.precision import widened
from pmlcore.io.quantities import find_unread
from pmlcore.io.spellings import are_yes_no, is_yes, parse_labels

Kind = Literal["number", "date", "yes/no", "factor"]
KINDS: tuple[Kind, ...] = ("number", "date", "yes/no", "factor")
Values: TypeAlias = np.ndarray | pd.Categorical | pd.Series

_SAMPLE = 2000
_MANY = 50_000
_STORED = {
    "floating": "float64",
    "mixed-integer-float": "float64",
    "decimal": "float64",
    "empty": "float64",
    "integer": "Int64",
    "boolean": "boolean",
}


def kind_of(column: pd.Series) -> Kind:
    """The kind of a column of a typed table."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        return "yes/no" if len(levels) <= 2 and are_yes_no(levels) else "factor"
    if column.dtype.kind == "b":
        return "yes/no"
    return "date" if column.dtype.kind == "M" else "number" if _is_numeric(column) else "factor"


def match_names(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to the available one it means, exactly or but for case and space."""
    names = dict.fromkeys(available)
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_loose(name), []).append(name)
    found = {}
    for name in wanted:
        near = [name] if name in names else alike.get(_loose(name), [])
        if not near:
            hint = suggestion(name, names)
            if not str(name).isascii() and not all(map(str.isascii, alike)):
                hint += " If a file's names come out garbled, set the `encoding` option."
            raise DataError(f"There is no column {name!r}. {hint}")
        if len(near) > 1:
            raise DataError(
                f"The name {name!r} could mean the columns {listing(map(repr, near))}. "
                "Spell it as one of them."
            )
        found[name] = near[0]
    return found


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def typed(column: pd.Series, kind: str | None, conventions: Conventions, levels: bool) -> Values:
    """A column's values as the given kind or, if that is None, as the kind they show.

    Raises a Flaw, unless the cells are to be `levels` and can be taken as labels.
    """
    column = _plain(column.reset_index(drop=True))
    if conventions.earlier.get("single") != "binary":
        column = widened(column)
    declared = conventions.stored and isinstance(column.dtype, pd.CategoricalDtype)
    if declared and kind not in ("number", "date"):
        return _from_categorical(column, conventions)
    if column.dtype.kind == "b":
        if kind == "number":
            return _from_numbers(column.astype("Int64"))
        if kind != "date":
            codes = column.astype("Int8").to_numpy(np.int8, na_value=-1)
            return pd.Categorical.from_codes(codes, [False, True])
    elif _is_numeric(column) and kind != "date":
        quantity = kind == "number" or (kind is None and not (levels and _is_too_long(column)))
        return _from_numbers(column) if quantity else _number_labels(column)
    elif column.dtype.kind == "M" and kind in (None, "date"):
        return column.dt.tz_convert(None) if column.dt.tz else column
    try:
        return _from_text(column, kind, conventions)
    except Flaw as flaw:
        if not (levels and flaw.maybe_labels):
            raise
    return _from_text(column, "factor", conventions)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _plain(column: pd.Series) -> pd.Series:
    """Bring pandas' many dtypes down to booleans, numbers, dates, categoricals and text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and not _is_numeric(column):
        column = pa.chunked_array(pa.array(column)).to_pandas()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    content = infer_dtype(column) if column.dtype == object else None
    if column.dtype.kind == "m" or content == "timedelta":
        return pd.to_timedelta(column) / pd.Timedelta(days=1)
    if column.dtype.kind == "c":
        raise Flaw("complex numbers cannot be used. Split them into two columns")
    if content in ("date", "datetime", "datetime64"):
        return pd.to_datetime(column, utc=True).dt.as_unit("us")
    if content == "string":
        return column.astype("str")
    if content == "floating" and {*map(type, column.dropna())} == {np.float32}:
        return column.where(column.notna(), None).astype(np.float32)
    if content in _STORED:
        too_long = content == "integer" and column.dropna().abs().max() >= 2**63
        return column.where(column.notna(), None).astype(float if too_long else _STORED[content])
    if content == "mixed":
        for value in column.dropna().iloc[:1]:
            if isinstance(value, list | dict | set | np.ndarray):
                raise Flaw("its cells hold several values each. Spread them over columns")
    return column


def _from_numbers(column: pd.Series) -> pd.Series:
    if column.dtype in (np.int64, np.float64):
        return column
    if column.dtype.kind == "f" or _is_too_long(column):
        return column.astype("float64")
    if not column.hasnans:
        return column.astype("int64")
    return column.astype("Int64" if (column.astype("Int64").abs() > 2**53).any() else "float64")


def _is_too_long(column: pd.Series) -> bool:
    return column.dtype.kind == "u" and bool((column >= 2**63).any())


def _number_labels(column: pd.Series) -> pd.Categorical:
    """Numbers as levels. A missing value makes 7 a float, but its level is still 7."""
    codes, levels = pd.factorize(column, sort=True)
    values = np.asarray(levels)
    if values.dtype.kind == "f" and np.all((np.abs(values) < 2**63) & (values == values.round())):
        values = values.astype("int64")
    return pd.Categorical.from_codes(codes, values)


def _from_categorical(column: pd.Series, conventions: Conventions) -> Values:
    """Keep a categorical's levels and their order, except that Yes and yes become one."""
    levels = column.cat.categories
    if are_yes_no(levels) and len(levels) > len({is_yes(level) for level in levels}):
        return parse_labels(column, conventions.case, conventions.means_missing)
    return column


def _from_text(column: pd.Series, kind: str | None, conventions: Conventions) -> Values:
    decided = kind is None
    if kind is None:
        sample = _sample(column)
        kind = _kind_shown(column, sample, conventions.stored)
        unique = len(column) > _MANY and len(pc.unique(sample)) > max(1000, 0.9 * len(sample))
        unread = find_unread(sample) if kind == "factor" else None
        if kind == "factor" and (unique or unread) and conventions.browsing:
            # No model may want it, and sorting a million IDs takes longer than reading the file.
            texts = texts_of(column)
            return blanked(texts, among(texts, VOID)).to_pandas()
        if unread:
            raise unread
    if kind in ("factor", "yes/no"):
        return parse_labels(column, conventions.case, conventions.means_missing)
    texts = texts_of(column)
    met: object
    try:
        if kind == "number":
            option, usual = "decimal", conventions.usual_decimal
            values, met = numbers.parse_numbers(filled(texts), conventions.decimal, usual)
        else:
            if column.dtype == object:
                dates.refuse_half_converted(column, texts)
            texts = (
                dates.with_serials_spelt(texts) if conventions.serials and not decided else texts
            )
            option, order = "dayfirst", conventions.usual_dayfirst
            last_year = conventions.last_year or conventions.earlier.get("last_year")
            values, met = dates.parse_dates(filled(texts), conventions.dayfirst, order, last_year)
    except Flaw as flaw:
        flaw.maybe_labels = decided
        raise
    if met is not None:
        conventions.met.setdefault(option, met)
    return values


def _kind_shown(column: pd.Series, sample: Texts, stored: bool) -> Kind:
    """What most cells are. The rest are flaws to report, and no reason to make a factor."""
    if len(sample) == 0:
        # Nothing but NA is Namibia as well as it is missing. The rest of the table tells.
        return "factor" if share(among(texts_of(column), ["NA", "null", "missing"])) else "number"
    if share(matches(sample, r"-?\d+\.\d+")) >= 0.5:  # The full pattern is slow to compile.
        return "number"
    if not pc.any(pc.match_substring_regex(sample, r"(?i)\d|inf")).as_py():
        return "factor"
    # However often "<LOD" or "not measured" recurs, it makes no levels of the measurements.
    distinct = pc.unique(sample)
    digits = pc.all(pc.ascii_is_decimal(distinct)).as_py()
    measured = digits or (len(distinct) > 20 and share(matches(distinct, numbers.NUMBER)) > 0.8)
    if measured or share(matches(sample, numbers.NUMBER)) >= 0.5:
        # One late 007 or 3+ counts as it would in a short table.
        texts = sample if len(column) <= _SAMPLE else filled(texts_of(column))
        names = numbers.are_codes(texts) or numbers.are_few_with_words(texts)
        return (
            "factor" if names or (stored and _are_repeated_digits(texts_of(column))) else "number"
        )
    dated = pc.and_not(matches(sample, dates.DATE), matches(sample, dates.NEVER_A_DATE))
    if share(dated) >= 0.5:
        return "date"
    return "factor"


def _sample(column: pd.Series) -> Texts:
    """Filled cells from all over the column."""
    if len(column) > _SAMPLE:
        rows = np.sort(np.random.default_rng(0).choice(len(column), _SAMPLE, replace=False))
        if len(sample := filled(texts_of(column.iloc[rows])).drop_null()) > _SAMPLE // 10:
            return sample
    return filled(texts_of(column)).drop_null()


def _are_repeated_digits(texts: Texts) -> bool:
    """`astype(str)` is a common way to say that whole numbers are levels."""
    return bool(pc.all(pc.ascii_is_decimal(texts)).as_py()) and (
        2 * pc.count_distinct(texts).as_py() <= pc.count(texts).as_py()
    )
