"""The groups and the times by which a design's rows are held out."""

from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import Design
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.io import as_table, kind_of, name_rows
from pmlcore.io.periods import periods


def group_codes(groups: Any, data: Any, design: Design) -> np.ndarray:
    """Number the groups of the rows that are used."""
    if isinstance(groups, str):
        groups = as_table(data, [groups], factors=[groups]).iloc[:, 0]
    return pd.factorize(_in_used_rows("groups", groups, data, design))[0]


def time_ranks(time: Any, data: Any, design: Design) -> np.ndarray:
    """Number the times of the rows that are used, from the earliest."""
    if isinstance(time, str):
        time = as_table(data, [time]).iloc[:, 0]
    elif np.ndim(time) == 0:
        raise ModelError(
            "`time` names the column that puts the rows in order. For the time by which an event "
            "is forecast, give `horizon`."
        )
    return ranks_in_time(_in_used_rows("time", time, data, design))


def ranks_in_time(given: pd.Series) -> np.ndarray:
    """Number dates, numbers, periods or ordered labels from the earliest. A gap has -1."""
    times = as_table(given.to_frame("time"), ["time"])["time"]
    codes, distinct = pd.factorize(times, sort=True)
    if isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered:
        return codes
    if kind_of(times) == "number" and _are_dotted_months(distinct.to_numpy(float)):
        distinct = distinct.map("{:.4f}".format)
    elif kind_of(times) in ("number", "date"):
        return codes
    if (found := periods(distinct)) is None:
        raise DataError(
            "`time` needs dates, months such as 2024-07, quarters such as 2024Q3, numbers or an "
            "ordered categorical. Nothing says in which order "
            f"{listing(map(repr, times.dropna().unique()), most=3)} come."
        )
    return np.append(pd.factorize(pd.Series(found), sort=True)[0], -1)[codes]


def _are_dotted_months(x: np.ndarray) -> bool:
    """A file's 07.1970 is read as the number 7.197."""
    years = x % 1 * 10_000
    return bool(np.all((x > 1) & (x < 13) & (abs(years - 2000) <= 100)))


def _in_used_rows(option: str, values: Any, data: Any, design: Design) -> pd.Series:
    if isinstance(values, pd.Series) and isinstance(data, pd.DataFrame):
        by_label = values.index.is_unique and data.index.isin(values.index).all()
        values = values.loc[data.index] if by_label else values
    if np.shape(values) != design.kept.shape:
        raise DataError(
            f"`{option}` must name a column, or give a value for each of the {len(design.kept):,} "
            f"rows, but it has the shape {np.shape(values)}."
        )
    used = pd.Series(values)[design.kept]
    if (missing := used.isna().to_numpy()).any():
        raise DataError(
            f"`{option}` is missing in {name_rows(used, missing)}. Fill it in, or remove the rows."
        )
    return used
