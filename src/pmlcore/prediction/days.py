"""Dates as a model sees them, which is as days since 1970."""

from typing import Any

import numpy as np
import pandas as pd


def as_dates(days: Any) -> Any:
    return pd.to_datetime(np.rint(days * 86_400), unit="s")


def as_days(values: pd.Index) -> np.ndarray:
    """The inverse of `as_dates`. Numbers stay as they are."""
    if isinstance(values, pd.DatetimeIndex):
        return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    return values.to_numpy()
