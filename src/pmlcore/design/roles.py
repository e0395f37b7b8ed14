"""Columns that are neither response nor predictor: an offset, counts, or a survey's design.

Each is given as an expression in the table's columns, or as an array. An array joins the table
as a column named for its role, such as "(offset)", and from there on is treated like any other.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.evaluation import evaluate
from pmlcore.design.factors import as_numbers
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.expressions import Constant, Expression
from pmlcore.formula.transforms import Transform
from pmlcore.io.files import Labelled, name_rows, row_error

COUNTS = ("frequency", "trials")
KNOWN = ("trials", "known_sd")  # what a family needs in order to speak of a row's outcome
LABELS = ("cluster", "strata")
SURVEY = ("weights", *LABELS)  # how the rows were sampled
ARRAY_COLUMNS = {role: f"({role})" for role in ("frequency", *KNOWN, "offset", *SURVEY)}
MAX_COUNT = 1e15  # Beyond it a float cannot tell whole numbers apart.


def split_roles(given: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """The text of each role that was given, and the arrays by their columns' names."""
    texts, arrays = {}, {}
    for role, value in given.items():
        if isinstance(value, str):
            if role in SURVEY and value.lstrip().startswith(
                "~"
            ):  # R's formula would be a negation.
                raise FormulaError(f"Give `{role}` without the ~. To negate a column, write !.")
            texts[role] = value
        elif value is not None:
            texts[role], arrays[ARRAY_COLUMNS[role]] = ARRAY_COLUMNS[role], value
    return texts, arrays


def by_label(values: Any, index: pd.Index | None, name: str) -> Any:
    """A Series or a DataFrame in the order of the rows' `index`. All else goes by position."""
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    own = values.index
    if own.equals(index):
        return values
    if own.is_unique and index.isin(own).all():
        return values.loc[index]
    if len(own) != len(index) or any(i.equals(pd.RangeIndex(len(i))) for i in (own, index)):
        return values  # One side's rows are only counted, or the caller reports the length.
    raise DataError(
        f"The index of `{name}` does not match that of the rows. To pair them by position, give "
        f"{name}.to_numpy()."
    )


def array_column(name: str, values: Any, index: pd.Index) -> np.ndarray:
    """A number or a label's code for each row. A Series is matched by its index, if it can be."""
    role, rows = name.strip("()"), len(index)
    values = by_label(values, index, role)
    if np.shape(values) not in ((), (rows,), (rows, 1)):
        raise DataError(
            f"`{role}` needs a value for each of the {rows:,} rows, but has the shape "
            f"{np.shape(values)}."
        )
    try:
        values = pd.Series(np.ravel(values) if np.ndim(values) != 1 else values)
        values = (
            pd.Series(pd.factorize(values)[0]).where(values.notna().array)
            if role in LABELS
            else values
        )
        return np.resize(values.to_numpy(dtype=float, na_value=np.nan), rows)
    except (TypeError, ValueError):
        raise DataError(f"`{role}` must be a column's name, or numbers.") from None


def occurring(
    roles: Mapping[str, Expression], rows: Selection, kept: np.ndarray
) -> tuple[Selection, np.ndarray]:
    """Leave out the rows that stand for no observation, so that they bring in no level."""
    for role in (*COUNTS, "weights"):
        if role in roles and not (counts := _values(role, roles[role], rows, {})).all():
            if rows.training and not counts.any():
                raise DataError(f"`{role}` is 0 in every row used, so there is nothing to fit.")
            rows = replace(rows, positions=np.flatnonzero(kept)[counts > 0])
            kept = np.isin(np.arange(len(kept)), rows.positions, kind="table")
    return rows, kept


def role_values(
    roles: Mapping[str, Expression], rows: Selection, learned: dict[str, Transform]
) -> dict[str, np.ndarray]:
    """Each role's values.

    With offsets in several linear predictors, "offset" has a column for each.
    """
    found = {
        role: _values(role, x, rows, learned) for role, x in roles.items() if role not in LABELS
    }
    if further := [found.pop(role) for role in roles if role not in ARRAY_COLUMNS]:
        found["offset"] = np.column_stack([found["offset"], *further])
    return found


def whole_numbers(values: np.ndarray, rows: Labelled, subject: str, advice: str) -> np.ndarray:
    """Counts, less the rounding that arithmetic such as share * trials leaves."""
    whole = np.round(values)
    faulty = (whole < 0) | (whole > MAX_COUNT) | (np.abs(values - whole) > 1e-9 + 1e-14 * whole)
    if faulty.any():
        note = f"{subject} must hold whole numbers from 0 up"
        where = f"{name_rows(rows, faulty)}, starting with {values[faulty][0]:.10g}"
        raise row_error(f"{note}, but fails to in {where}. {advice}", rows, faulty, note)
    return whole


_ADVICE = {
    "frequency": (
        "A frequency says how many times a row occurred. Survey weights are a different thing: "
        "they say how many people a row represents, and used as frequencies they would claim "
        "data that were never collected. Give them as `weights`."
    ),
    "trials": "Give the number of tries in each row, and the successes as the response.",
}


def _values(
    role: str, expression: Expression, rows: Selection, learned: dict[str, Transform]
) -> np.ndarray:
    values = as_numbers(evaluate(expression, rows, learned), expression, f"`{role}`")
    subject = f"`{role}`" + f" ({expression.name})" * (expression.name != f"({role})")
    if isinstance(expression, Constant) and role.endswith("offset"):
        return np.full(len(rows), values)
    if values.ndim != 1:
        raise FormulaError(f"{subject} must be one column.")
    if role in COUNTS:
        return whole_numbers(values, rows, subject, _ADVICE[role])
    if role == "weights" and (faulty := values < 0).any():
        message = (
            f"{subject} cannot be negative, but is in {name_rows(rows, faulty)}. A weight says "
            "how many of the population a row stands for, and 0 leaves the row out."
        )
        raise row_error(message, rows, faulty, f"{subject} is negative")
    if role == "known_sd" and (faulty := values <= 0).any():
        note = f"{subject} must be above 0"
        raise row_error(f"{note}, and is not in {name_rows(rows, faulty)}.", rows, faulty, note)
    require_moderate(values, [subject], rows, rows.training and role == "known_sd")
    return values.copy()
