"""Predictors and a response that are given as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pmlcore.design.column_matrix import ColumnMatrix
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.design.roles import array_column, by_label
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, listing
from pmlcore.io.files import name_rows
from pmlcore.io.reading import as_table

_BLOCK_VALUES = 1 << 18


def as_matrix(X: Any) -> np.ndarray:
    """X as a contiguous float64 matrix, copied only if it is not one. A vector is one column."""
    try:
        if isinstance(X, pd.DataFrame | pd.Series):
            X = X.to_numpy(na_value=np.nan) if X.isna().any(axis=None) else X.to_numpy()
        array = np.asarray(X)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        if np.ma.is_masked(X):
            array = np.where(X.mask, np.nan, array)
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"X must be a dense array of numbers ({error}). For labels or dates, use a formula."
        ) from None
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] == 0:
        raise DataError(f"X must have rows and columns, but its shape is {array.shape}.")
    return array if array.flags.forc and array.flags.aligned else array.copy(order="F")


def row_labels(X: Any) -> pd.Index | None:
    """The index of a DataFrame or a Series."""
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None


def column_labels(X: Any) -> tuple[str, ...]:
    """The column names of a pandas, Polars or Arrow table, if they tell its columns apart."""
    columns = X.column_names if isinstance(X, pa.Table) else getattr(X, "columns", ())
    names = tuple(map(str, columns))
    return names if len(set(names)) == len(names) else ()


def in_fitted_order(X: Any, names: Sequence[str], terms: Sequence[str]) -> Any:
    """New rows with their columns in the order of the fit's, whose own `names` may be unknown."""
    if isinstance(X, pd.Series) and set(map(str, X.index)) in (set(names), set(terms)):
        X = pd.DataFrame([X])
    given = column_labels(X)
    for wanted in filter(None, (names, terms)):
        if set(wanted) <= set(given):
            if given == tuple(wanted):
                return X
            is_pandas = isinstance(X, pd.DataFrame)
            return X.set_axis(given, axis=1)[list(wanted)] if is_pandas else X.select(list(wanted))
    if _are_names(given) and _are_names(names):
        absent = listing(repr(name) for name in names if name not in given)
        raise DataError(
            f"X lacks the fit's columns {absent}. To take its own by position, give X.to_numpy()."
        )
    return X


def _are_names(labels: Sequence[str]) -> bool:
    """Whether labels say more than 0, 1, 2 and so on."""
    return any(label != str(place) for place, label in enumerate(labels))


def _paired(values: Any, labels: pd.Index | None, name: str) -> Any:
    """Match values to rows `by_label`. Refuse a shuffle of 0, 1, 2, ..., which is ambiguous."""
    paired, own = by_label(values, labels, name), row_labels(values)
    if paired is not values and own is not None and labels is not None:
        counted = pd.RangeIndex(len(own))
        if len(own) == len(labels) and (own.equals(counted) or labels.equals(counted)):
            raise DataError(
                f"The index of `{name}` has the labels of X in another order. To pair them by "
                f"label, give {name}.loc[X.index], and by position {name}.to_numpy()."
            )
    return paired


def as_response(
    y: Any,
    rows: int,
    labels: pd.Index | None,
    kind: str | None = None,
    conventions: Mapping[str, Any] | None = None,
) -> pd.Series:
    """y as a typed column, matched with the rows of X by their `labels`, or else by position."""
    y = _paired(y, labels, "y")
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.ravel(y)
    if np.shape(y) != (rows,):
        raise DataError(f"X has {rows:,} rows, so y needs as many values, not {np.shape(y)}.")
    table = pd.Series(y, copy=False).reset_index(drop=True).to_frame("y")
    return as_table(table, types={"y": kind} if kind else None, conventions=conventions)["y"]


def complete_array_rows(
    X: np.ndarray, y: pd.Series | None, arrays: dict[str, Any], labels: pd.Index | None
) -> tuple[Selection, np.ndarray, dict[str, int]]:
    """`Selection.complete` for the `arrays`, where a row needs X and y too."""
    kept, missing = _complete_rows(X, y)
    index = pd.RangeIndex(len(X))
    matched = {name: _paired(values, labels, name.strip("()")) for name, values in arrays.items()}
    columns = {name: array_column(name, np.asarray(v), index) for name, v in matched.items()}
    rows, present, absent = Selection.complete(pd.DataFrame(columns, index))
    kept &= present
    return (
        replace(rows, positions=np.flatnonzero(kept)) if missing else rows,
        kept,
        missing | absent,
    )


def _complete_rows(X: np.ndarray, y: pd.Series | None) -> tuple[np.ndarray, dict[str, int]]:
    """The mask of rows without NaN, and the count of NaN by column. Infinity is an error."""
    kept = np.ones(len(X), dtype=bool) if y is None else ~y.isna().to_numpy()
    missing = {"y": len(X) - int(np.count_nonzero(kept))}
    counts = np.zeros(X.shape[1], dtype=int)
    infinite = np.zeros(len(X), dtype=bool)
    step = max(_BLOCK_VALUES // X.shape[1], 64)
    for start in range(0, len(X), step):
        place = slice(start, start + step)
        if not np.isfinite(X[place]).all():
            absent = np.isnan(X[place])
            counts += absent.sum(axis=0)
            kept[place] &= ~absent.any(axis=1)
            infinite[place] = np.isinf(X[place]).any(axis=1) & kept[place]
    name = f"x{np.isinf(X[infinite.argmax()]).argmax()}" if infinite.any() else "y"
    if name == "y" and y is not None and y.dtype.kind == "f":
        infinite = np.isinf(y.to_numpy()) & kept
    if infinite.any():
        where = name_rows(pd.RangeIndex(len(X)), infinite)
        raise DataError(f"{name} is infinite in {where}. Correct or remove those rows.")
    missing |= {f"x{j}": int(counts[j]) for j in np.flatnonzero(counts)}
    return kept, {name: count for name, count in missing.items() if count}


def after_ones(X: Any) -> Any:
    if isinstance(X, IndexedMatrix | ColumnMatrix):
        return X.after_ones()
    return np.column_stack([np.ones(len(X)), X])
