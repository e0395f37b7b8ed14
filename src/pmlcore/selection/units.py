"""The groups and the times by which a design's rows are held out."""

from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import Design
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.io import as_table, kind_of, name_rows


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
    given = _in_used_rows("time", time, data, design)
    times = as_table(given.to_frame("time"), ["time"])["time"]
    is_ordered = isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered
    if kind_of(times) not in ("number", "date") and not is_ordered:
        raise DataError(
            f"`time` needs dates, numbers or an ordered categorical. Nothing says in which order "
            f"{listing(map(repr, times.unique()), most=3)} come."
        )
    return pd.factorize(times, sort=True)[0]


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
