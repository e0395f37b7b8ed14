"""Predictors and a response that are given as arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.data.reading import as_table
from pmlcore.data.roles import array_column
from pmlcore.data.selection import Selection
from pmlcore.data.tables.files import name_rows
from pmlcore.errors import DataError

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


def as_response(y: Any, rows: int, kind: str | None = None) -> pd.Series:
    """y as a typed column, matched with the rows of X by position."""
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.ravel(y)
    if np.shape(y) != (rows,):
        raise DataError(f"X has {rows:,} rows, so y needs as many values, not {np.shape(y)}.")
    table = pd.Series(y, copy=False).reset_index(drop=True).to_frame("y")
    return as_table(table, types={"y": kind} if kind else None)["y"]


def complete_array_rows(
    X: np.ndarray, y: pd.Series | None, arrays: dict[str, Any]
) -> tuple[Selection, np.ndarray, dict[str, int]]:
    """As `Selection.complete` of the `arrays`, by position, where a row needs X and y too."""
    kept, missing = _complete_rows(X, y)
    index = pd.RangeIndex(len(X))
    columns = {name: array_column(name, np.asarray(v), index) for name, v in arrays.items()}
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


def after_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])
